//! The cache as npm's `http-cache-tests` judges it.

use serde_json::{Value, json};

use crate::harness::{Installation, free_port, node_script};

#[tokio::test]
#[ignore = "needs Node.js and http-cache-tests"]
async fn http_cache_tests_passes_at_least_95_percent_of_its_required_tests() {
    let port = free_port();
    let site = Installation::start(&format!(
        r#"[app.suite]
        url = "http://127.0.0.1:{{http}}"
        upstreams = ["http://127.0.0.1:{port}"]
        cache = true
        resource = [{{ path = "/*", public = true }}]"#
    ))
    .await;
    let settings = json!({ "gateway": site.fill("http://127.0.0.1:{http}"), "port": port });
    let tests: Vec<Value> = serde_json::from_str(&node_script("cache-conformance/run.mjs", settings).await).unwrap();
    let of_kind = |kind: &'static str| tests.iter().filter(move |test| test["kind"] == kind);
    let failed = |kind| of_kind(kind).filter(|test| !test["failure"].is_null()).collect::<Vec<_>>();
    for kind in ["required", "optimal"] {
        println!("{kind}: {} of {} pass", of_kind(kind).count() - failed(kind).len(), of_kind(kind).count());
    }
    let (required, failed) = (of_kind("required").count(), failed("required"));
    assert!(required > 150 && failed.len() * 20 <= required, "of {required}, these fail: {failed:#?}");
    for test in failed {
        let id = format!("`{}`", test["id"].as_str().unwrap());
        assert!(include_str!("../../../docs/cache.md").contains(&id), "the manual does not explain {test}");
    }
}
