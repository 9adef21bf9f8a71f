//! An upstream's body, which holds the connection until it has been read and then gives it back.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use hyper::body::Incoming;
use portcullis_common::shedding::Share;

use super::Upstream;
use super::pool::Connection;
use crate::body::{BoxError, Polled, Stall};

/// A short body is waited for this long before its head is passed on.
const READ_AHEAD_TIME: Duration = Duration::from_millis(250);
const READ_AHEAD_SIZE: u64 = 256 << 10;

pub struct Reply {
    body: Incoming,
    ahead: VecDeque<Frame<Bytes>>,
    finished: bool,
    stall: Stall,
    upstream: Arc<Upstream>,
    worker: usize,
    connection: Option<Connection>,
    _load: Share,
}

impl Reply {
    pub fn new(
        body: Incoming,
        upstream: Arc<Upstream>,
        worker: usize,
        connection: Option<Connection>,
        load: Share,
    ) -> Self {
        let stall = Stall::new(upstream.endpoint.settings.timeouts.stream.0);
        Self { body, ahead: VecDeque::new(), finished: false, stall, upstream, worker, connection, _load: load }
    }

    /// Reads a short body now, so that if the upstream dies between its head and its end, another can still be asked.
    pub async fn read_ahead(&mut self) -> Result<(), BoxError> {
        if self.body.size_hint().exact().is_none_or(|size| size > READ_AHEAD_SIZE) {
            return Ok(());
        }
        let reading = poll_fn(|cx| {
            while !self.body.is_end_stream()
                && let Some(frame) = ready!(self.poll_upstream(cx))
            {
                self.ahead.push_back(frame?);
            }
            Poll::Ready(Ok(()))
        });
        tokio::time::timeout(READ_AHEAD_TIME, reading).await.unwrap_or(Ok(()))
    }

    fn poll_upstream(&mut self, cx: &mut Context<'_>) -> Polled {
        if self.finished {
            return Poll::Ready(None);
        }
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        if self.stall.is_over(&polled, cx) {
            return Poll::Ready(Some(Err("the upstream sent nothing within `timeouts.stream`".into())));
        }
        self.finished = matches!(polled, Poll::Ready(None));
        polled.map_err(Into::into)
    }
}

impl HttpBody for Reply {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        match self.ahead.pop_front() {
            Some(frame) => Poll::Ready(Some(Ok(frame))),
            None => self.poll_upstream(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty() && (self.finished || self.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let ahead: usize = self.ahead.iter().filter_map(Frame::data_ref).map(Bytes::len).sum();
        self.body.size_hint().exact().map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + ahead as u64))
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| self.finished || self.body.is_end_stream()) {
            self.upstream.keep(self.worker, connection);
        }
    }
}
