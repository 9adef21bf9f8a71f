//! What is stored, for how long, and for which requests.

use super::rig::*;

const DATE: (&str, &str) = ("date", "Tue, 01 Jan 2030 12:00:00 GMT");

#[tokio::test]
async fn a_response_is_served_with_its_age_until_it_is_stale() {
    let rig = Rig::start().await;
    let first = rig.fetched(rig.get("/a"), 200, &[("cache-control", "max-age=900"), ("age", "300")], "one").await;
    assert_eq!(status(&first), STORED);
    rig.advance(300);
    let hit = rig.cached(rig.get("/a")).await;
    assert_eq!((&*status(&hit), &*hit.text, &*hit.header("content-length")), (HIT, "one", "3"));
    assert!(hit.header("age").parse::<u32>().unwrap() >= 600);
    rig.advance(300);
    let again = rig.fetched(rig.get("/a"), 200, &[FRESH], "two").await;
    assert_eq!(status(&again), "Portcullis; fwd=stale; stored");
    assert_eq!(rig.cached(rig.get("/a")).await.text, "two");
    for (result, count) in [("hit", 2.0), ("miss", 2.0), ("bypass", 0.0)] {
        let series = format!(r#"cache_requests_total{{application="wiki",result="{result}"}}"#);
        assert_eq!(rig.site.metric(&series).await, count, "{result}");
    }
}

#[tokio::test]
async fn without_the_switch_nothing_is_stored() {
    let rig = Rig::with("", "").await;
    assert_eq!(status(&rig.fetched(rig.get("/a"), 200, &[PUBLIC], "one").await), "");
    rig.assert_absent(rig.get("/a")).await;
}

#[tokio::test]
async fn each_source_of_a_lifetime_counts() {
    let rig = Rig::start().await;
    let sources: [Headers<'_>; 4] = [
        &[("cache-control", "max-age=5"), ("surrogate-control", "max-age=600+30, max-age=5;other")],
        &[("cache-control", "max-age=5, S-MAXAGE=600")],
        &[DATE, ("expires", "Tue, 01 Jan 2030 12:10:00 GMT")],
        &[DATE, ("last-modified", "Tue, 01 Jan 2030 10:20:00 GMT")],
    ];
    for headers in sources {
        rig.store("/a", headers, "one").await;
        rig.advance(500);
        assert_eq!(status(&rig.cached(rig.get("/a")).await), HIT, "{headers:?}");
        rig.advance(100);
        rig.assert_absent(rig.get("/a")).await;
    }
}

#[tokio::test]
async fn what_may_not_be_stored_is_not() {
    let rig = Rig::start().await;
    let answers: [(u16, Headers<'_>); 14] = [
        (200, &[FRESH, ("surrogate-control", "no-store")]),
        (200, &[("cache-control", "no-store"), ("surrogate-control", "max-age=60")]),
        (200, &[("cache-control", "private"), ("surrogate-control", "max-age=60")]),
        (200, &[]),
        (200, &[("cache-control", "max-age=60, No-Store")]),
        (200, &[("cache-control", "Private, max-age=60")]),
        (200, &[PUBLIC, ("cache-control", "private=\"x-user\"")]),
        (200, &[("cache-control", "max-age=60, note=\"unended, private")]),
        (200, &[PUBLIC, ("set-cookie", "id=1")]),
        (200, &[FRESH, ("vary", "accept, *")]),
        (200, &[FRESH, ("age", "soon")]),
        (200, &[("expires", "0")]),
        (403, &[DATE, ("last-modified", "Mon, 01 Jan 2029 12:00:00 GMT")]),
        (412, &[FRESH]),
    ];
    for (code, headers) in answers {
        assert_eq!(status(&rig.fetched(rig.get("/a"), code, headers, "one").await), NOT_STORED, "{headers:?}");
        rig.assert_absent(rig.get("/a")).await;
    }
}

#[tokio::test]
async fn the_operator_can_give_and_limit_lifetimes() {
    let rig = Rig::with(r#"cache = { default_lifetime = "5m", max_lifetime = "10m" }"#, "").await;
    rig.store("/silent", &[], "one").await;
    rig.store("/long", &[("cache-control", "max-age=86400")], "two").await;
    rig.advance(200);
    assert_eq!(rig.cached(rig.get("/silent")).await.text, "one");
    rig.advance(200);
    rig.assert_absent(rig.get("/silent")).await;
    assert_eq!(rig.cached(rig.get("/long")).await.text, "two");
    rig.advance(200);
    rig.assert_absent(rig.get("/long")).await;
}

#[tokio::test]
async fn the_operator_can_leave_a_surrogates_lifetime_to_a_cdn() {
    let rig = Rig::with("cache = { obey_surrogate_control = false }", "").await;
    rig.store("/a", &[FRESH, ("surrogate-control", "max-age=86400")], "one").await;
    rig.advance(60);
    rig.assert_absent(rig.get("/a")).await;
}

#[tokio::test]
async fn a_url_keeps_only_its_latest_variants() {
    let rig = Rig::start().await;
    let asking = |number: u32| rig.get_with("/a", &[("user-agent", &number.to_string())]);
    for number in 0..33 {
        rig.fetched(asking(number), 200, &[FRESH, ("vary", "user-agent")], &number.to_string()).await;
    }
    assert_eq!(rig.cached(asking(1)).await.text, "1");
    rig.assert_absent(asking(0)).await;
}

#[tokio::test]
async fn a_clients_directives_count_unless_the_operator_says_otherwise() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH], "one").await;
    let asking = |directive| rig.get_with("/a", &[("cache-control", directive)]);
    for request in
        [asking("no-cache"), asking("max-age=0"), asking("min-fresh=90"), rig.get_with("/a", &[("pragma", "no-cache")])]
    {
        assert_eq!(status(&rig.fetched(request, 200, &[FRESH], "two").await), "Portcullis; fwd=request; stored");
    }
    assert_eq!(status(&rig.fetched(asking("no-store"), 200, &[FRESH], "three").await), "Portcullis; fwd=bypass");
    assert_eq!(rig.cached(asking("only-if-cached")).await.text, "two");
    rig.advance(100);
    assert_eq!(rig.cached(asking("only-if-cached")).await.status, 504);
    assert!(status(&rig.cached(asking("max-stale=600")).await).starts_with("Portcullis; hit; ttl=-"));
    rig.fetched(asking("max-stale=10"), 200, &[FRESH], "four").await;

    rig.reconfigure("cache = { obey_clients = false }", "").await;
    assert_eq!(rig.cached(asking("no-cache")).await.text, "four");
}

#[tokio::test]
async fn the_key_is_the_host_the_normal_path_and_the_query() {
    let rig = Rig::with("cache = true\naliases = ['localhost']", "").await;
    rig.store("/a/b?q=1", &[FRESH], "one").await;
    assert_eq!(rig.cached(rig.get("/a//%62?q=1")).await.text, "one");
    for other in ["/a/b", "/a/b?q=2", "/a/B?q=1", "https://localhost:{https}/a/b?q=1"] {
        rig.assert_absent(rig.get(other)).await;
    }
}

#[tokio::test]
async fn each_variant_goes_only_to_the_requests_that_select_it() {
    let rig = Rig::start().await;
    let asking = |language, cookie| rig.get_with("/a", &[("accept-language", language), ("cookie", cookie)]);
    let varies = [FRESH, ("vary", "Accept-Language"), ("vary", "COOKIE")];
    rig.fetched(asking("de, en", "u=a"), 200, &varies, "de").await;
    let second = rig.fetched(asking("fr", "u=a"), 200, &varies, "fr").await;
    assert_eq!(status(&second), "Portcullis; fwd=vary-miss; stored");
    assert_eq!(rig.cached(asking("DE,en", "u=a")).await.text, "de");
    assert_eq!(rig.cached(asking("fr", "u=a")).await.text, "fr");
    rig.assert_absent(asking("fr", "u=A")).await;
    rig.assert_absent(rig.get("/a")).await;
}

#[tokio::test]
async fn a_request_whose_answer_the_key_cannot_tell_goes_past_the_cache() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH], "one").await;
    let with = |header| rig.get_with("/a", &[header]);
    for request in [rig.get("/a").body("q=1"), with(("x-http-method-override", "DELETE")), with(("if-match", "\"1\""))]
    {
        assert_eq!(status(&rig.fetched(request, 200, &[FRESH], "other").await), "Portcullis; fwd=bypass");
    }
    assert_eq!(rig.cached(rig.get("/a")).await.text, "one");
}

#[tokio::test]
async fn our_status_follows_that_of_a_cache_nearer_the_origin() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH, ("etag", "\"1\""), ("cache-status", "Inner; hit")], "one").await;
    assert_eq!(status(&rig.cached(rig.get("/a")).await), "Inner; hit, Portcullis; hit");
    rig.advance(60);
    let validated = rig.fetched(rig.get("/a"), 304, &[], "").await;
    assert_eq!(status(&validated), "Inner; hit, Portcullis; fwd=stale; fwd-status=304");
}
