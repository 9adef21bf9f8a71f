//! Sending a request to one of a group's upstreams, and to another where a repeat is safe.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::UPGRADE;
use http::{Request, Response, StatusCode, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use portcullis_common::refusal::with_causes;
use portcullis_common::{Code, Refusal};
use tokio::time::{Instant, timeout_at};

use super::connect::{Link, Need, Sender};
use super::direct::Fault;
use super::group::Reassigned;
use super::message::remove_hop_by_hop;
use super::payload::{Payload, wait};
use super::pool::Connection;
use super::reply::Reply;
use super::{Group, Outbound, Upstream, socket};
use crate::exchange::Exchange;
use crate::{Body, body, websocket};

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

/// Why a try failed, which says what may be done next.
enum Failure {
    Unreachable(String),
    /// A kept connection turned out to be closed, which is no fault of the upstream.
    Stale(String),
    Broken(String),
    Slow,
    /// The client's fault or ours, so no other upstream would do better.
    Elsewhere(Refusal),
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
                Err(Failure::Elsewhere(refusal)) => return Err(refusal),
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
        let is_repeatable = matches!(payload, Payload::Repeatable(_));
        let need = match payload {
            _ if outbound.headers.contains_key(UPGRADE) => Need::Upgrade,
            Payload::Repeatable(bytes) if bytes.is_empty() => Need::HeadOnly,
            _ => Need::Body,
        };
        let max_idle = if is_repeatable { timeouts.idle.0 } else { timeouts.idle.0.min(BARELY_IDLE) };
        let kept = may_reuse.then(|| upstream.take(self.worker, need, now, max_idle)).flatten();
        let was_kept = kept.is_some();
        let mut connection = match kept {
            Some(connection) => connection,
            None => Box::pin(self.connect(upstream, need)).await?,
        };

        let answer = match &mut connection.link {
            Link::Direct(direct) => match timeout_at(now + timeouts.response.0, direct.ask(outbound)).await {
                Ok(Ok(head)) => Ok(head.map(|()| None)),
                Ok(Err(Fault::Unanswered(error))) => Err(Failure::Stale(error.to_string())),
                Ok(Err(Fault::Broken(error))) => Err(Failure::Broken(error.to_string())),
                Err(_) => Err(Failure::Slow),
            },
            Link::Hyper(sender) => Box::pin(ask_through(sender, upstream, outbound, payload)).await,
        };
        let answer = answer.map_err(|failure| match failure {
            Failure::Stale(cause) if !was_kept => Failure::Broken(cause),
            failure => failure,
        })?;
        let connection = (need != Need::Upgrade).then_some(connection);
        let mut response = answer.map(|body| Reply::new(body, upstream.clone(), self.worker, connection, load));
        if is_repeatable && self.group.members.len() > 1 {
            Box::pin(response.body_mut().read_ahead()).await.map_err(|error| Failure::Broken(with_causes(&*error)))?;
        }
        Ok(response.map(body::boxed))
    }

    async fn connect(&self, upstream: &Upstream, need: Need) -> Result<Connection, Failure> {
        let room =
            socket::reserve().ok_or(Failure::Elsewhere(Code::Busy.because("the limit on open files is reached")))?;
        let link = upstream.endpoint.connect(need, room).await;
        let link = link.map_err(|error| Failure::Unreachable(with_causes(&*error)))?;
        upstream.meters.connections.inc();
        Ok(upstream.adopt(self.worker, link))
    }
}

async fn ask_through(
    sender: &mut Sender,
    upstream: &Upstream,
    outbound: &Outbound,
    payload: &mut Payload,
) -> Result<Response<Option<Incoming>>, Failure> {
    let (timeouts, now) = (&upstream.endpoint.settings.timeouts, Instant::now());
    let (body, progress) = payload.take(now);
    let request = upstream.request_for(sender, outbound, body);
    let request = request.map_err(|error| Failure::Elsewhere(Code::BadRequest.because(error.to_string())))?;
    let patience = if body::is_grpc(&outbound.headers) { timeouts.stream.0 } else { timeouts.response.0 };
    let mut answer =
        wait(sender.send(request), now, patience, progress).await.ok_or(Failure::Slow)?.map_err(|mut error| {
            payload.put_back(error.take_message().map(Request::into_body));
            let error = error.into_error();
            match body::refusal_in(&error) {
                Some(refusal) => Failure::Elsewhere(refusal),
                None if error.is_parse() => Failure::Broken(with_causes(&error)),
                None => Failure::Stale(with_causes(&error)),
            }
        })?;
    let may_switch = outbound.headers.contains_key(UPGRADE) && websocket::names_websocket(answer.headers());
    if answer.status() == StatusCode::SWITCHING_PROTOCOLS && !may_switch {
        return Err(Failure::Broken("it switched to a protocol that was not asked for".to_owned()));
    }
    remove_hop_by_hop(answer.headers_mut());
    *answer.version_mut() = Version::HTTP_11;
    Ok(answer.map(Some))
}
