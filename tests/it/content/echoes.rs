//! Responses that repeat a secret.

use axum::Router;
use axum::body::Bytes;
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use http::{HeaderMap, StatusCode};

use super::legacy::*;
use super::{feed, trickle, zlib};
use crate::harness::*;

const SHARED: &str = r#"fields = { user = "{{ user.name }}", pass = 'sé<r "e/t&' }"#;

#[tokio::test]
async fn the_answer_to_a_login_carries_the_secret_in_no_spelling_and_no_header() {
    let answer = async |posted: Bytes| {
        let spellings = br#" s&eacute;&lt;r &quot;e/t&amp; s\u00e9<r \"e\/t& "#;
        let headers = [("content-type", "text/html; charset=latin1".as_bytes()), ("x-debug", &posted)];
        let headers = headers.map(|(name, value)| (name, http::HeaderValue::from_bytes(value).unwrap()));
        (headers, trickle([&posted, &spellings[..], b"s\xe9<r \"e/t&"].concat()))
    };
    let legacy = Legacy::with(SHARED, Router::new().route("/session", post(answer))).await;

    let reply = log_in(&legacy.ada().await).await;

    assert_eq!(reply.text, "token=t0k3n&user=ada&pass=******** ******** ******** ********");
    assert_eq!(reply.header("x-debug"), "token=t0k3n&user=ada&pass=********");
    assert_eq!(legacy.metric("hidden_echoes_total").await, 5.0);
}

#[tokio::test]
#[ignore = "needs Node.js"]
async fn a_secret_is_found_in_a_compressed_response() {
    let packed = zlib("gzip", format!("Yours is {PASSWORD}.").as_bytes()).await;
    let headers = [("content-type", "application/json"), ("content-encoding", "gzip")];
    let legacy = Legacy::with(BY_LOGIN, Router::new().route("/profile", get((headers, packed)))).await;

    assert_eq!(legacy.ada().await.get(&at("/profile")).await.text, "Yours is ********.");
}

#[tokio::test]
async fn a_response_that_cannot_be_searched_is_refused() {
    let packed = ([("content-type", "text/html"), ("content-encoding", "zstd")], PASSWORD);
    let accepted = async |headers: HeaderMap| headers["accept-encoding"].to_str().unwrap().to_owned();
    let routes = Router::new().route("/profile", get(packed)).route("/accepted", get(accepted));
    let legacy = Legacy::with(BY_LOGIN, routes).await;
    let browser = legacy.ada().await;

    assert_eq!(browser.with("accept-encoding", "zstd, deflate").get(&at("/accepted")).await.text, "deflate");
    assert_eq!(browser.get(&at("/profile")).await.outcome(), "502 upstream_failed");
}

#[tokio::test]
async fn a_secret_cannot_be_fetched_in_ranges() {
    let profile = async |headers: HeaderMap| match headers.get("range") {
        Some(_) => (StatusCode::PARTIAL_CONTENT, [("content-range", "bytes 0-6/21")], &PASSWORD[..7]).into_response(),
        None => PASSWORD.into_response(),
    };
    let legacy = Legacy::with(BY_LOGIN, Router::new().route("/profile", get(profile).post(profile))).await;

    let browser = legacy.ada().await.with("range", "bytes=0-6");

    for method in ["GET", "POST"] {
        let reply = Reply::to(browser.request(method, &at("/profile"))).await;
        assert_eq!((reply.outcome(), reply.text), ("200".into(), "********".into()));
    }
}

#[tokio::test]
async fn a_secret_gets_out_neither_as_the_answer_to_a_handshake_nor_through_a_shared_cache() {
    let headers = [("x-debug", PASSWORD), ("cache-control", "public, max-age=600"), ("etag", "\"1\"")];
    let legacy = Legacy::with(BY_LOGIN, Router::new().route("/public/profile", get((headers, PASSWORD)))).await;
    let browser = legacy.ada().await.tuned(|builder| builder.http1_only());

    let request = browser.request("GET", &at("/public/profile")).header("upgrade", "websocket");
    let (handshake, page) = (Reply::to(request).await, browser.fetch().get(&at("/public/profile")).await);

    assert!(handshake.status == 200 && !format!("{handshake:?}").contains(PASSWORD), "{handshake:?}");
    assert_eq!([page.header("cache-control"), page.header("etag")], ["private, max-age=600", "W/\"1\""]);
}

#[tokio::test]
async fn later_pages_are_searched_unless_that_is_turned_off_and_downloads_never() {
    for (setting, later) in [("always", "********"), ("at_login", PASSWORD)] {
        let routes = Router::new()
            .route("/session", post(Redirect::to("/profile")))
            .route("/profile", get(PASSWORD))
            .route("/public/profile", get(PASSWORD))
            .route("/file", get(([("content-disposition", "attachment")], PASSWORD)));
        let legacy = Legacy::with(&format!("{BY_LOGIN}\nhide_echoes = '{setting}'"), routes).await;
        let browser = legacy.ada().await;

        assert_eq!(log_in(&browser).await.text, "********");
        assert_eq!(browser.get(&at("/profile")).await.text, later);
        assert_eq!(browser.get(&at("/public/profile")).await.text, later);
        assert_eq!(browser.get(&at("/file")).await.text, PASSWORD);
    }
}

#[tokio::test]
async fn events_are_searched_and_still_arrive_one_by_one() {
    let (routes, events) = feed("text/event-stream");
    let legacy = Legacy::with(BY_LOGIN, routes).await;
    let mut response = legacy.ada().await.request("GET", &at("/feed")).send().await.unwrap();

    for (sent, received) in
        [("data: correct\n\n", "data: correct\n\n"), ("data: correct horse battery\n\n", "data: ********\n\n")]
    {
        events.send(sent).unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), received);
    }
}
