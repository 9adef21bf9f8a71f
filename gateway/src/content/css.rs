//! Rewriting the URLs of a style sheet as it streams by: those in `url()` and after `@import`.

use super::filter::Filter;
use crate::body::BoxError;

/// Only the start of a URL changes, so no more than this is ever waited for.
const LOOKAHEAD: usize = 1 << 10;
/// In a `style` attribute, a quote may be written as a character reference.
const QUOTES: [&[u8]; 5] = [b"\"", b"'", b"&quot;", b"&#39;", b"&#x27;"];

pub struct Css<M> {
    map: M,
    held: Vec<u8>,
}

impl<M: Fn(&str) -> Option<String>> Css<M> {
    /// `map` gives the new form of a URL, or `None` to leave it.
    pub fn new(map: M) -> Self {
        Self { map, held: Vec::new() }
    }

    pub fn rewrite(&mut self, chunk: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        let (mut output, mut rest) = (Vec::with_capacity(self.held.len()), self.held.as_slice());
        while let Some((before, from)) =
            memchr::memchr3(b'u', b'U', b'@', rest).and_then(|at| rest.split_at_checked(at))
        {
            output.extend_from_slice(before);
            let window = from.get(..LOOKAHEAD).unwrap_or(from);
            let (lead, url) = split_reference(window);
            if lead.len() + url.len() == from.len() && from.len() < LOOKAHEAD && !is_last {
                self.held = from.to_vec();
                return output;
            }
            let mapped = str::from_utf8(url).ok().and_then(&self.map);
            output.extend_from_slice(lead);
            output.extend_from_slice(mapped.as_ref().map_or(url, String::as_bytes));
            rest = from.get(lead.len() + url.len()..).unwrap_or_default();
        }
        output.extend_from_slice(rest);
        self.held.clear();
        output
    }
}

impl<M: Fn(&str) -> Option<String> + Send + 'static> Filter for Css<M> {
    fn push(&mut self, chunk: &[u8]) -> Result<Vec<u8>, BoxError> {
        Ok(self.rewrite(chunk, false))
    }

    fn end(&mut self) -> Result<Vec<u8>, BoxError> {
        Ok(self.rewrite(&[], true))
    }
}

/// What leads up to a URL at the start of `text`, and that URL's start. Together they are all of `text` if more of it
/// could change the answer, and never empty.
fn split_reference(text: &[u8]) -> (&[u8], &[u8]) {
    let agrees = |word: &[u8], text: &[u8]| word.iter().zip(text).all(|(a, b)| a.eq_ignore_ascii_case(b));
    let up_to = |rest: &[u8]| text.get(..text.len() - rest.len()).unwrap_or(text);
    let Some(keyword) = [&b"url("[..], b"@import"].into_iter().find(|keyword| agrees(keyword, text)) else {
        return (text.get(..1).unwrap_or(text), &[]);
    };
    let rest = text.get(keyword.len()..).unwrap_or_default().trim_ascii_start();
    let rest = match QUOTES.iter().find(|quote| agrees(quote, rest)) {
        Some(quote) => rest.get(quote.len()..).unwrap_or_default(),
        None if keyword == b"@import" => return (up_to(rest), &[]),
        None => rest,
    };
    let url = rest.split(|byte| !byte.is_ascii_graphic() || b"\"')&".contains(byte)).next();
    (up_to(rest), url.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sheet_comes_out_the_same_however_it_is_cut() {
        let sheet =
            r#"@import "/a.css"; @import url(/b.css); u{x:URL( '/c d.png' ),url(e.png),url(&quot;/f&quot;)} @u"#;
        let expected = sheet.replace('/', "/wiki/");
        for size in 1..=sheet.len() {
            let mut css = Css::new(|url: &str| url.starts_with('/').then(|| format!("/wiki{url}")));
            let mut output: Vec<u8> = sheet.as_bytes().chunks(size).flat_map(|part| css.rewrite(part, false)).collect();
            output.extend(css.rewrite(&[], true));
            assert_eq!(String::from_utf8(output).unwrap(), expected, "in chunks of {size}");
        }
    }

    #[test]
    fn an_endless_url_is_not_held_back() {
        let mut css = Css::new(|_: &str| None);
        let sheet = format!("url(data:{}", "A".repeat(2 * LOOKAHEAD));
        assert_eq!(css.rewrite(sheet.as_bytes(), false), sheet.as_bytes());
    }
}
