//! Bodies that are large, slow, endless or broken, and the limits on memory.

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::{RequestBuilder, Response};

use super::rig::*;
use crate::harness::{Files, Upstream, eventually};

/// Starts a request whose answer the test streams, and waits for the first piece to come through.
async fn open(rig: &Rig, request: RequestBuilder, headers: Headers<'_>) -> (Response, Feed) {
    let answering = async {
        let feed = rig.next_call().await.stream(headers);
        feed.send("start").await;
        feed
    };
    let (response, feed) = tokio::join!(request.send(), answering);
    let mut response = response.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "start");
    (response, feed)
}

/// Text in which a piece that is lost, doubled or out of place shows.
fn numbered(length: usize) -> String {
    (0..length / 64).map(|number| format!("{number:063}\n")).collect()
}

#[tokio::test]
async fn an_object_streams_to_all_while_it_fills_and_outlives_its_first_client() {
    let rig = Rig::start().await;
    let (first, feed) = open(&rig, rig.get("/a"), &[FRESH, ("content-length", "8")]).await;
    let mut second = rig.get("/a").send().await.unwrap();
    assert_eq!(second.chunk().await.unwrap().unwrap(), "start");
    drop(first);
    feed.send("end").await;
    assert_eq!(second.text().await.unwrap(), "end");
    assert_eq!(rig.cached(rig.get("/a")).await.text, "startend");
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_nobody() {
    let rig = Rig::start().await;
    let rest = numbered(12 << 20);
    let slow = request(&rig.site.script(), "GET", "/a", &[]);
    let (unread, feed) = open(&rig, slow, &[FRESH, ("content-length", &(rest.len() + 5).to_string())]).await;
    feed.send(rest.clone()).await;
    assert!(rig.cached(rig.get("/a")).await.text.strip_prefix("start") == Some(&rest));
    assert!(unread.text().await.unwrap() == rest);
    let hit = rig.cached(rig.get("/a")).await;
    assert!(status(&hit) == HIT && hit.text.strip_prefix("start") == Some(&rest));
}

#[tokio::test]
async fn a_body_of_unknown_length_streams_and_is_stored_with_its_length() {
    let rig = Rig::start().await;
    let (first, feed) = open(&rig, rig.get("/a"), &[FRESH]).await;
    let waiter = spawn(rig.get("/a"));
    rig.until_waiting(1).await;
    let rest = numbered(64_000);
    feed.send(rest.clone()).await;
    drop(feed);
    assert!(first.text().await.unwrap() == rest);
    for reply in [waiter.await.unwrap(), rig.cached(rig.get("/a")).await] {
        assert!(reply.header("content-length") == "64005" && reply.text == format!("start{rest}"));
    }
}

#[tokio::test]
async fn an_object_over_the_limit_passes_through_whole() {
    let rig = Rig::with(r#"cache = { max_object_size = "64KiB" }"#, "").await;
    let large = numbered(1 << 20);
    let reply = rig.fetched(rig.get("/known"), 200, &[FRESH], &large).await;
    assert!(status(&reply) == NOT_STORED && reply.text == large);

    let (first, feed) = open(&rig, rig.get("/unknown"), &[FRESH]).await;
    let waiter = spawn(rig.get("/unknown"));
    rig.until_waiting(1).await;
    feed.send(large.clone()).await;
    drop(feed);
    // The waiter is let go although the first client has not read on.
    rig.next_call().await.answer(200, &[], "own");
    assert_eq!(waiter.await.unwrap().text, "own");
    assert!(first.text().await.unwrap() == large);
    assert_eq!(rig.site.metric("cache_bytes").await, 0.0);
}

#[tokio::test]
async fn an_object_that_outgrows_the_limit_leaves_memory_flat() {
    const MEBIBYTES: usize = 256;
    let upstream = Upstream::serve(Router::new().fallback(async || {
        let pieces = stream::repeat(Bytes::from(vec![b'x'; 1 << 20])).take(MEBIBYTES);
        ([FRESH], Body::from_stream(pieces.map(Ok::<_, std::io::Error>)))
    }))
    .await;
    let plain = configuration(&upstream.url, r#"cache = { max_object_size = "1MiB" }"#, "");
    let files = Files::new(&plain.replace(WIKI, "http://localhost:{http}")).await;
    let node = files.serve().await;
    let peak = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", node.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
    };
    let before = peak();
    let response = files.script().request("GET", "http://localhost:{http}/a").send().await.unwrap();
    let received = response.bytes_stream().fold(0, async |sum, piece| sum + piece.unwrap().len()).await;
    assert_eq!(received, MEBIBYTES << 20);
    assert!(peak() - before < received / 4, "it grew from {before} to {}", peak());
}

#[tokio::test]
async fn a_large_hit_is_cut_when_its_session_ends() {
    let rig = Rig::start().await;
    let (ada, large) = (rig.member("ada").await, numbered(24 << 20));
    let download = || request(&ada, "GET", "/staff/a", &[]);
    rig.fetched(download(), 200, &[PUBLIC], &large).await;
    let unread = download().send().await.unwrap();
    assert_eq!(unread.headers()["cache-status"], HIT);
    let browser = ada.with("accept", "text/html");
    browser.submit(&browser.get(&format!("{WIKI}/.portcullis/logout")).await, &[]).await;
    assert!(unread.bytes().await.is_err());
}

#[tokio::test]
async fn a_body_that_breaks_off_fails_for_its_client_and_is_not_stored() {
    let rig = Rig::start().await;
    let heads: [(&str, Headers<'_>); 2] = [("/known", &[FRESH, ("content-length", "8")]), ("/unknown", &[FRESH])];
    for (path, headers) in heads {
        let (response, feed) = open(&rig, rig.get(path), headers).await;
        feed.break_off().await;
        assert!(response.text().await.is_err());
        rig.assert_absent(rig.get(path)).await;
    }
}

#[tokio::test]
async fn events_and_grpc_are_neither_held_back_nor_shared() {
    let rig = Rig::with(r#"cache = { max_wait = "10m" }"#, "").await;
    for (path, kind) in [("/events", "Text/Event-Stream"), ("/grpc", "application/grpc")] {
        let headers = [PUBLIC, ("content-type", kind)];
        let _first = open(&rig, rig.get(path), &headers).await;
        let (second, _feed) = open(&rig, rig.get(path), &headers).await;
        assert_eq!(second.headers()["cache-status"], NOT_STORED);
    }
}

#[tokio::test]
async fn the_store_stays_within_cache_size() {
    let rig = Rig::with("cache = true", &gateway("1MiB")).await;
    let object = numbered(128 << 10);
    for number in 0..30 {
        assert!(rig.fetched(rig.get(&format!("/{number}")), 200, &[FRESH], &object).await.text == object);
    }
    assert!((f64::from(512 << 10)..=f64::from(1 << 20)).contains(&rig.site.metric("cache_bytes").await));
    assert_eq!(status(&rig.fetched(rig.get("/large"), 200, &[FRESH], &numbered(300 << 10)).await), NOT_STORED);
}

#[tokio::test]
async fn fills_that_find_no_room_pass_through_until_there_is_some() {
    let rig = Rig::with("cache = true", &gateway("1MiB")).await;
    let headers = [FRESH, ("content-length", "262144")];
    let mut fills = Vec::new();
    for number in 0..7 {
        let (response, feed) = open(&rig, rig.get(&format!("/{number}")), &headers).await;
        assert_eq!(response.headers()["cache-status"], if number < 6 { STORED } else { NOT_STORED });
        fills.push((response, feed));
    }
    drop(fills);
    let is_stored = async || status(&rig.fetched(rig.get("/small"), 200, &[FRESH], "one").await) == STORED;
    eventually("the room is given back", is_stored).await;
}
