//! Where a response's body ends, and its chunks (RFC 9112, sections 6.3 and 7.1).

use std::io;

use bytes::{Buf, Bytes};
use http_body::Frame;
use httparse::Status;

use super::{head, malformed};

/// What comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// This many bytes, and never none.
    Length(u64),
    UntilClosed,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    Done,
}

pub enum Step {
    Frame(Frame<Bytes>),
    /// More must be read first.
    More,
    End,
}

impl Framing {
    pub fn of_length(length: u64) -> Self {
        if length == 0 { Self::Done } else { Self::Length(length) }
    }

    /// Takes the next frame off the front of `pending`.
    pub fn next(&mut self, pending: &mut Bytes) -> io::Result<Step> {
        loop {
            match *self {
                Self::Done => return Ok(Step::End),
                _ if pending.is_empty() => return Ok(Step::More),
                Self::UntilClosed => return Ok(Step::Frame(Frame::data(std::mem::take(pending)))),
                Self::Length(left) | Self::Chunk(left) => {
                    let data = pending.split_to(pending.len().min(usize::try_from(left).unwrap_or(usize::MAX)));
                    *self = match (*self, left - data.len() as u64) {
                        (Self::Length(_), left) => Self::of_length(left),
                        (_, 0) => Self::ChunkEnd,
                        (_, left) => Self::Chunk(left),
                    };
                    return Ok(Step::Frame(Frame::data(data)));
                }
                Self::ChunkSize => {
                    // httparse would take a line with no digits for the last chunk.
                    let parsed = httparse::parse_chunk_size(pending)
                        .ok()
                        .filter(|_| pending.first().is_some_and(u8::is_ascii_hexdigit));
                    let Status::Complete((length, size)) = parsed.ok_or_else(|| malformed("a chunk has no size"))?
                    else {
                        return Ok(Step::More);
                    };
                    pending.advance(length);
                    *self = if size == 0 { Self::Trailers } else { Self::Chunk(size) };
                }
                Self::ChunkEnd if **pending == *b"\r" => return Ok(Step::More),
                Self::ChunkEnd if pending.starts_with(b"\r\n") => {
                    pending.advance(2);
                    *self = Self::ChunkSize;
                }
                Self::ChunkEnd => return Err(malformed("a chunk is longer than its size")),
                Self::Trailers => {
                    let mut space = [httparse::EMPTY_HEADER; head::MAX_FIELDS];
                    let Status::Complete((length, parsed)) =
                        httparse::parse_headers(pending, &mut space).map_err(malformed)?
                    else {
                        return Ok(Step::More);
                    };
                    let trailers = (!parsed.is_empty()).then(|| head::fields(parsed, pending)).transpose()?;
                    pending.advance(length);
                    *self = Self::Done;
                    return Ok(trailers.map_or(Step::End, |trailers| Step::Frame(Frame::trailers(trailers))));
                }
            }
        }
    }
}
