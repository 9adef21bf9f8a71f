//! Sending a request to one of a group's upstreams, and to another where a repeat is safe.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri, Version};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use parking_lot::Mutex;
use portcullis_common::client::list;
use portcullis_common::refusal::with_causes;
use portcullis_common::{Code, Refusal};
use portcullis_config::UpstreamScheme;
use tokio::time::{Instant, timeout_at};

use super::connect::Sender;
use super::group::Reassigned;
use super::pool::Connection;
use super::reply::Reply;
use super::{Group, Outbound, Upstream};
use crate::body::{self, BoxError};
use crate::exchange::Exchange;
use crate::scrub::is_hop_by_hop;
use crate::{Body, websocket};

/// The largest body that is kept so that an idempotent request can be repeated.
const MAX_REPEATABLE: usize = 64 << 10;
/// How many upstreams may be sent one request. It may be the request that brings them down.
const MAX_SENDS: usize = 2;
/// A request that cannot be repeated avoids a connection that the upstream may be about to close as idle.
const BARELY_IDLE: Duration = Duration::from_secs(1);

/// The upstreams that one request may go to. It owns what it needs, and so can outlive the request.
#[derive(Clone)]
pub struct Origin {
    group: Arc<Group>,
    worker: usize,
    visitors_own: Option<usize>,
    stall_timeout: Duration,
}

enum Payload {
    Repeatable(Bytes),
    /// Put back if a try fails before any of it is sent.
    Once(Option<Body>),
}

/// Why a try failed, which says what may be done next.
enum Failure {
    Unreachable(String),
    /// A kept connection turned out to be closed, which is no fault of the upstream.
    Stale(String),
    Broken(String),
    Slow,
    Client(Refusal),
}

impl Origin {
    pub fn new(group: &Arc<Group>, exchange: &Exchange<'_>) -> Self {
        let (worker, stall_timeout) = (exchange.arrival.worker, exchange.routes.stall_timeout);
        Self { visitors_own: group.visitors_own(exchange), group: group.clone(), worker, stall_timeout }
    }

    /// The response has no hop-by-hop headers.
    pub async fn send(&self, outbound: &Outbound, body: Body) -> Result<Response<Body>, Refusal> {
        let is_small = body.size_hint().exact().is_some_and(|size| size <= MAX_REPEATABLE as u64);
        let mut payload = match outbound.method.is_idempotent() {
            true if body.is_end_stream() => Payload::Repeatable(Bytes::new()),
            true if is_small => {
                Payload::Repeatable(Box::pin(body::collect(body, MAX_REPEATABLE, self.stall_timeout)).await?)
            }
            _ => Payload::Once(Some(body)),
        };
        let (mut tried, mut sends, mut may_reuse) = (Vec::new(), 0, true);
        let mut refusal = Refusal::from(Code::UpstreamUnreachable);
        while let Some((index, member)) =
            self.group.choose(self.visitors_own, &tried).filter(|_| sends < MAX_SENDS && payload.is_at_hand())
        {
            let upstream = &member.upstream;
            let (code, cause) = match self.try_once(upstream, outbound, &mut payload, may_reuse).await {
                Ok(mut response) => {
                    upstream.note_success();
                    if self.group.is_sticky() && self.visitors_own != Some(index) {
                        response.extensions_mut().insert(Reassigned(index));
                    }
                    return Ok(response);
                }
                Err(Failure::Client(refusal)) => return Err(refusal),
                Err(Failure::Stale(cause)) => {
                    may_reuse = false;
                    refusal = Code::UpstreamFailed.because(format!("{upstream}: {cause}"));
                    continue;
                }
                Err(Failure::Unreachable(cause)) => (Code::UpstreamUnreachable, cause),
                Err(Failure::Broken(cause)) => (Code::UpstreamFailed, cause),
                Err(Failure::Slow) => (Code::UpstreamTimeout, "no answer within `timeouts.response`".to_owned()),
            };
            upstream.note_failure(code == Code::UpstreamUnreachable, &cause);
            refusal = code.because(format!("{upstream}: {cause}"));
            tried.push(index);
            sends += match code {
                Code::UpstreamUnreachable => 0,
                Code::UpstreamFailed => 1,
                // The client has waited long enough, and a slow request would only slow a second upstream too.
                _ => MAX_SENDS,
            };
        }
        Err(refusal)
    }

    async fn try_once(
        &self,
        upstream: &Arc<Upstream>,
        outbound: &Outbound,
        payload: &mut Payload,
        may_reuse: bool,
    ) -> Result<Response<Body>, Failure> {
        let timeouts = &upstream.endpoint.settings.timeouts;
        let (load, now) = (upstream.load.take(), Instant::now());
        let (is_repeatable, is_upgrade) =
            (matches!(payload, Payload::Repeatable(_)), outbound.headers.contains_key(UPGRADE));
        let max_idle = if is_repeatable { timeouts.idle.0 } else { timeouts.idle.0.min(BARELY_IDLE) };
        let kept = (may_reuse && !is_upgrade).then(|| upstream.take(self.worker, now, max_idle)).flatten();
        let was_kept = kept.is_some();
        let mut connection = match kept {
            Some(connection) => connection,
            None => Box::pin(self.connect(upstream, is_upgrade)).await?,
        };

        let (body, progress) = payload.take();
        let request = upstream
            .request_for(&connection.sender, outbound, body)
            .map_err(|error| Failure::Client(Code::BadRequest.because(error.to_string())))?;
        let patience = if body::is_grpc(&outbound.headers) { timeouts.stream.0 } else { timeouts.response.0 };
        let mut answer = match wait(connection.sender.send(request), now, patience, progress.as_deref()).await? {
            Ok(answer) => answer,
            Err(mut error) => {
                payload.put_back(error.take_message().map(Request::into_body));
                let error = error.into_error();
                return Err(match body::refusal_in(&error) {
                    Some(refusal) => Failure::Client(refusal),
                    None if was_kept && !error.is_parse() => Failure::Stale(with_causes(&error)),
                    None => Failure::Broken(with_causes(&error)),
                });
            }
        };
        if answer.status() == StatusCode::SWITCHING_PROTOCOLS
            && !(is_upgrade && websocket::names_websocket(answer.headers()))
        {
            return Err(Failure::Broken("it switched to a protocol that was not asked for".to_owned()));
        }
        remove_hop_by_hop(answer.headers_mut());
        *answer.version_mut() = Version::HTTP_11;
        let connection = matches!(connection.sender, Sender::Http1(_) if !is_upgrade).then_some(connection);
        let mut response = answer.map(|body| Reply::new(body, upstream.clone(), self.worker, connection, load));
        if is_repeatable && self.group.members.len() > 1 {
            response.body_mut().read_ahead().await.map_err(|error| Failure::Broken(with_causes(&*error)))?;
        }
        Ok(response.map(body::boxed))
    }

    async fn connect(&self, upstream: &Upstream, http1_only: bool) -> Result<Connection, Failure> {
        let sender =
            upstream.endpoint.connect(http1_only).await.map_err(|error| Failure::Unreachable(with_causes(&*error)))?;
        upstream.meters.connections.inc();
        if let Sender::Http2(shared) = &sender {
            upstream.keep(self.worker, Connection::new(Sender::Http2(shared.clone())));
        }
        Ok(Connection::new(sender))
    }
}

/// Waits for the head of the answer. The time runs from the last `progress` of the request's body.
async fn wait<T>(
    answer: impl Future<Output = T>,
    start: Instant,
    patience: Duration,
    progress: Option<&Mutex<Instant>>,
) -> Result<T, Failure> {
    let mut answer = pin!(answer);
    let mut since = start;
    loop {
        match (timeout_at(since + patience, &mut answer).await, progress.map(|progress| *progress.lock())) {
            (Ok(answer), _) => return Ok(answer),
            (Err(_), Some(later)) if later > since => since = later,
            (Err(_), _) => return Err(Failure::Slow),
        }
    }
}

impl Payload {
    fn is_at_hand(&self) -> bool {
        !matches!(self, Payload::Once(None))
    }

    /// The body, and for a streamed one the time when it last moved.
    fn take(&mut self) -> (Body, Option<Arc<Mutex<Instant>>>) {
        match self {
            Payload::Repeatable(bytes) if bytes.is_empty() => (body::empty(), None),
            Payload::Repeatable(bytes) => (body::full(bytes.clone()), None),
            Payload::Once(body) => {
                let progress = Arc::new(Mutex::new(Instant::now()));
                let noted = progress.clone();
                let body =
                    body.take().unwrap_or_else(body::empty).inspect_frame(move |_| *noted.lock() = Instant::now());
                (body::boxed(body), Some(progress))
            }
        }
    }

    fn put_back(&mut self, unsent: Option<Body>) {
        if let Payload::Once(body) = self {
            *body = unsent;
        }
    }
}

impl Sender {
    pub(super) async fn send(
        &mut self,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Body>>> {
        match self {
            Sender::Http1(sender) => sender.try_send_request(request).await,
            Sender::Http2(sender) => Box::pin(sender.try_send_request(request)).await,
        }
    }
}

impl Upstream {
    /// The host is `Host` in HTTP/1.1 and `:authority` in HTTP/2, never both.
    pub(super) fn request_for(
        &self,
        sender: &Sender,
        outbound: &Outbound,
        body: Body,
    ) -> Result<Request<Body>, BoxError> {
        let has_unknown_length = body.size_hint().exact().is_none();
        let mut request = Request::new(body);
        *request.method_mut() = outbound.method.clone();
        let mut headers = outbound.headers.clone();
        if let Sender::Http2(_) = sender {
            let scheme = if self.endpoint.settings.url.scheme == UpstreamScheme::Https { "https" } else { "http" };
            let host = headers.remove(HOST).ok_or("the request has no host")?;
            *request.uri_mut() = Uri::builder()
                .scheme(scheme)
                .authority(host.as_bytes())
                .path_and_query(outbound.target.clone())
                .build()?;
            *request.version_mut() = Version::HTTP_2;
        } else {
            *request.uri_mut() = outbound.target.clone().into();
            if headers.contains_key(TE) {
                headers.append(CONNECTION, HeaderValue::from_static("TE"));
            }
            // Said outright, or hyper would send a GET without its body.
            if has_unknown_length && !headers.contains_key(CONTENT_LENGTH) && !request.body().is_end_stream() {
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
        }
        *request.headers_mut() = headers;
        Ok(request)
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // With both, the length is not to be believed (RFC 9112, section 6.3).
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let options = list(headers, &CONNECTION).filter(|option| !option.eq_ignore_ascii_case(b"keep-alive"));
    for name in options.filter_map(|option| HeaderName::from_bytes(option).ok()).collect::<Vec<_>>() {
        headers.remove(name);
    }
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name.as_str())).cloned() {
        headers.remove(name);
    }
}
