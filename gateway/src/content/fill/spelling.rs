//! Finding a text in a body, however each of its characters is escaped or encoded there.

use encoding_rs::Encoding;

/// HTML's names for U+00A0 to U+00FF, which older applications write in place of the letters.
const LATIN_1: &str = "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn \
    sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest Agrave Aacute Acirc Atilde Auml \
    Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml \
    times Oslash Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave \
    eacute ecirc euml igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave uacute \
    ucirc uuml yacute thorn yuml";
const NAMED: [(char, &str); 6] = [('&', "amp"), ('<', "lt"), ('>', "gt"), ('"', "quot"), ('\'', "apos"), ('€', "euro")];
/// All are tried, because a response need not say which it is in.
const CHARSETS: &str = "utf-8 windows-1250 windows-1251 windows-1252 windows-1253 windows-1254 windows-1255 \
    windows-1256 windows-1257 windows-1258 windows-874 iso-8859-2 iso-8859-3 iso-8859-4 iso-8859-5 iso-8859-6 \
    iso-8859-7 iso-8859-8 iso-8859-10 iso-8859-13 iso-8859-14 iso-8859-15 iso-8859-16 koi8-r koi8-u ibm866 macintosh \
    x-mac-cyrillic shift_jis euc-jp euc-kr gb18030 gbk big5";

/// A text, as the ways to write each of its characters.
pub struct Spelled(Vec<Vec<Spelling>>);

struct Spelling {
    bytes: Vec<u8>,
    /// Escapes come in either letter case.
    is_escape: bool,
}

/// How the start of some bytes compares with a text.
#[derive(Default)]
pub struct Fit {
    /// The length of the longest way in which they spell it.
    pub length: Option<usize>,
    /// Whether they end within a way to spell it.
    pub is_open: bool,
    /// How much work it took to find out.
    pub steps: usize,
}

impl Spelled {
    pub fn new(text: &str) -> Self {
        Self(text.chars().map(spellings).collect())
    }

    /// Exactly these bytes.
    pub fn exactly(bytes: Vec<u8>) -> Self {
        Self(bytes.chunks(2).map(|part| vec![Spelling { bytes: part.to_vec(), is_escape: false }]).collect())
    }

    pub fn first_bytes(&self) -> impl Iterator<Item = u8> {
        self.0.iter().take(1).flatten().filter_map(|spelling| spelling.bytes.first().copied())
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        let firsts: Vec<u8> = self.first_bytes().collect();
        let mut starts = bytes.iter().enumerate().filter(|(_, byte)| firsts.contains(byte));
        starts.any(|(at, _)| self.fit(bytes.get(at..).unwrap_or_default()).length.is_some())
    }

    /// Follows every reading at once, since `%` may be itself or the start of `%25`.
    pub fn fit(&self, bytes: &[u8]) -> Fit {
        let (mut fit, mut ends, mut next) = (Fit::default(), vec![0], Vec::new());
        for spellings in &self.0 {
            for at in ends.drain(..) {
                let rest = bytes.get(at..).unwrap_or_default();
                fit.steps += 1;
                for Spelling { bytes, is_escape } in spellings {
                    let is_same = |(a, b): (&u8, &u8)| a == b || (*is_escape && a.eq_ignore_ascii_case(b));
                    match bytes.iter().zip(rest).all(is_same) {
                        true if rest.len() < bytes.len() => fit.is_open = true,
                        true if !next.contains(&(at + bytes.len())) => next.push(at + bytes.len()),
                        _ => {}
                    }
                }
            }
            if next.is_empty() {
                return fit;
            }
            std::mem::swap(&mut ends, &mut next);
        }
        Fit { length: ends.into_iter().max().filter(|&length| length > 0), ..fit }
    }
}

fn spellings(character: char) -> Vec<Spelling> {
    let (text, number) = (character.to_string(), u32::from(character));
    let labels = CHARSETS.split(' ').take(if character.is_ascii() { 1 } else { usize::MAX });
    let charsets = labels.filter_map(|label| Encoding::for_label(label.as_bytes()));
    let mut plain: Vec<Vec<u8>> = charsets.map(|charset| charset.encode(&text).0.into_owned()).collect();
    plain.sort_unstable();
    plain.dedup();

    let mut escapes = vec![
        format!("&#{number};"),
        format!("&#{number:03};"),
        format!("&#x{number:x};"),
        format!("&#x{number:04x};"),
        format!("\\x{number:02x}"),
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    ];
    for bytes in &plain {
        let once: String = bytes.iter().map(|byte| format!("%{byte:02x}")).collect();
        // Twice is a URL within a URL. A form leaves those bytes of a character alone that happen to be letters.
        escapes.extend([once.replace('%', "%25"), once]);
        escapes.extend((!character.is_ascii()).then(|| form_urlencoded::byte_serialize(bytes).collect()));
    }
    let latin = number.checked_sub(0xa0).and_then(|at| LATIN_1.split(' ').nth(at as usize));
    let name = NAMED.iter().find(|(named, _)| *named == character).map(|(_, name)| *name).or(latin);
    escapes.extend(name.map(|name| format!("&{name};")));
    match character {
        ' ' => escapes.extend(["+".to_owned(), "%2b".to_owned()]),
        '\t' => escapes.push("\\t".to_owned()),
        _ if character.is_ascii_punctuation() => escapes.push(format!("\\{character}")),
        _ => {}
    }
    let plain = plain.into_iter().map(|bytes| Spelling { bytes, is_escape: false });
    plain.chain(escapes.into_iter().map(|escape| Spelling { bytes: escape.into(), is_escape: true })).collect()
}
