//! A body on its way into the cache. It arrives at the upstream's pace, and each client reads it at its own.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use portcullis_common::shedding::Share;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use tokio::time::{Instant, timeout_at};

use super::store::Store;
use crate::body::{BoxError, Polled};
use crate::{Body, body};

/// The most that is copied out for a reader at once, with the lock held.
const PIECE: usize = 64 << 10;
/// The first room for a body of unknown length.
const FIRST_ROOM: usize = 4 << 10;
/// How often a fill looks whether anyone still reads it. If nobody does, it stops.
const UNREAD_FOR: Duration = Duration::from_secs(30);

pub struct Fill {
    state: Mutex<State>,
    /// Each reader holds a clone, which is how they are counted.
    readers: Arc<()>,
    grown: Arc<Notify>,
    length: Option<usize>,
    limit: usize,
}

enum State {
    Growing(Buffer),
    Ended(Bytes, End),
}

enum End {
    Complete,
    Broken(String),
    /// There is no room for the rest, which the one reader of a body of unknown length takes over.
    Outgrown(Option<Body>),
}

/// Bytes that count against the cache's memory for as long as anyone holds them.
struct Buffer {
    bytes: Vec<u8>,
    _room: Share,
}

struct Reader {
    fill: Arc<Fill>,
    position: usize,
    waiting: Option<Pin<Box<OwnedNotified>>>,
    _counted: Arc<()>,
}

/// Reads the fill, and then whatever of the upstream's body did not fit in it.
enum Following {
    Fill(Reader),
    Rest(Body),
}

impl Fill {
    /// `None` if there is no room for it.
    pub fn new(store: &Store, length: Option<usize>, limit: usize) -> Option<Arc<Self>> {
        let buffer = Buffer::new(store, length.unwrap_or(FIRST_ROOM.min(limit)), &[])?;
        let state = Mutex::new(State::Growing(buffer));
        Some(Arc::new(Self { state, readers: Arc::default(), grown: Arc::default(), length, limit }))
    }

    pub fn reader(self: &Arc<Self>) -> Body {
        let reader = Reader { fill: self.clone(), position: 0, waiting: None, _counted: self.readers.clone() };
        body::boxed(Following::Fill(reader))
    }

    /// Reads `source` for as long as it fits. Returns all of it, if it came to its end.
    pub async fn run(&self, store: &Store, mut source: Body) -> Option<Bytes> {
        let (mut received, mut check) = (0, Instant::now() + UNREAD_FOR);
        let end = loop {
            if self.length == Some(received) {
                break End::Complete;
            }
            match timeout_at(check, source.frame()).await {
                Ok(Some(Ok(frame))) => {
                    // Trailers are not stored (RFC 9111, section 3.1).
                    let Ok(data) = frame.into_data() else { continue };
                    received += data.len();
                    if self.length.is_some_and(|length| received > length) {
                        break End::Broken("the upstream sent more than it announced".to_owned());
                    } else if !self.append(store, &data) {
                        break End::Outgrown(Some(source));
                    }
                }
                Ok(Some(Err(error))) => break End::Broken(error.to_string()),
                Ok(None) if self.length.is_some() => break End::Broken("the upstream's body ended early".to_owned()),
                Ok(None) => break End::Complete,
                Err(_) if Arc::strong_count(&self.readers) == 1 => break End::Broken("nobody read it".to_owned()),
                Err(_) => check = Instant::now() + UNREAD_FOR,
            }
        };
        self.end(store, end)
    }

    /// Takes `data` in any case. Returns whether there was room for it.
    fn append(&self, store: &Store, data: &[u8]) -> bool {
        let State::Growing(buffer) = &mut *self.state.lock() else { return false };
        let needed = buffer.bytes.len() + data.len();
        if needed > buffer.bytes.capacity()
            && needed <= self.limit
            && let Some(larger) = Buffer::new(store, needed.saturating_mul(2).min(self.limit), &buffer.bytes)
        {
            *buffer = larger;
        }
        let fits = needed <= buffer.bytes.capacity();
        buffer.bytes.reserve_exact(data.len());
        buffer.bytes.extend_from_slice(data);
        self.grown.notify_waiters();
        fits
    }

    fn end(&self, store: &Store, end: End) -> Option<Bytes> {
        let mut state = self.state.lock();
        let State::Growing(buffer) = std::mem::replace(&mut *state, State::Ended(Bytes::new(), End::Complete)) else {
            return None;
        };
        let (is_complete, is_exact) = (matches!(end, End::Complete), buffer.bytes.len() == buffer.bytes.capacity());
        // A stored body is weighed by its length, so it may keep no spare room.
        let trimmed =
            (is_complete && !is_exact).then(|| Buffer::new(store, buffer.bytes.len(), &buffer.bytes)).flatten();
        let is_fit = is_complete && (is_exact || trimmed.is_some());
        let bytes = Bytes::from_owner(trimmed.unwrap_or(buffer));
        *state = State::Ended(bytes.clone(), end);
        self.grown.notify_waiters();
        is_fit.then_some(bytes)
    }
}

impl Buffer {
    fn new(store: &Store, capacity: usize, start: &[u8]) -> Option<Self> {
        let (room, mut bytes) = (store.reserve(capacity)?, Vec::new());
        bytes.try_reserve_exact(capacity).ok()?;
        bytes.extend_from_slice(start);
        Some(Self { bytes, _room: room })
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

enum Step {
    Data(Bytes),
    Over(Option<BoxError>),
    Rest(Body),
}

impl Reader {
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Step> {
        loop {
            if let Some(waiting) = &mut self.waiting {
                ready!(waiting.as_mut().poll(cx));
                self.waiting = None;
            }
            let data = match &mut *self.fill.state.lock() {
                State::Growing(buffer) => {
                    match buffer.bytes.get(self.position..).and_then(|new| new.chunks(PIECE).next()) {
                        Some(piece) => Bytes::copy_from_slice(piece),
                        None => {
                            // Made with the lock held, so that no growth comes between looking and waiting.
                            self.waiting = Some(Box::pin(self.fill.grown.clone().notified_owned()));
                            continue;
                        }
                    }
                }
                State::Ended(bytes, _) if self.position < bytes.len() => {
                    bytes.slice(self.position..bytes.len().min(self.position + PIECE))
                }
                State::Ended(_, End::Complete) => return Poll::Ready(Step::Over(None)),
                State::Ended(_, End::Broken(cause)) => return Poll::Ready(Step::Over(Some(cause.as_str().into()))),
                State::Ended(_, End::Outgrown(rest)) => {
                    let taken = || Step::Over(Some("the rest of the body went to another client".into()));
                    return Poll::Ready(rest.take().map_or_else(taken, Step::Rest));
                }
            };
            self.position += data.len();
            return Poll::Ready(Step::Data(data));
        }
    }
}

impl HttpBody for Following {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        loop {
            match &mut *self {
                Following::Rest(rest) => return Pin::new(rest).poll_frame(cx),
                Following::Fill(reader) => match ready!(reader.poll_step(cx)) {
                    Step::Data(data) => return Poll::Ready(Some(Ok(Frame::data(data)))),
                    Step::Over(error) => return Poll::Ready(error.map(Err)),
                    Step::Rest(rest) => *self = Following::Rest(rest),
                },
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Following::Fill(Reader { fill, position, .. }) => {
                fill.length.map_or_else(SizeHint::new, |all| SizeHint::with_exact(all.saturating_sub(*position) as u64))
            }
            Following::Rest(_) => SizeHint::new(),
        }
    }
}
