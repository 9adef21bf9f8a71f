//! Compressing responses.

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{HeaderMap, StatusCode};

use super::{SITE, feed, mounted, zlib};
use crate::harness::*;

const DECODERS: [(&str, &str); 2] = [("gzip", "gunzip"), ("br", "brotliDecompress")];

fn text() -> String {
    (0..20_000).map(|number| format!("line {number}\n")).collect()
}

/// Answers with `text`, and with the status and the headers that the request's `Reply-` headers name.
async fn obliging(request: HeaderMap) -> impl IntoResponse {
    let wanted = request.iter().filter_map(|(name, value)| Some((name.as_str().strip_prefix("reply-")?, value)));
    let headers: HeaderMap = wanted.map(|(name, value)| (name.parse().unwrap(), value.clone())).collect();
    let status = headers.get("status").map_or(StatusCode::OK, |code| StatusCode::from_bytes(code.as_bytes()).unwrap());
    (status, headers, text())
}

#[tokio::test]
#[ignore = "needs Node.js"]
async fn text_is_compressed_in_the_coding_that_the_client_accepts() {
    let (site, _upstream) = mounted(Router::new().fallback(obliging), "compress = true").await;

    for (coding, decoder) in DECODERS {
        let client = site.script().with("accept-encoding", coding).with("reply-etag", "\"1\"");
        let response = client.request("GET", &format!("{SITE}/")).send().await.unwrap();
        let headers = ["content-encoding", "vary", "etag"].map(|name| response.headers()[name].clone());
        let packed = response.bytes().await.unwrap();

        assert_eq!(headers, [coding, "Accept-Encoding", "W/\"1\""]);
        assert!(packed.len() < text().len() / 3 && zlib(decoder, &packed).await == text().as_bytes());
    }
    assert_eq!(site.metric("compressed_responses_total").await, 2.0);
}

#[tokio::test]
async fn what_must_not_or_need_not_be_compressed_is_left_alone() {
    let routes = Router::new().route("/short", get("short")).fallback(obliging);
    let (site, _upstream) = mounted(routes, "compress = { types = ['application/wasm', 'application/grpc'] }").await;
    let (client, url) = (site.script().with("accept-encoding", "gzip"), format!("{SITE}/"));

    for (name, value) in [
        ("accept-encoding", "gzip;q=0"),
        ("cache-control", "no-transform"),
        ("reply-cache-control", "max-age=5, No-Transform"),
        ("reply-content-encoding", "zstd"),
        ("reply-content-type", "image/png"),
        ("reply-content-type", "application/grpc"),
        ("reply-content-type", "application/grpc+json"),
        ("reply-status", "206"),
    ] {
        assert!(client.with(name, value).get(&url).await.text == text(), "{name}: {value}");
    }
    assert_eq!(client.get(&format!("{SITE}/short")).await.text, "short");
    assert_eq!(site.script().get(&url).await.header("vary"), "Accept-Encoding");
    assert_eq!(
        client.with("reply-content-type", "application/wasm").get(&url).await.header("content-encoding"),
        "gzip"
    );
}

#[tokio::test]
async fn head_and_not_modified_describe_the_compressed_response() {
    let (site, _upstream) = mounted(Router::new().fallback(obliging), "compress = true").await;
    let (client, url) = (site.script().with("accept-encoding", "gzip").with("reply-etag", "\"1\""), format!("{SITE}/"));

    let head = Reply::to(client.request("HEAD", &url)).await;
    let same = client.with("if-none-match", "W/\"1\"").with("reply-status", "304").get(&url).await;

    assert_eq!(["content-encoding", "content-length"].map(|name| head.header(name)), ["gzip", ""]);
    assert_eq!([same.outcome(), same.header("etag"), same.header("vary")], ["304", "W/\"1\"", "Accept-Encoding"]);
}

#[tokio::test]
async fn events_arrive_one_by_one_with_compression_and_rewriting_on() {
    let (routes, events) = feed("text/event-stream");
    let (site, _upstream) = mounted(routes, "compress = true\nrewrite = true").await;
    let client = site.script().with("accept-encoding", "gzip, br");
    let mut response = client.request("GET", &format!("{SITE}/feed")).send().await.unwrap();

    for event in ["data: 1\n\n", "data: <a href=\"/2\n\n", "data: 3\n\n"] {
        events.send(event).unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), event);
    }
}

#[tokio::test]
#[ignore = "needs Node.js"]
async fn a_compressed_stream_holds_nothing_back() {
    let (routes, lines) = feed("application/x-ndjson");
    let (site, _upstream) = mounted(routes, "compress = true").await;

    for (coding, decoder) in DECODERS {
        let client = site.script().with("accept-encoding", coding);
        let mut response = client.request("GET", &format!("{SITE}/feed")).send().await.unwrap();
        let (mut sent, mut received) = (String::new(), Vec::new());
        for line in ["{\"n\": 1}\n", "{\"n\": 2}\n"] {
            lines.send(line).unwrap();
            sent += line;
            while received.is_empty() || zlib(decoder, &received).await != sent.as_bytes() {
                received.extend(response.chunk().await.unwrap().unwrap());
            }
        }
        assert_eq!(response.headers()["content-encoding"], coding);
    }
}
