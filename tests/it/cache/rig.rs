//! A gateway with a cache, before an upstream whose every answer the test gives by hand.

use std::io;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use http::request::Parts;
use reqwest::RequestBuilder;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::{Client, Installation, MINUTE, Reply, Upstream, eventually};

pub const WIKI: &str = "https://wiki.test:{https}";
pub const FRESH: (&str, &str) = ("cache-control", "max-age=60");
pub const PUBLIC: (&str, &str) = ("cache-control", "public, max-age=60");
pub const HIT: &str = "Portcullis; hit";
pub const STORED: &str = "Portcullis; fwd=uri-miss; stored";
pub const NOT_STORED: &str = "Portcullis; fwd=uri-miss";

pub type Headers<'a> = &'a [(&'a str, &'a str)];
pub type Pending = AbortOnDropHandle<Reply>;

pub struct Rig {
    pub site: Installation,
    pub upstream: Upstream,
    pub stranger: Client,
    calls: Mutex<mpsc::UnboundedReceiver<Call>>,
}

/// A request that has reached the upstream.
pub struct Call {
    pub head: Parts,
    answer: oneshot::Sender<Response>,
}

/// The body of an answer, which ends when this is dropped.
pub struct Feed(mpsc::Sender<io::Result<Bytes>>);

/// All is public but `/staff/`. `keys` are the application's, and `tables` follow it.
pub fn configuration(upstream: &str, keys: &str, tables: &str) -> String {
    format!(
        r#"[app.wiki]
        url = "{WIKI}"
        upstreams = ["{upstream}"]
        {keys}
        [[app.wiki.resource]]
        path = "/*"
        public = true
        [[app.wiki.resource]]
        path = "/staff/*"
        allow_roles = ["staff"]
        app_credentials = {{ headers = ["X-Token"] }}
        {tables}"#
    )
}

pub fn gateway(cache_size: &str) -> String {
    let listen = r#"["http://127.0.0.1:{http}", "https://127.0.0.1:{https}"]"#;
    format!("[gateway]\nlisten = {listen}\nworkers = 2\ncache_size = \"{cache_size}\"")
}

pub fn spawn(request: RequestBuilder) -> Pending {
    AbortOnDropHandle::new(tokio::spawn(Reply::to(request)))
}

/// `path` may be a whole URL.
pub fn request(client: &Client, method: &str, path: &str, headers: Headers<'_>) -> RequestBuilder {
    let url = if path.starts_with('/') { format!("{WIKI}{path}") } else { path.to_owned() };
    headers.iter().fold(client.request(method, &url), |request, (name, value)| request.header(*name, *value))
}

pub fn status(reply: &Reply) -> String {
    reply.header("cache-status")
}

impl Rig {
    pub async fn start() -> Self {
        Self::with("cache = true", "").await
    }

    pub async fn with(keys: &str, tables: &str) -> Self {
        let (caller, calls) = mpsc::unbounded_channel();
        let upstream = Upstream::serve(Router::new().fallback(async move |request: Request| {
            if request.uri().path() == "/staff/entrance" {
                return Response::default();
            }
            let (answer, answered) = oneshot::channel();
            _ = caller.send(Call { head: request.into_parts().0, answer });
            answered.await.unwrap_or_default()
        }))
        .await;
        let site = Installation::start(&configuration(&upstream.url, keys, tables)).await;
        Self { stranger: site.script(), site, upstream, calls: Mutex::new(calls) }
    }

    pub async fn reconfigure(&self, keys: &str, tables: &str) {
        self.site.reconfigure(&configuration(&self.upstream.url, keys, tables)).await;
    }

    /// A script in the browser of a new member of the staff.
    pub async fn member(&self, name: &str) -> Client {
        self.site.add_user(name, &["staff"]).await;
        self.site.signed_in(name, &format!("{WIKI}/staff/entrance")).await.fetch()
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.get_with(path, &[])
    }

    pub fn get_with(&self, path: &str, headers: Headers<'_>) -> RequestBuilder {
        request(&self.stranger, "GET", path, headers)
    }

    pub async fn next_call(&self) -> Call {
        let call = tokio::time::timeout(MINUTE, async { self.calls.lock().await.recv().await }).await;
        call.expect("a request reaches the upstream").unwrap()
    }

    /// Sends a request that must reach the upstream.
    pub async fn send(&self, request: RequestBuilder) -> (Pending, Call) {
        let mut pending = spawn(request);
        let call = tokio::select! {
            call = self.next_call() => call,
            reply = &mut pending => panic!("the upstream was not asked: {reply:?}"),
        };
        (pending, call)
    }

    /// Sends a request that must reach the upstream, and answers it.
    pub async fn fetched(&self, request: RequestBuilder, status: u16, headers: Headers<'_>, body: &str) -> Reply {
        let (pending, call) = self.send(request).await;
        call.answer(status, headers, body);
        pending.await.unwrap()
    }

    /// Sends a request that must not reach the upstream.
    pub async fn cached(&self, request: RequestBuilder) -> Reply {
        tokio::select! {
            reply = Reply::to(request) => reply,
            call = self.next_call() => panic!("the upstream was asked: {:?}", call.head),
        }
    }

    pub async fn store(&self, path: &str, headers: Headers<'_>, body: &str) {
        let reply = self.fetched(self.get(path), 200, headers, body).await;
        assert!(status(&reply).ends_with("; stored"), "{reply:?}");
    }

    /// Asserts that nothing stored answers the request, or even lends it a validator.
    pub async fn assert_absent(&self, request: RequestBuilder) {
        let (pending, call) = self.send(request).await;
        assert_eq!(call.header("if-none-match"), None);
        call.answer(200, &[("cache-control", "no-store")], "anew");
        assert_eq!(pending.await.unwrap().text, "anew");
    }

    pub async fn until_waiting(&self, count: u32) {
        eventually("the requests wait", async || self.site.metric("cache_waiting").await == f64::from(count)).await;
    }

    pub fn advance(&self, seconds: u64) {
        self.site.clock.advance(Duration::from_secs(seconds));
    }
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn answer(self, status: u16, headers: Headers<'_>, body: &str) {
        self.respond(status, headers, Body::from(body.to_owned()));
    }

    /// Sends the head of a 200 now, and its body as the test feeds it.
    pub fn stream(self, headers: Headers<'_>) -> Feed {
        let (feed, mut fed) = mpsc::channel(1);
        self.respond(200, headers, Body::from_stream(futures_util::stream::poll_fn(move |cx| fed.poll_recv(cx))));
        Feed(feed)
    }

    fn respond(self, status: u16, headers: Headers<'_>, body: Body) {
        let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
        _ = self.answer.send(head.status(status).body(body).unwrap());
    }
}

impl Feed {
    pub async fn send(&self, data: impl Into<Bytes>) {
        self.0.send(Ok(data.into())).await.unwrap();
    }

    pub async fn break_off(self) {
        self.0.send(Err(io::ErrorKind::BrokenPipe.into())).await.unwrap();
    }
}
