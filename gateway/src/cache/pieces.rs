//! A stored body on its way out, as slices of the one copy.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};

use crate::Body;
use crate::body::{self, BoxError, Polled};

/// A download is cut between frames when its session ends, so a large body must not be one frame.
///
/// Not a whole number of pages. rustls copies each record to five bytes past the start of one, and on AMD's processors
/// that copy is several times slower if its source starts a page too.
const PIECE: usize = (256 << 10) - 192;

struct Pieces(Bytes);

pub fn body(content: Bytes) -> Body {
    body::boxed(Pieces(content))
}

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Polled {
        let length = self.0.len().min(PIECE);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(self.0.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.len() as u64)
    }
}
