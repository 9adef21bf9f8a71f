//! What a reload keeps.

use super::rig::*;
use crate::harness::Reply;

#[tokio::test]
async fn a_change_that_cannot_make_entries_wrong_keeps_them() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH], "one").await;
    rig.reconfigure("title = 'Wiki'\naliases = ['localhost']\ncache = { max_wait = '1s' }", &gateway("1MiB")).await;
    assert_eq!(rig.cached(rig.get("/a")).await.text, "one");
    // The new size holds from the first miss on.
    assert_eq!(status(&rig.fetched(rig.get("/b"), 200, &[FRESH], &"x".repeat(300 << 10)).await), NOT_STORED);
    assert_eq!(rig.cached(rig.get("/a")).await.text, "one");
}

#[tokio::test]
async fn a_change_that_could_make_entries_wrong_hides_them() {
    let rig = Rig::start().await;
    let changes = ["upstream_host = 'other.internal'", "inject.headers = { X-Tenant = 'b' }", "strip_prefix = true"];
    for (number, change) in changes.into_iter().enumerate() {
        rig.reconfigure("cache = true", "").await;
        rig.store(&format!("/{number}"), &[FRESH], "one").await;
        rig.reconfigure(&format!("cache = true\n{change}"), "").await;
        rig.assert_absent(rig.get(&format!("/{number}"))).await;
    }
}

#[tokio::test]
async fn other_upstreams_are_asked_anew() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH], "one").await;
    rig.site.reconfigure(&configuration("{echo}", "cache = true", "")).await;
    assert_eq!(Reply::to(rig.get("/a")).await.json()["target"], "/a");
}

#[tokio::test]
async fn switching_the_cache_off_and_on_empties_it() {
    let rig = Rig::start().await;
    rig.store("/a", &[FRESH], "one").await;
    rig.reconfigure("cache = false", "").await;
    rig.reconfigure("cache = true", "").await;
    rig.assert_absent(rig.get("/a")).await;
}

#[tokio::test]
async fn public_and_protected_entries_stay_apart_when_a_resource_changes_sides() {
    let rig = Rig::start().await;
    let ada = rig.member("ada").await;
    rig.store("/a", &[PUBLIC], "for strangers").await;
    rig.fetched(request(&ada, "GET", "/staff/a", &[]), 200, &[PUBLIC], "for the staff").await;
    let swapped = r#"[[app.wiki.resource]]
        path = "/a"
        allow_roles = ["staff"]
        [[app.wiki.resource]]
        path = "/staff/a"
        public = true"#;
    rig.reconfigure("cache = true", swapped).await;
    rig.assert_absent(rig.get("/staff/a")).await;
    rig.assert_absent(request(&ada, "GET", "/a", &[])).await;
}
