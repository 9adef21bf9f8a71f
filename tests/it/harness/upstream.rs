//! A server to put behind the gateway.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// Speaks HTTP/1.1 and HTTP/2 until it is dropped, which also cuts its connections.
pub struct Upstream {
    pub url: String,
    pub port: u16,
    hits: Arc<AtomicUsize>,
    _serving: AbortOnDropHandle<()>,
}

impl Upstream {
    pub async fn serve(router: Router) -> Self {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", super::free_port())).await.unwrap();
        let (port, hits) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
        let counted = hits.clone();
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (router, hits) = (router.clone(), counted.clone());
                let service = hyper::service::service_fn(move |request| {
                    hits.fetch_add(1, Ordering::SeqCst);
                    tower_service::Service::call(&mut router.clone(), request)
                });
                connections.spawn(async move {
                    Builder::new(TokioExecutor::new())
                        .serve_connection_with_upgrades(TokioIo::new(socket), service)
                        .await
                });
            }
        });
        Self { url: format!("http://127.0.0.1:{port}"), port, hits, _serving: AbortOnDropHandle::new(serving) }
    }

    /// Answers each request with its `method`, `target`, `authority`, `version`, `headers` and `body` as JSON. A request
    /// header `Reply-NAME` becomes the response header `NAME`.
    pub async fn echo() -> Self {
        Self::serve(Router::new().fallback(echo)).await
    }

    /// How many requests it has had.
    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::SeqCst)
    }
}

async fn echo(request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return http::StatusCode::BAD_REQUEST.into_response();
    };
    let mut headers: BTreeMap<&str, String> = BTreeMap::new();
    for (name, value) in &head.headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        headers.entry(name.as_str()).and_modify(|all| *all += &format!(" | {value}")).or_insert_with(|| value.into());
    }
    let mut response = Json(json!({
        "method": head.method.as_str(),
        "target": head.uri.path_and_query().map(ToString::to_string),
        "authority": head.uri.authority().map(ToString::to_string),
        "version": format!("{:?}", head.version),
        "headers": headers,
        "body": String::from_utf8_lossy(&body),
    }))
    .into_response();
    for (name, value) in &head.headers {
        if let Some(name) = name.as_str().strip_prefix("reply-") {
            response.headers_mut().append(http::HeaderName::try_from(name).unwrap(), value.clone());
        }
    }
    response
}
