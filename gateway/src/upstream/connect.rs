//! Opening a connection to an upstream, in whichever version of HTTP it speaks.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::HeaderValue;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use portcullis_common::Digest;
use portcullis_common::shedding::{Load, Share};
use portcullis_config::{
    self as config, Config, ConfigError, HealthCheck, Spanned, Timeouts, UpstreamScheme, UpstreamUrl,
};
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;

use super::direct::{Direct, Stream};
use super::socket::Socket;
use crate::Body;
use crate::body::BoxError;

/// The largest head of a response, and the most that is read from an upstream at once.
const MAX_BUFFER: usize = 256 << 10;

pub struct Endpoint {
    pub settings: Settings,
    tls: Option<Tls>,
}

/// All that the configuration says about an upstream. While it stays the same, a reload keeps the upstream.
#[derive(PartialEq)]
pub struct Settings {
    pub application: Arc<str>,
    pub url: UpstreamUrl,
    /// What health checks send as `Host`.
    pub host: HeaderValue,
    pub timeouts: Timeouts,
    pub health_check: Option<HealthCheck>,
    http2: bool,
    server_name: String,
    certificates: Vec<Digest>,
}

struct Tls {
    name: ServerName<'static>,
    any_version: TlsConnector,
    http1_only: TlsConnector,
}

/// What a request needs of its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    HeadOnly,
    Body,
    /// A WebSocket, which needs HTTP/1.1.
    Upgrade,
}

pub enum Link {
    Direct(Box<Direct>),
    Hyper(Sender),
}

pub enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>, Arc<Streams>),
}

/// How many streams an HTTP/2 connection has open, and how many its server allows.
pub struct Streams {
    pub open: Load,
    pub allowed: AtomicUsize,
}

impl Endpoint {
    pub fn new(
        config: &Config,
        application: &Arc<str>,
        table: &config::App,
        host: &HeaderValue,
        url: &Spanned<UpstreamUrl>,
    ) -> Result<Self, ConfigError> {
        let server_name = table.upstream_server_name.as_ref().map_or(&url.get_ref().host, Spanned::get_ref).clone();
        let tls = (url.get_ref().scheme == UpstreamScheme::Https).then(|| {
            let name = ServerName::try_from(server_name.clone());
            let name = name
                .map_err(|_| config.error(url, "no certificate can have this name", "check `upstream_server_name`"))?;
            let base = config.client_tls(url, &table.trust, table.client_certificate.as_ref())?;
            let offering = |protocols: &[&[u8]]| {
                let mut tls = base.clone();
                tls.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
                TlsConnector::from(Arc::new(tls))
            };
            Ok(Tls { name, any_version: offering(&[b"h2", b"http/1.1"]), http1_only: offering(&[b"http/1.1"]) })
        });
        let files = table.trust.iter().chain(table.client_certificate.iter().map(|files| &files.certificate));
        let certificates = files.map(|file| config.read_text(file).map(|pem| Digest::of(pem.as_bytes())));
        let settings = Settings {
            application: application.clone(),
            url: url.get_ref().clone(),
            host: host.clone(),
            timeouts: table.timeouts,
            health_check: table.health_check.0.clone(),
            http2: table.upstream_http2,
            server_name,
            certificates: certificates.collect::<Result<_, _>>()?,
        };
        Ok(Self { settings, tls: tls.transpose()? })
    }

    /// The name is resolved for each connection.
    pub async fn connect(&self, need: Need, room: Share) -> Result<Link, BoxError> {
        let http1_only = need == Need::Upgrade;
        let Settings { url, timeouts, http2, .. } = &self.settings;
        let connecting = async {
            let socket = Socket::connect(&url.host, url.port, room).await?;
            let Some(tls) = &self.tls else {
                return handshake(socket, url.scheme == UpstreamScheme::H2c && !http1_only, need).await;
            };
            let connector = if *http2 && !http1_only { &tls.any_version } else { &tls.http1_only };
            let socket = connector.connect(tls.name.clone(), socket).await?;
            let is_http2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
            handshake(socket, is_http2, need).await
        };
        tokio::time::timeout(timeouts.connect.0, connecting)
            .await
            .map_err(|_| "no connection within `timeouts.connect`")?
    }
}

/// A connection's own failure reaches whoever is using it.
async fn handshake(socket: impl Stream + 'static, is_http2: bool, need: Need) -> Result<Link, BoxError> {
    if need == Need::HeadOnly && !is_http2 {
        return Ok(Link::Direct(Box::new(Direct::new(socket))));
    }
    let socket = TokioIo::new(socket);
    if is_http2 {
        let (sender, mut connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .max_header_list_size(MAX_BUFFER as u32)
            // One connection carries everything, so one that has died without a word must be found out. gRPC servers
            // hang up on a client that pings more often than this.
            .keep_alive_interval(Duration::from_secs(301))
            .initial_stream_window_size(512 << 10)
            .initial_connection_window_size(256 << 20)
            .handshake(socket)
            .await?;
        let streams =
            Arc::new(Streams { open: Load::default(), allowed: connection.current_max_send_streams().into() });
        let noted = streams.clone();
        tokio::spawn(poll_fn(move |cx| {
            noted.allowed.store(connection.current_max_send_streams(), Ordering::Relaxed);
            Pin::new(&mut connection).poll(cx)
        }));
        return Ok(Link::Hyper(Sender::Http2(sender, streams)));
    }
    let (sender, connection) = http1::Builder::new().max_buf_size(MAX_BUFFER).handshake(socket).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(Link::Hyper(Sender::Http1(sender)))
}
