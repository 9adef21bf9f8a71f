//! One fetch for concurrent misses, where that helps.

use futures_util::future::join_all;

use super::rig::*;

const PATIENT: &str = r#"cache = { max_wait = "10m" }"#;

async fn texts(pending: impl IntoIterator<Item = Pending>) -> Vec<String> {
    join_all(pending).await.into_iter().map(|reply| reply.unwrap().text).collect()
}

#[tokio::test]
async fn concurrent_misses_make_one_fetch_and_one_validation() {
    let rig = Rig::with(PATIENT, "").await;
    for (code, body, why) in [(200, "one", "uri-miss"), (304, "", "stale")] {
        let (leader, call) = rig.send(rig.get("/a")).await;
        // Each on a connection of its own, so that they are spread over the workers.
        let waiters: Vec<_> = (0..8).map(|_| spawn(request(&rig.site.script(), "GET", "/a", &[]))).collect();
        rig.until_waiting(8).await;
        call.answer(code, &[FRESH, ("etag", "\"1\"")], body);
        assert_eq!(leader.await.unwrap().text, "one");
        for reply in join_all(waiters).await.into_iter().map(Result::unwrap) {
            assert_eq!((&*reply.text, status(&reply)), ("one", format!("Portcullis; fwd={why}; collapsed")));
        }
        rig.advance(60);
    }
    assert_eq!(rig.upstream.hits(), 2);
}

#[tokio::test]
async fn what_proves_uncacheable_is_fetched_side_by_side() {
    let rig = Rig::with(PATIENT, "").await;
    let (leader, call) = rig.send(rig.get("/a")).await;
    let mut pending: Vec<_> = (0..3).map(|_| spawn(rig.get("/a"))).collect();
    rig.until_waiting(3).await;
    call.answer(200, &[("cache-control", "private")], "first");
    assert_eq!(leader.await.unwrap().text, "first");
    // None is answered until all have arrived, the latecomers too.
    pending.extend((0..2).map(|_| spawn(rig.get("/a"))));
    for call in join_all((0..5).map(|_| rig.next_call())).await {
        call.answer(200, &[("cache-control", "private")], "own");
    }
    assert_eq!(texts(pending).await, ["own"; 5]);
    rig.store("/a", &[FRESH], "now for all").await;
    assert_eq!(rig.cached(rig.get("/a")).await.text, "now for all");
}

#[tokio::test]
async fn waiters_for_another_variant_share_one_fetch_of_their_own() {
    let rig = Rig::with(PATIENT, "").await;
    let asking = |language| rig.get_with("/a", &[("accept-language", language)]);
    let (leader, call) = rig.send(asking("de")).await;
    let waiters = ["de", "fr", "fr", "fr"].map(|language| spawn(asking(language)));
    rig.until_waiting(4).await;
    call.answer(200, &[FRESH, ("vary", "accept-language")], "de");
    rig.next_call().await.answer(200, &[FRESH, ("vary", "accept-language")], "fr");
    assert_eq!(texts([leader].into_iter().chain(waiters)).await, ["de", "de", "fr", "fr", "fr"]);
    assert_eq!(rig.upstream.hits(), 2);
}

#[tokio::test]
async fn when_the_first_client_leaves_one_waiter_takes_over() {
    let rig = Rig::with(PATIENT, "").await;
    let (leader, _unanswered) = rig.send(rig.get("/a")).await;
    let waiters: Vec<_> = (0..3).map(|_| spawn(rig.get("/a"))).collect();
    rig.until_waiting(3).await;
    drop(leader);
    rig.next_call().await.answer(200, &[FRESH], "one");
    assert_eq!(texts(waiters).await, ["one"; 3]);
    assert_eq!(rig.upstream.hits(), 2);
}

#[tokio::test]
async fn an_error_is_not_handed_to_those_who_waited() {
    let rig = Rig::with(PATIENT, "").await;
    let (leader, call) = rig.send(rig.get("/a")).await;
    let waiter = spawn(rig.get("/a"));
    rig.until_waiting(1).await;
    call.answer(500, &[], "broken");
    rig.next_call().await.answer(200, &[FRESH], "one");
    assert_eq!(texts([leader, waiter]).await, ["broken", "one"]);
}

#[tokio::test]
async fn a_waiter_asks_for_itself_after_max_wait() {
    let rig = Rig::with(r#"cache = { max_wait = "20ms" }"#, "").await;
    let _unanswered = rig.send(rig.get("/a")).await;
    assert_eq!(rig.fetched(rig.get("/a"), 200, &[FRESH], "one").await.text, "one");
}
