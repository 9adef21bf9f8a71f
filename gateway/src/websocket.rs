//! WebSockets: the handshake goes to the upstream as it is, and then bytes are relayed both ways.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::header::{CONNECTION, CONTENT_LENGTH, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use portcullis_common::client::list;
use portcullis_common::{Code, Refusal};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::authorize::Permit;
use crate::body::Stall;
use crate::exchange::Exchange;
use crate::upstream::{Origin, Outbound};
use crate::watch::Watch;
use crate::{Body, body};

type Socket = TokioIo<Upgraded>;

/// Once one side has closed, how long the other may stay quiet before it is closed too.
const LINGER: Duration = Duration::from_secs(5);

/// No other upgrade is passed on: with `h2c`, later requests would reach the upstream unseen.
pub fn is_requested(request: &Parts) -> bool {
    request.method == Method::GET && names_websocket(&request.headers)
}

/// Also true where a proxy that asks about the request has taken `Upgrade` out.
pub fn is_handshake(request: &Parts) -> bool {
    is_requested(request) || request.headers.contains_key(SEC_WEBSOCKET_VERSION)
}

pub async fn open(
    exchange: &mut Exchange<'_>,
    permit: &Permit<'_>,
    origin: Origin,
    mut outbound: Outbound,
) -> Result<Response<Body>, Refusal> {
    let client =
        exchange.head.extensions.remove::<OnUpgrade>().ok_or(Code::BadRequest.because("a WebSocket needs HTTP/1.1"))?;
    outbound.headers.remove(CONTENT_LENGTH);
    add_upgrade_headers(&mut outbound.headers);
    let mut response = origin.send(&outbound, body::empty()).await?;
    // This answer is not searched for echoes of a password, so nothing of it may pass that the handshake can do without.
    let may_hold_secrets = exchange.app.content.fills_forms();
    if may_hold_secrets {
        let all = std::mem::take(response.headers_mut());
        let needed = all.iter().filter(|(name, _)| name.as_str().starts_with("sec-websocket-"));
        response.headers_mut().extend(needed.map(|(name, value)| (name.clone(), value.clone())));
    }
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(if may_hold_secrets { response.map(|_| body::empty()) } else { response });
    }
    add_upgrade_headers(response.headers_mut());
    let upstream = hyper::upgrade::on(&mut response);
    // Holding the body counts the WebSocket in its upstream's load.
    let (head, load) = response.into_parts();
    let (watch, patience, open) =
        (Watch::new(exchange, permit), exchange.app.stream_timeout, exchange.app.meters.websockets.clone());
    tokio::spawn(async move {
        if let (Ok(client), Ok(upstream)) = (client.await, upstream.await) {
            open.inc();
            relay(TokioIo::new(client), TokioIo::new(upstream), watch.as_ref(), patience).await;
            open.dec();
        }
        drop(load);
    });
    Ok(Response::from_parts(head, body::empty()))
}

pub fn names_websocket(headers: &HeaderMap) -> bool {
    list(headers, &UPGRADE).any(|protocol| protocol.eq_ignore_ascii_case(b"websocket"))
}

fn add_upgrade_headers(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

async fn relay(mut client: Socket, mut upstream: Socket, watch: Option<&Watch>, patience: Duration) {
    let mut over = pin!(async {
        match watch {
            Some(watch) => watch.over().await,
            None => std::future::pending().await,
        }
    });
    let (mut up, mut down) = (Direction::default(), Direction::default());
    let (mut stall, mut lingering) = (Stall::new(patience), false);
    poll_fn(|cx| {
        if over.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        let closed = [up.relay(cx, &mut client, &mut upstream), down.relay(cx, &mut upstream, &mut client)];
        if closed.iter().all(Poll::is_ready) || closed.iter().any(|result| matches!(result, Poll::Ready(Err(_)))) {
            return Poll::Ready(());
        }
        if !lingering && closed.iter().any(Poll::is_ready) {
            (stall, lingering) = (Stall::new(LINGER), true);
        }
        if let Some(watch) = watch.filter(|_| up.moved) {
            watch.touch();
        }
        if std::mem::take(&mut up.moved) | std::mem::take(&mut down.moved) {
            stall.is_over(&Poll::Ready(()), cx);
        }
        if stall.is_over(&Poll::<()>::Pending, cx) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// One way of the relay. It reads onto the stack and keeps only what the other side is not ready for, so that an idle
/// WebSocket holds no buffer.
#[derive(Default)]
struct Direction {
    waiting: Bytes,
    moved: bool,
    read_all: bool,
    closed: bool,
}

impl Direction {
    fn relay(&mut self, cx: &mut Context<'_>, from: &mut Socket, to: &mut Socket) -> Poll<io::Result<()>> {
        let mut space = [MaybeUninit::uninit(); 16 << 10];
        while !self.read_all {
            while self.waiting.has_remaining() {
                self.waiting.advance(ready!(write(cx, to, &self.waiting))?);
                self.moved = true;
            }
            self.waiting = Bytes::new();
            let mut buffer = ReadBuf::uninit(&mut space);
            if Pin::new(&mut *from).poll_read(cx, &mut buffer)?.is_pending() {
                ready!(Pin::new(to).poll_flush(cx))?;
                return Poll::Pending;
            }
            self.read_all = buffer.filled().is_empty();
            self.waiting = Bytes::copy_from_slice(buffer.filled());
        }
        if !self.closed {
            ready!(Pin::new(to).poll_shutdown(cx))?;
            self.closed = true;
        }
        Poll::Ready(Ok(()))
    }
}

fn write(cx: &mut Context<'_>, to: &mut Socket, bytes: &[u8]) -> Poll<io::Result<usize>> {
    Pin::new(to).poll_write(cx, bytes).map(|written| match written? {
        0 => Err(io::ErrorKind::WriteZero.into()),
        count => Ok(count),
    })
}
