//! The demo's applications. They know nothing of Portcullis but, at most, the headers that it sends them.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, StatusCode, Uri};
use minijinja::{Environment, Value, context};
use portcullis_config::Config;
use tokio::net::TcpListener;

use super::legacy;

const LEGACY: &str = "timesheets";
const NAMES: [&str; 3] = ["wiki", "reports", LEGACY];

#[derive(Clone)]
struct Sample {
    title: String,
    address: SocketAddr,
    portal: String,
    /// The title and the URL of the other sample.
    other: Option<(String, String)>,
    is_wiki: bool,
}

/// Serves each sample at the loopback upstreams that the configuration gives it.
pub async fn start(config: &Config, legacy_users: &legacy::Users) -> Result<()> {
    let samples = || config.apps.iter().filter(|(name, _)| NAMES.contains(&&**name.get_ref()));
    let title = |name: &str, app: &portcullis_config::App| app.title.clone().unwrap_or_else(|| name.to_owned());
    for (name, app) in samples() {
        let other = samples()
            .find(|(other, _)| *other != name)
            .map(|(name, app)| (title(name.get_ref(), app), app.url.to_string()));
        for url in app.upstreams.iter().flat_map(|list| list.get_ref()).filter(|url| url.get_ref().host == "127.0.0.1")
        {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, url.get_ref().port));
            let listener = TcpListener::bind(address).await;
            let listener = listener
                .with_context(|| format!("the sample {name} cannot listen on {address}; is a demo running already?"))?;
            let portal = config.idp.as_ref().map(|idp| idp.url.to_string()).unwrap_or_default();
            let sample = Sample {
                title: title(name.get_ref(), app),
                address,
                portal: portal.clone(),
                other: other.clone(),
                is_wiki: &**name.get_ref() == "wiki",
            };
            let router = match &**name.get_ref() {
                LEGACY => legacy::router(legacy_users.clone(), address, portal),
                _ => Router::new().route("/api/me", get(me)).fallback(page).with_state(sample),
            };
            let router = router.route("/public/style.css", get(style));
            tokio::spawn(async move { axum::serve(listener, router).await });
        }
    }
    Ok(())
}

fn injected(headers: &HeaderMap) -> Vec<(&'static str, String)> {
    let value = |name| Some((name, String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned()));
    ["X-User", "X-Email", "X-Roles"].into_iter().filter_map(value).collect()
}

async fn me(headers: HeaderMap) -> Response {
    axum::Json(injected(&headers).into_iter().collect::<std::collections::BTreeMap<_, _>>()).into_response()
}

async fn page(State(sample): State<Sample>, uri: Uri, headers: HeaderMap) -> Response {
    let Sample { title, address, portal, other, is_wiki } = sample;
    let (headers, other) = (minijinja::value::Serde(injected(&headers)), minijinja::value::Serde(other));
    let values =
        context! { title, address => address.to_string(), portal, other, is_wiki, headers, path => uri.path() };
    render(include_str!("sample.html"), values)
}

async fn style() -> Response {
    ([(CONTENT_TYPE, "text/css"), (CACHE_CONTROL, "public, max-age=300")], include_str!("sample.css")).into_response()
}

pub fn render(template: &str, values: Value) -> Response {
    // The name's extension is what turns escaping on.
    match Environment::new().render_named_str("page.html", template, values) {
        Ok(html) => Html(html).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
