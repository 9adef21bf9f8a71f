//! The main job in a real browser. The scripts are in `tests/browser`.

use axum::Router;
use axum::response::Html;
use http::HeaderMap;
use serde_json::json;

use crate::harness::*;

const APPS: &str = r#"
    pages.name = "Example Corp"
    [idp]
    url = "https://login.test:{https}"
    listen = ["https://127.0.0.1:{https}"]
    [defaults.app]
    upstreams = ["UPSTREAM"]
    inject.headers.X-User = "{{ user.name }}"
    [app.wiki]
    title = "Wiki"
    description = "Handbooks and meeting notes"
    url = "https://wiki.test:{https}"
    resource = [{ path = "/*", allow_roles = ["staff"] }, { path = "/admin/*", allow_roles = ["admins"] }]
    [app.reports]
    title = "Reports"
    url = "https://reports.example:{https}"
    resource = [{ path = "/*", allow_roles = ["staff"] }]
    [app.payroll]
    url = "https://payroll.test:{https}"
    resource = [{ path = "/*", allow_roles = ["admins"] }]
"#;

async fn greeter() -> Upstream {
    let page = async |headers: HeaderMap| {
        Html(format!("<title>App</title><h1>Hello {}</h1>", headers["x-user"].to_str().unwrap()))
    };
    Upstream::serve(Router::new().fallback(page)).await
}

fn urls(site: &Files) -> serde_json::Value {
    let url = |host| site.fill(&format!("https://{host}:{{https}}"));
    json!({ "idp": url("login.test"), "wiki": url("wiki.test"), "reports": url("reports.example"), "password": PASSWORD })
}

#[tokio::test]
#[ignore = "needs slapd and Chromium"]
async fn one_of_100000_directory_users_signs_in_once_crosses_domains_and_signs_out() {
    let (files, upstream) = (Files::new("").await, greeter().await);
    let people: String = (0..100_000).map(|number| Slapd::person(&format!("user{number}"), "")).collect();
    let slapd =
        Slapd::start(&files, &(people + &Slapd::group("staff", &["user77777"]) + &Slapd::group("admins", &["user1"])))
            .await;
    files.configure(&(APPS.replace("UPSTREAM", &upstream.url) + &slapd.table("corp", "")));
    let _node = files.serve().await;

    let mut settings = urls(&files);
    settings["slapd"] = slapd.process.as_ref().unwrap().id().into();
    node_script("browser/journey.mjs", settings).await;

    for (kind, count) in [("sign_in", 2), ("sign_in_failure", 2), ("logout", 1)] {
        assert_eq!(files.events(kind).await.len(), count, "{kind}");
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn every_page_is_accessible_fits_a_phone_and_obeys_its_own_policy() {
    let upstream = greeter().await;
    let site = Installation::start(&APPS.replace("UPSTREAM", &upstream.url)).await;
    tokio::join!(site.add_user("ada", &["staff"]), site.add_user("eve", &[]));
    assert_eq!(node_script("browser/pages.mjs", urls(&site)).await.lines().count(), 7 * 3);
}
