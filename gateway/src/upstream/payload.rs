//! A request's body across several tries, and how long an upstream has been keeping it waiting.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as HttpBody, SizeHint};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::Body;
use crate::body::{self, BoxError, Polled};

pub enum Payload {
    Repeatable(Bytes),
    /// Put back if a try fails before any of it is sent.
    Once(Option<Body>),
}

/// When a streamed body last gave the upstream something; `None` while it is the client that is being waited for.
pub type Progress = Arc<Mutex<Option<Instant>>>;

impl Payload {
    pub fn is_at_hand(&self) -> bool {
        !matches!(self, Payload::Once(None))
    }

    pub fn take(&mut self, now: Instant) -> (Body, Option<Progress>) {
        match self {
            Payload::Repeatable(bytes) if bytes.is_empty() => (body::empty(), None),
            Payload::Repeatable(bytes) => (body::full(bytes.clone()), None),
            Payload::Once(body) => {
                let progress = Arc::new(Mutex::new(Some(now)));
                (
                    body::boxed(Noted { body: body.take().unwrap_or_else(body::empty), progress: progress.clone() }),
                    Some(progress),
                )
            }
        }
    }

    pub fn put_back(&mut self, unsent: Option<Body>) {
        if let Payload::Once(body) = self {
            *body = unsent;
        }
    }
}

/// Waits for an answer until the upstream has let `patience` pass. A slow client is not the upstream's fault.
pub async fn wait<T>(
    answer: impl Future<Output = T>,
    start: Instant,
    patience: Duration,
    progress: Option<Progress>,
) -> Option<T> {
    let mut answer = pin!(answer);
    let mut since = start;
    loop {
        if let Ok(answer) = timeout_at(since + patience, &mut answer).await {
            return Some(answer);
        }
        since = Some(progress.as_ref()?.lock().unwrap_or_else(Instant::now)).filter(|later| *later > since)?;
    }
}

struct Noted {
    body: Body,
    progress: Progress,
}

impl HttpBody for Noted {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        *self.progress.lock() = polled.is_ready().then(Instant::now);
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
