//! `portcullis cache purge`, and what a write removes.

use serde_json::json;

use super::rig::*;
use crate::harness::Files;

const ALIASED: &str = "cache = true\naliases = ['localhost']";
const TAG: (&str, &str) = ("etag", "\"1\"");

async fn purge(rig: &Rig, what: &[&str]) -> u64 {
    rig.site.json(&[&["cache", "purge"], what].concat()).await["purged"].as_u64().unwrap()
}

#[tokio::test]
async fn a_url_is_purged_with_its_variants_and_aliases_and_nothing_else() {
    let rig = Rig::with(ALIASED, "").await;
    let variant = |language| rig.get_with("/a", &[("accept-language", language)]);
    for request in
        [variant("de"), variant("fr"), rig.get("https://localhost:{https}/a"), rig.get("/a?q"), rig.get("/ab")]
    {
        rig.fetched(request, 200, &[FRESH, TAG, ("vary", "accept-language")], "one").await;
    }
    let report = rig.site.json(&["cache", "purge", "https://WIKI.test:{https}/%61"]).await;
    assert_eq!(report, json!({ "purged": 3, "applications": ["wiki"] }));
    for request in [variant("de"), variant("fr"), rig.get("https://localhost:{https}/a")] {
        rig.assert_absent(request).await;
    }
    for path in ["/a?q", "/ab"] {
        assert_eq!(status(&rig.cached(rig.get(path)).await), HIT);
    }
    let events = rig.site.events("cache_purge").await;
    assert_eq!((events.len(), &events[0]["application"]), (1, &json!("wiki")));
    assert_eq!(events[0]["detail"], rig.site.fill("3 removed by URL https://WIKI.test:{https}/%61"));
    assert_eq!((rig.site.metric("cache_purged_total").await, rig.site.metric("cache_urls").await), (3.0, 2.0));
}

#[tokio::test]
async fn a_prefix_or_an_application_is_purged_and_other_applications_are_not() {
    let other = r#"[app.reports]
        url = "https://reports.example:{https}"
        upstreams = ["{echo}"]
        cache = true
        resource = [{ path = "/*", public = true }]"#;
    let rig = Rig::with("cache = true", other).await;
    let report = || rig.get_with("https://reports.example:{https}/docs/a", &[("reply-cache-control", "max-age=60")]);
    assert_eq!(status(&rig.cached(report()).await), STORED);
    for path in ["/docs/a", "/docs/b/c?q=1", "/document", "/find?q=ab", "/find?r=ab"] {
        rig.store(path, &[FRESH], "one").await;
    }
    assert_eq!(purge(&rig, &["--prefix", "https://wiki.test:{https}/docs/"]).await, 2);
    rig.assert_absent(rig.get("/docs/b/c?q=1")).await;
    assert_eq!(purge(&rig, &["--prefix", "https://wiki.test:{https}/find?q="]).await, 1);
    assert_eq!(rig.site.command(&["cache", "purge", "--app", "wiki"]).await, "Purged 2 responses of wiki.\n");
    rig.assert_absent(rig.get("/document")).await;
    assert_eq!(status(&rig.cached(report()).await), HIT);
}

#[tokio::test]
async fn a_fetch_under_way_does_not_bring_back_what_was_purged() {
    let rig = Rig::start().await;
    let url = "https://wiki.test:{https}/a";
    for what in [&[url][..], &["--prefix", url], &["--app", "wiki"]] {
        let (pending, call) = rig.send(rig.get("/a")).await;
        let feed = call.stream(&[FRESH]);
        feed.send("old").await;
        purge(&rig, what).await;
        rig.assert_absent(rig.get("/a")).await;
        drop(feed);
        assert_eq!(pending.await.unwrap().text, "old");
        rig.assert_absent(rig.get("/a")).await;
    }
    for (code, text) in [(304, "old"), (503, "")] {
        rig.store("/a", &[("cache-control", "max-age=60, stale-if-error=600"), TAG], "old").await;
        rig.advance(60);
        let (pending, call) = rig.send(rig.get("/a")).await;
        assert_eq!(purge(&rig, &[url]).await, 1);
        call.answer(code, &[], "");
        assert_eq!(pending.await.unwrap().text, text);
        rig.assert_absent(rig.get("/a")).await;
    }
}

#[tokio::test]
async fn a_purge_that_can_remove_nothing_says_why() {
    let rig = Rig::start().await;
    for (what, problem) in [
        (&["--app", "wikki"][..], "no application with a cache fits the name wikki"),
        (&["https://elsewhere.test/a"], "no application with a cache fits the URL"),
        (&["--prefix", "/docs"], "is not a whole URL"),
    ] {
        let said = rig.site.failure(&[&["cache", "purge"], what].concat()).await;
        assert!(said.contains(problem), "{said}");
    }
    for arguments in [&["cache", "purge"][..], &["cache", "purge", "--app", "wiki", "https://wiki.test/"]] {
        assert_eq!(rig.site.with_input(arguments, "").await.status.code(), Some(2));
    }
    let stopped = Files::new(&configuration("{echo}", "cache = true", "")).await;
    assert!(stopped.failure(&["cache", "purge", "--app", "wiki"]).await.contains("no node is running"));
}

#[tokio::test]
async fn a_write_that_succeeds_removes_what_it_names() {
    let rig = Rig::with(ALIASED, "").await;
    let removed = ["/d/a", "https://localhost:{https}/d/a", "/d/b?q=1", "/c", "/moved"];
    for path in removed.into_iter().chain(["/kept"]) {
        rig.store(path, &[FRESH, TAG], "one").await;
    }
    let write = |method, headers| request(&rig.stranger, method, "/d/a", headers);
    assert_eq!(
        status(&rig.fetched(write("POST", &[]), 403, &[("location", "/kept")], "").await),
        "Portcullis; fwd=method"
    );
    rig.fetched(write("OPTIONS", &[]), 200, &[FRESH], "").await;
    assert_eq!(rig.cached(rig.get("/d/a")).await.text, "one");

    let own = format!("{}/c", rig.upstream.url);
    rig.fetched(write("POST", &[]), 303, &[("location", "b?q=1"), ("content-location", &own)], "").await;
    let elsewhere = [("location", "https://elsewhere.test/kept")];
    rig.fetched(write("MOVE", &[("destination", "/moved")]), 201, &elsewhere, "").await;
    for path in removed {
        rig.assert_absent(rig.get(path)).await;
    }
    assert_eq!(rig.cached(rig.get("/kept")).await.text, "one");
}
