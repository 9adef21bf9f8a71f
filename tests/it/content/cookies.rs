//! The application's own cookies end with their user's visit.

use axum::Router;
use axum::response::AppendHeaders;
use axum::routing::get;

use super::legacy::*;
use crate::harness::*;

async fn with_cookies() -> (Legacy, Client) {
    let set = |lines: &'static [&str]| get(async move || AppendHeaders(lines.iter().map(|&line| ("set-cookie", line))));
    let routes = Router::new()
        .route("/deep/set", set(&["implied=1", "wide=1; Domain=wiki.test; Path=/deep", "__Host-a=1; Path=/; Secure"]))
        .route("/public/set", set(&["visit=1; Path=/"]))
        .route("/unset", set(&["who=; Path=/; Expires=Thu, 01-Jan-1970 00:00:01 GMT"]));
    let legacy = Legacy::with(BY_LOGIN, routes).await;
    let browser = legacy.browser();
    browser.get(&at("/public/set")).await;
    browser.sign_in(&at("/deep/set"), "ada", PASSWORD).await;
    assert_eq!(log_in(&browser).await.text, "Hello ada");
    assert_eq!(browser.get(&at("/deep/cookies")).await.text.split("; ").count(), 5);
    (legacy, browser)
}

#[tokio::test]
async fn a_logout_clears_them_wherever_they_apply() {
    for logout in [at("/.portcullis/logout"), "http://login.test:{http}/logout".into()] {
        let (_legacy, browser) = with_cookies().await;

        browser.submit(&browser.get(&logout).await, &[]).await;

        let left = browser.cookies(&at("/deep/cookies"));
        assert!(left.split("; ").all(|cookie| cookie.starts_with("__Host-portcullis-browser")), "{left}");
    }
}

#[tokio::test]
async fn after_a_session_expires_they_serve_neither_a_stranger_nor_the_next_user() {
    let (legacy, browser) = with_cookies().await;
    legacy.add_user("bob", &["staff"]).await;
    legacy.clock.advance(24 * 60 * MINUTE);

    assert_eq!(browser.get(&at("/public/cookies")).await.text, "");
    assert_eq!(browser.sign_in(&at("/deep/cookies"), "bob", PASSWORD).await.text, "");
    assert!(!browser.cookies(&at("/")).contains("who=ada"));
    assert_eq!(log_in(&browser).await.text, "Hello bob");
}

#[tokio::test]
async fn the_same_user_keeps_them_over_a_new_sign_in() {
    let (legacy, browser) = with_cookies().await;
    assert!(browser.get(&at("/public/cookies")).await.text.contains("who=ada"));
    legacy.clock.advance(24 * 60 * MINUTE);

    assert_eq!(browser.sign_in(&at("/"), "ada", PASSWORD).await.text, "Hello ada");
}

#[tokio::test]
async fn a_tag_goes_when_its_cookie_does() {
    let (_legacy, browser) = with_cookies().await;
    let tags = || browser.cookies(&at("/")).matches("portcullis-tag-").count();
    assert_eq!(tags(), 5);

    browser.get(&at("/unset")).await;

    assert_eq!(tags(), 4);
}

#[tokio::test]
async fn a_listed_cookie_that_a_script_sets_does_not_serve_the_next_user_either() {
    let legacy = Legacy::start(&format!("{BY_LOGIN}\nscript_cookies = ['token']")).await;
    legacy.add_user("bob", &["staff"]).await;
    let (browser, url) = (legacy.ada().await, at("/cookies"));
    browser.jar.add_cookie_str("token=adas; Path=/", &legacy.fill(&url).parse().unwrap());
    assert_eq!(browser.get(&url).await.text, "token=adas");
    legacy.clock.advance(24 * 60 * MINUTE);

    assert_eq!(browser.sign_in(&url, "bob", PASSWORD).await.text, "");
    assert_eq!(browser.get(&url).await.text, "");
}
