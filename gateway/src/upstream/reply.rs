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
use super::connect::Link;
use super::pool::Connection;
use crate::body::{BoxError, Polled, Stall};

/// A short body is waited for this long before its head is passed on.
const READ_AHEAD_TIME: Duration = Duration::from_millis(250);
const READ_AHEAD_SIZE: u64 = 256 << 10;

pub struct Reply {
    /// `None` if it is read from a direct connection.
    body: Option<Incoming>,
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
        body: Option<Incoming>,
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
        if self.left().exact().is_none_or(|size| size > READ_AHEAD_SIZE) {
            return Ok(());
        }
        let reading = poll_fn(|cx| {
            while !self.is_read()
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
        let polled = match (&mut self.body, &mut self.connection) {
            (Some(body), _) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            (None, Some(Connection { link: Link::Direct(direct), .. })) => direct.poll_frame(cx),
            (None, _) => Poll::Ready(None),
        };
        if self.stall.is_over(&polled, cx) {
            return Poll::Ready(Some(Err("the upstream sent nothing within `timeouts.stream`".into())));
        }
        self.finished = matches!(polled, Poll::Ready(None));
        polled
    }

    /// How much the upstream has yet to send.
    fn left(&self) -> SizeHint {
        match (&self.body, &self.connection) {
            (Some(body), _) => body.size_hint(),
            (None, Some(Connection { link: Link::Direct(direct), .. })) => direct.size_hint(),
            (None, _) => SizeHint::with_exact(0),
        }
    }

    fn is_read(&self) -> bool {
        self.finished || self.body.as_ref().map_or_else(|| self.left().exact() == Some(0), Incoming::is_end_stream)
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
        self.ahead.is_empty() && self.is_read()
    }

    fn size_hint(&self) -> SizeHint {
        let ahead: usize = self.ahead.iter().filter_map(Frame::data_ref).map(Bytes::len).sum();
        self.left().exact().map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + ahead as u64))
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if self.is_read()
            && let Some(connection) = self.connection.take()
        {
            self.upstream.keep(self.worker, connection);
        }
    }
}
