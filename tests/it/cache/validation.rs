//! Conditional requests both ways, ranges, `HEAD`, and stale responses.

use super::rig::*;
use crate::harness::{Reply, eventually};

const TAG: (&str, &str) = ("etag", "\"1\"");
const MODIFIED: &str = "Wed, 01 Jan 2020 00:00:00 GMT";

#[tokio::test]
async fn a_304_refreshes_the_stored_headers_and_keeps_the_body() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH, TAG, ("last-modified", MODIFIED), ("x-old", "1"), ("x-both", "1")], "one").await;
    rig.advance(60);
    let (pending, call) = rig.send(rig.get_with("/a", &[("if-none-match", "\"0\"")])).await;
    assert_eq!((call.header("if-none-match"), call.header("if-modified-since")), (Some("\"1\""), Some(MODIFIED)));
    call.answer(304, &[("cache-control", "max-age=600"), ("x-both", "2"), ("content-encoding", "br")], "");
    let validated = pending.await.unwrap();
    assert_eq!(status(&validated), "Portcullis; fwd=stale; fwd-status=304");
    rig.advance(300);
    for reply in [validated, rig.cached(rig.get("/a")).await] {
        assert_eq!((reply.status.as_u16(), &*reply.text), (200, "one"));
        assert_eq!(["x-old", "x-both", "content-encoding"].map(|name| reply.header(name)), ["1", "2", ""]);
    }
}

#[tokio::test]
async fn no_cache_is_validated_every_time() {
    let rig = Rig::start().await;
    rig.store("/a", &[("cache-control", "no-cache, max-age=60"), TAG], "one").await;
    for _ in 0..2 {
        assert_eq!(rig.fetched(rig.get("/a"), 304, &[], "").await.text, "one");
    }
}

#[tokio::test]
async fn a_clients_conditions_are_answered_from_the_store() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH, TAG, ("last-modified", MODIFIED)], "one").await;
    let cases: [(Headers<'_>, u16); 7] = [
        (&[("if-none-match", "\"0\", W/\"1\"")], 304),
        (&[("if-none-match", "*")], 304),
        (&[("if-modified-since", MODIFIED)], 304),
        (&[("if-none-match", "\"2\"")], 200),
        (&[("if-none-match", "\"2\""), ("if-modified-since", MODIFIED)], 200),
        (&[("if-modified-since", "Tue, 31 Dec 2019 00:00:00 GMT")], 200),
        (&[("if-modified-since", "yesterday")], 200),
    ];
    for (conditions, expected) in cases {
        let reply = rig.cached(rig.get_with("/a", conditions)).await;
        assert_eq!((reply.status.as_u16(), &*reply.header("etag")), (expected, "\"1\""), "{conditions:?}");
    }
}

#[tokio::test]
async fn a_client_that_has_the_new_version_already_gets_a_304() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH, TAG], "one").await;
    rig.advance(60);
    let asking = rig.get_with("/a", &[("if-none-match", "\"2\"")]);
    assert_eq!(rig.fetched(asking, 200, &[FRESH, ("etag", "\"2\"")], "two").await.status, 304);
    assert_eq!(rig.cached(rig.get("/a")).await.text, "two");
}

#[tokio::test]
async fn ranges_are_cut_from_the_stored_body() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH, TAG, ("last-modified", MODIFIED)], "0123456789").await;
    let (part, all) = ((206, "bytes 2-4/10", "234"), (200, "", "0123456789"));
    let cases: [(Headers<'_>, _); 10] = [
        (&[("range", "bytes=2-4")], part),
        (&[("range", "bytes=8-")], (206, "bytes 8-9/10", "89")),
        (&[("range", "bytes=-3")], (206, "bytes 7-9/10", "789")),
        (&[("range", "bytes=10-")], (416, "bytes */10", "")),
        (&[("range", "bytes=0-1,4-5")], all),
        (&[("range", "bytes=2-4"), ("if-range", "\"1\"")], part),
        (&[("range", "bytes=2-4"), ("if-range", MODIFIED)], part),
        (&[("range", "bytes=2-4"), ("if-range", "\"2\"")], all),
        (&[("range", "bytes=2-4"), ("if-range", "W/\"1\"")], all),
        (&[("range", "bytes=2-4"), ("if-range", "Thu, 02 Jan 2020 00:00:00 GMT")], all),
    ];
    for (headers, expected) in cases {
        let reply = rig.cached(rig.get_with("/a", headers)).await;
        assert_eq!((reply.status.as_u16(), &*reply.header("content-range"), &*reply.text), expected, "{headers:?}");
    }
}

#[tokio::test]
async fn a_part_or_a_304_is_passed_on_and_the_whole_is_fetched_behind_it() {
    let rig = Rig::start().await;
    let cases = [("/part", ("range", "bytes=0-1"), 206, "01"), ("/known", ("if-none-match", "\"1\""), 304, "")];
    for (path, header, code, body) in cases {
        let answer = [FRESH, TAG, ("content-range", "bytes 0-1/4")];
        let reply = rig.fetched(rig.get_with(path, &[header]), code, &answer, body).await;
        assert_eq!((reply.status.as_u16(), &*reply.text, &*status(&reply)), (code, body, NOT_STORED));
        let call = rig.next_call().await;
        assert_eq!(call.header(header.0), None);
        call.answer(200, &[FRESH, TAG], "0123");
        assert_eq!(rig.cached(rig.get(path)).await.text, "0123");
    }
}

#[tokio::test]
async fn head_is_answered_from_a_get_and_never_the_other_way() {
    let rig = Rig::start().await;
    let head = || request(&rig.stranger, "HEAD", "/a", &[]);
    assert_eq!(status(&rig.fetched(head(), 200, &[FRESH], "one").await), NOT_STORED);
    rig.store("/a", &[FRESH], "one").await;
    let reply = rig.cached(head()).await;
    assert_eq!((&*status(&reply), &*reply.header("content-length"), &*reply.text), (HIT, "3", ""));
}

#[tokio::test]
async fn a_stale_response_is_served_while_one_request_revalidates_it() {
    let rig = Rig::start().await;
    let lenient = ("cache-control", "max-age=60, stale-while-revalidate=600");
    rig.store("/a", &[lenient, TAG], "one").await;
    rig.advance(100);
    for _ in 0..3 {
        let reply = Reply::to(rig.get("/a")).await;
        assert!(reply.text == "one" && status(&reply).starts_with("Portcullis; hit; ttl=-"), "{reply:?}");
    }
    let call = rig.next_call().await;
    assert_eq!(call.header("if-none-match"), Some("\"1\""));
    call.answer(200, &[lenient], "two");
    eventually("the new response is stored", async || rig.cached(rig.get("/a")).await.text == "two").await;
    assert_eq!(rig.upstream.hits(), 2);
    rig.advance(660);
    rig.assert_absent(rig.get("/a")).await;
}

#[tokio::test]
async fn a_stale_response_stands_in_for_a_failure_only_where_that_is_allowed() {
    let rig = Rig::start().await;
    rig.store("/lenient", &[("cache-control", "max-age=60, stale-if-error=600")], "one").await;
    rig.store("/strict", &[("cache-control", "max-age=60, stale-if-error=600, must-revalidate")], "one").await;
    rig.store("/silent", &[FRESH], "one").await;
    rig.advance(100);
    let reply = rig.fetched(rig.get("/lenient"), 503, &[], "down").await;
    assert_eq!(
        (&*reply.text, &*status(&reply)),
        ("one", "Portcullis; fwd=stale; fwd-status=503; detail=stale-if-error")
    );
    for path in ["/strict", "/silent"] {
        assert_eq!(rig.fetched(rig.get(path), 503, &[], "down").await.status, 503);
    }
    rig.advance(600);
    assert_eq!(rig.fetched(rig.get("/lenient"), 503, &[], "down").await.status, 503);
}

#[tokio::test]
async fn the_operator_can_let_stale_responses_stand_in_for_a_dead_upstream() {
    let rig = Rig::with(r#"cache = { stale_if_error = "10m" }"#, "").await;
    rig.store("/a", &[FRESH], "one").await;
    rig.store("/gone", &[FRESH], "one").await;
    rig.advance(100);
    assert_eq!(rig.fetched(rig.get("/gone"), 404, &[], "").await.status, 404);
    let (stale, gone) = (rig.get("/a"), rig.get("/gone"));
    drop(rig.upstream);
    assert_eq!(Reply::to(stale).await.text, "one");
    assert_eq!(Reply::to(gone).await.status, 502);
}
