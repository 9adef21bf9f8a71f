//! Changing a body as it streams by, and looking at its start before it is passed on.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::Response;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use tokio::time::{Instant, timeout_at};

use super::media;
use crate::Body;
use crate::body::{self, BoxError};

pub trait Filter: Send + 'static {
    /// What can be passed on, now that `chunk` has arrived. It holds back no more than it must.
    fn push(&mut self, chunk: &[u8]) -> Result<Vec<u8>, BoxError>;

    /// What was held back.
    fn end(&mut self) -> Result<Vec<u8>, BoxError>;
}

/// A body of which the start has been read.
pub struct Started {
    pub start: Vec<u8>,
    /// `None` if the start is all there is.
    pub rest: Option<Body>,
}

pub fn apply(mut response: Response<Body>, filter: impl Filter) -> Response<Body> {
    media::forget_bytes(response.headers_mut());
    if response.body().is_end_stream() {
        return response;
    }
    response.map(|body| {
        from_stream(stream::try_unfold(Some((body.into_data_stream(), filter)), async |state| {
            let Some((mut chunks, mut filter)) = state else { return Ok::<_, BoxError>(None) };
            while let Some(chunk) = chunks.try_next().await? {
                let output = filter.push(&chunk)?;
                if !output.is_empty() {
                    return Ok(Some((output.into(), Some((chunks, filter)))));
                }
            }
            Ok(Some((filter.end()?.into(), None)))
        }))
    })
}

pub fn from_stream(chunks: impl Stream<Item = Result<Bytes, impl Into<BoxError>>> + Send + 'static) -> Body {
    body::boxed(StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))))
}

impl Started {
    /// Reads until the body ends, passes `limit`, has taken `patience`, or `is_enough` says so of all that has come.
    pub async fn read(
        mut body: Body,
        limit: usize,
        patience: Duration,
        mut is_enough: impl FnMut(&[u8]) -> bool,
    ) -> Result<Self, BoxError> {
        let (mut start, deadline) = (Vec::new(), Instant::now() + patience);
        while let Ok(frame) = timeout_at(deadline, body.frame()).await {
            let Some(frame) = frame.transpose()? else { return Ok(Self { start, rest: None }) };
            start.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            if is_enough(&start) || start.len() > limit {
                break;
            }
        }
        Ok(Self { start, rest: Some(body) })
    }

    pub fn into_body(self) -> Body {
        let start = Bytes::from(self.start);
        match self.rest {
            Some(rest) => from_stream(stream::iter([Ok(start)]).chain(rest.into_data_stream())),
            None => body::full(start),
        }
    }
}
