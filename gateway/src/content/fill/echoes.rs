//! Taking a user's secrets out of a response that repeats them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use http::{HeaderMap, HeaderValue};
use portcullis_common::Secret;
use portcullis_common::metrics::Counter;

use super::spelling::Spelled;
use crate::body::BoxError;
use crate::content::filter::Filter;

/// Harmless in HTML, JSON, a URL and a cookie; of one length, so as not to tell the secret's.
const MASK: &[u8] = b"********";
/// Real text takes about one step a byte. A secret and a page made to be slow together would take thousands.
const STEPS_PER_BYTE: usize = 16;
const FREE_STEPS: usize = 1 << 20;

pub struct Echoes {
    secrets: Vec<Spelled>,
    /// By byte: whether a secret can start with it.
    starts: [bool; 256],
    held: Vec<u8>,
    steps_left: usize,
    hidden: Counter,
}

impl Echoes {
    pub fn new(secrets: &[Secret], charset: Option<&'static Encoding>, hidden: Counter) -> Self {
        let mut spelled = Vec::new();
        for secret in secrets.iter().map(Secret::expose) {
            spelled.extend([Spelled::new(secret), Spelled::exactly(BASE64_STANDARD_NO_PAD.encode(secret).into())]);
            if charset == Some(UTF_16LE) || charset == Some(UTF_16BE) {
                let bytes = if charset == Some(UTF_16LE) { u16::to_le_bytes } else { u16::to_be_bytes };
                spelled.push(Spelled::exactly(secret.encode_utf16().flat_map(bytes).collect()));
            }
        }
        let firsts: Vec<u8> = spelled.iter().flat_map(Spelled::first_bytes).collect();
        let starts = std::array::from_fn(|byte| firsts.iter().any(|&first| usize::from(first) == byte));
        Self { secrets: spelled, starts, held: Vec::new(), steps_left: FREE_STEPS, hidden }
    }

    pub fn hide_in_headers(&mut self, headers: &mut HeaderMap) -> Result<(), BoxError> {
        for value in headers.values_mut() {
            let clean = self.hide(value.as_bytes(), true)?;
            if clean != value.as_bytes() {
                *value = HeaderValue::try_from(clean)?;
            }
        }
        Ok(())
    }

    fn hide(&mut self, chunk: &[u8], is_last: bool) -> Result<Vec<u8>, BoxError> {
        self.held.extend_from_slice(chunk);
        self.steps_left = self.steps_left.saturating_add(chunk.len() * STEPS_PER_BYTE);
        let (mut output, mut rest) = (Vec::with_capacity(self.held.len()), self.held.as_slice());
        while let Some((&byte, after)) = rest.split_first() {
            let (mut length, mut is_open) = (None, false);
            if self.starts.get(usize::from(byte)) == Some(&true) {
                for fit in self.secrets.iter().map(|secret| secret.fit(rest)) {
                    self.steps_left = self.steps_left.checked_sub(fit.steps).ok_or("the search takes too long")?;
                    (length, is_open) = (length.max(fit.length), is_open || fit.is_open);
                }
            }
            match length {
                _ if is_open && !is_last => break,
                Some(length) => {
                    self.hidden.inc();
                    output.extend_from_slice(MASK);
                    rest = rest.get(length..).unwrap_or_default();
                }
                None => {
                    output.push(byte);
                    rest = after;
                }
            }
        }
        self.held = rest.to_vec();
        Ok(output)
    }
}

impl Filter for Echoes {
    fn push(&mut self, chunk: &[u8]) -> Result<Vec<u8>, BoxError> {
        self.hide(chunk, false)
    }

    fn end(&mut self) -> Result<Vec<u8>, BoxError> {
        self.hide(&[], true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(secret: &str, body: &[u8], size: usize) -> Vec<u8> {
        let mut echoes = Echoes::new(&[secret.into()], Some(UTF_16LE), Counter::default());
        let output: Vec<u8> = body.chunks(size).flat_map(|chunk| echoes.push(chunk).unwrap()).collect();
        [output, echoes.end().unwrap()].concat()
    }

    #[test]
    fn a_secret_is_found_in_every_spelling_however_the_body_is_cut() {
        let wide: Vec<u8> = "ä <\"/%&".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for spelled in [
            "ä <\"/%&".as_bytes(),
            b"\xe4 <\"/%&",
            b"&auml; &lt;&quot;/%&amp;",
            b"&#228;&#32;&#060;&#x22;&#x2F;%&#38;",
            b"%C3%A4+%3C%22%2F%25%26",
            b"%e4%20%3c%22/%25&",
            b"%25C3%25A4%2520%253C%2522%252F%2525%2526",
            br#"\u00e4 \u003c\"\/%\u0026"#,
            b"w6QgPCIvJSY",
            &wide,
        ] {
            let body = [b"a ", spelled, b" b ", spelled].concat();
            for size in 1..=body.len() {
                assert_eq!(hidden("ä <\"/%&", &body, size), b"a ******** b ********", "{spelled:?} by {size}");
            }
        }
    }

    #[test]
    fn what_only_starts_like_a_secret_is_kept() {
        assert_eq!(hidden("hunter2", b"hunter Hunter2 hunhunter2 hunt", 3), b"hunter Hunter2 hun******** hunt");
    }

    #[test]
    fn a_search_that_is_made_to_be_slow_is_given_up() {
        let mut echoes = Echoes::new(&[format!("{}b", "a".repeat(1_000)).into()], None, Counter::default());
        assert!(echoes.push(&[b'a'; 4_000]).is_err());
    }
}
