//! Finding a request that has both `Content-Length` and `Transfer-Encoding` (RFC 9112, section 6.3).
//!
//! hyper frames such a request safely, by its chunks, but hides the length from us. A proxy in front may have believed
//! that length, so the request is to be refused, and the only way to know of it is to look at the head as it arrives.

const NAME: &[u8] = b"content-length:";

/// Reads the lines of one head, in whatever pieces they come.
#[derive(Debug, Default)]
pub struct HeadScanner {
    /// The first bytes of the current line, and its whole length so far.
    start: [u8; NAME.len()],
    length: usize,
    has_lines: bool,
    has_content_length: bool,
    complete: bool,
}

impl HeadScanner {
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !self.complete && !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes);
            let (piece, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            self.start.iter_mut().skip(self.length).zip(piece).for_each(|(kept, byte)| *kept = *byte);
            self.length = self.length.saturating_add(piece.len());
            if end.is_some() {
                // Empty lines before the request line do not end a head.
                let is_empty = self.length == 0 || (self.length == 1 && self.start.starts_with(b"\r"));
                self.has_content_length |= self.length >= NAME.len() && self.start.eq_ignore_ascii_case(NAME);
                self.complete = is_empty && self.has_lines;
                self.has_lines |= !is_empty;
                self.length = 0;
            }
            bytes = rest.get(1..).unwrap_or_default();
        }
    }

    /// Whether a whole head was seen, and had no length. One that was pipelined behind another request is not seen.
    pub fn allows_chunks(&self) -> bool {
        self.complete && !self.has_content_length
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_length_is_found_in_the_head_and_only_there_however_it_is_cut(
            header in "(?i-u)(content-length|x-content-length|content-lengths|content)",
            ending in "\r?\n",
            piece in 1..80_usize,
        ) {
            let lines = ["", "POST / HTTP/1.1", &format!("{header}: 4"), "Host: a", "", "Content-Length: 9", "", ""];
            let mut scanner = HeadScanner::default();
            lines.join(&ending).as_bytes().chunks(piece).for_each(|bytes| scanner.feed(bytes));
            prop_assert_eq!(scanner.allows_chunks(), !header.eq_ignore_ascii_case("content-length"));
        }
    }
}
