//! One client's connection, from its first byte to its last.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use arc_swap::ArcSwap;
use http::Version;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use portcullis_common::client::Peer;
use portcullis_common::shedding::Share;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, interval_at, timeout_at};

use super::activity::{Activity, NotedBody, NotedStream, Verdict};
use super::listeners::Door;
use super::{Server, dispatch, proxy_protocol};

/// The most that is buffered for a connection in each direction, unless `header_size` asks for more.
const MAX_BUFFER: usize = 128 << 10;
const MAX_STREAMS: u32 = 128;

pub struct Admitted {
    pub socket: std::net::TcpStream,
    pub peer: SocketAddr,
    pub door: Arc<ArcSwap<Door>>,
    /// The gateway worker that it runs on.
    pub worker: Option<usize>,
    /// Whether it is over the limit, and is only to be told so.
    pub is_surplus: bool,
    pub shares: Vec<Share>,
}

/// What all the requests of a connection have in common.
pub struct Line {
    pub server: Arc<Server>,
    pub peer: Peer,
    pub door: Arc<ArcSwap<Door>>,
    pub worker: Option<usize>,
    pub is_surplus: bool,
}

pub async fn serve(server: Arc<Server>, admitted: Admitted) {
    let address = admitted.peer;
    if let Err(error) = establish(server, admitted).await {
        tracing::debug!(peer = %address, "a connection ended before its first request: {error}");
    }
}

// Each stage is boxed, so that a connection holds the memory of only the one that it is in.
async fn establish(server: Arc<Server>, admitted: Admitted) -> io::Result<()> {
    let Admitted { socket, peer, door, worker, is_surplus, shares } = admitted;
    let listen = door.load().listen;
    let deadline = Instant::now() + server.revision.load().config.limits.header_timeout.0;
    let mut socket = TcpStream::from_std(socket)?;
    socket.set_nodelay(true)?;
    let mut peer = Peer::new(peer.ip(), listen.tls);
    if listen.proxy_protocol {
        if !server.revision.load().trusted_proxies.iter().any(|network| network.contains(&peer.address)) {
            return Err(io::Error::other("only `trusted_proxies` may use this listener"));
        }
        if let Some(source) = timeout_at(deadline, proxy_protocol::read_source(&mut socket)).await?? {
            peer = Peer { local: peer.local, ..Peer::new(source, listen.tls) };
        }
    }
    let line = Arc::new(Line { server, peer, door, worker, is_surplus });
    let activity = Activity::new();
    if listen.tls {
        let stream =
            timeout_at(deadline, Box::pin(async { line.server.tls.accept(socket).await.map(Box::new) })).await??;
        Box::pin(speak(NotedStream { stream, activity, _shares: shares }, line)).await;
    } else {
        Box::pin(speak(NotedStream { stream: socket, activity, _shares: shares }, line)).await;
    }
    Ok(())
}

/// Speaks HTTP/1.1 or HTTP/2, whichever the client does.
async fn speak(stream: NotedStream<impl AsyncRead + AsyncWrite + Unpin + Send + 'static>, line: Arc<Line>) {
    let (server, activity) = (line.server.clone(), stream.activity.clone());
    let limits = server.revision.load().config.limits;
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().header_read_timeout(None).max_buf_size(limits.header_size.bytes().max(MAX_BUFFER));
    let header_list_size = u32::try_from(limits.header_size.0.saturating_mul(2)).unwrap_or(u32::MAX);
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(header_list_size)
        .max_send_buf_size(MAX_BUFFER);

    // A child of its own, because polling a token takes that token's lock.
    let is_monitor = line.door.load().is_only_monitoring();
    let draining = server.draining.child_token();
    let service = service_fn(|request: http::Request<_>| {
        let (line, in_flight) = (line.clone(), activity.begin(request.version() == Version::HTTP_2));
        Box::pin(async move {
            let response = dispatch::respond(&line, request, in_flight.allows_chunks).await;
            Ok::<_, Infallible>(response.map(|body| NotedBody { body, request: in_flight }))
        })
    });
    let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
    let period = limits.header_timeout.0.min(limits.idle_timeout.0).min(limits.stall_timeout.0) / 3;
    let mut checks = interval_at(Instant::now() + period, period);
    checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut drained = pin!(draining.cancelled());
    let mut is_closing = false;
    loop {
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = &mut drained, if !is_closing && !is_monitor => {}
            _ = checks.tick() => match activity.check(period, &limits) {
                Verdict::Fine if !line.is_surplus => continue,
                Verdict::Fine | Verdict::Idle => {}
                Verdict::TooSlow => return,
            },
        }
        if !std::mem::replace(&mut is_closing, true) {
            connection.as_mut().graceful_shutdown();
        }
    }
}
