//! The one spelling of a path that policy, the cache and the upstream all see (RFC 3986, section 6.2.2).

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Deref;

use portcullis_common::{Code, Refusal};

/// The longest path, before normalising.
const MAX_PATH: usize = 8 << 10;

/// Starts with a slash; has no dot segments, doubled slashes or control characters; and escapes, in capitals, exactly
/// those characters that cannot stand in a path or that were sent escaped and are reserved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path<'a>(Cow<'a, str>);

impl<'a> Path<'a> {
    pub fn parse(raw: &'a str) -> Result<Self, Refusal> {
        if raw.len() > MAX_PATH {
            return Err(Code::UrlTooLong.into());
        }
        if !raw.starts_with('/') {
            return Err(Code::BadPath.because("the path does not start with a slash"));
        }
        if raw.bytes().all(stands_raw) && !raw.contains("//") && !raw.contains("/.") {
            return Ok(Self(Cow::Borrowed(raw)));
        }
        Ok(Self(Cow::Owned(resolve_segments(&respell(raw.as_bytes())?)?)))
    }

    /// Whether `raw` leads to the same place for a server that is sent it as it is, and resolves or decodes nothing.
    pub fn is_plainly(&self, raw: &str) -> bool {
        let hides_a_letter =
            raw.split('%').skip(1).any(|rest| escaped_byte(rest.as_bytes()).is_some_and(is_unreserved));
        !hides_a_letter && respell(raw.as_bytes()).is_ok_and(|respelled| respelled == *self.0)
    }
}

impl Deref for Path<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Gives each character its one spelling.
pub(crate) fn respell(raw: &[u8]) -> Result<String, Refusal> {
    let mut path = String::with_capacity(raw.len());
    let mut rest = raw;
    while let Some((&first, tail)) = rest.split_first() {
        let (byte, escaped) = match first {
            b'%' => (escaped_byte(tail).ok_or(Code::BadPath.because("the path has a broken escape"))?, true),
            b'\\' => return Err(Code::BadPath.because("the path has a backslash")),
            _ => (first, false),
        };
        rest = tail.get(if escaped { 2 } else { 0 }..).unwrap_or_default();
        if byte.is_ascii_control() {
            return Err(Code::BadPath.because("the path has a control character"));
        } else if is_unreserved(byte) || (!escaped && stands_raw(byte)) {
            path.push(byte.into());
        } else {
            push_escaped(&mut path, byte);
        }
    }
    Ok(path)
}

pub(crate) fn push_escaped(path: &mut String, byte: u8) {
    // Writing to a `String` cannot fail.
    let _ = write!(path, "%{byte:02X}");
}

/// The byte that the two hexadecimal digits at the start of `digits` stand for.
pub(crate) fn escaped_byte(digits: &[u8]) -> Option<u8> {
    let [high, low] = digits.first_chunk()?.map(|digit| char::from(digit).to_digit(16));
    u8::try_from(high? * 16 + low?).ok()
}

fn resolve_segments(path: &str) -> Result<String, Refusal> {
    let mut kept = String::with_capacity(path.len());
    let mut is_folder = false;
    for segment in path.split('/') {
        is_folder = matches!(segment, "" | "." | "..");
        if segment == ".." {
            kept.truncate(kept.rfind('/').ok_or(Code::BadPath.because("the path climbs above the root"))?);
        } else if !is_folder {
            kept.push('/');
            kept.push_str(segment);
        }
    }
    if is_folder {
        kept.push('/');
    }
    Ok(kept)
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'~')
}

fn stands_raw(byte: u8) -> bool {
    is_unreserved(byte) || matches!(byte, b'!' | b'$' | b'&'..=b',' | b'/' | b':' | b';' | b'=' | b'@')
}
