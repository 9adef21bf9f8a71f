//! A login that the application refuses.

use axum::Router;
use axum::response::{Html, Redirect};
use axum::routing::{get, post};

use super::legacy::*;
use crate::harness::*;

const FAILED: &str = "403 form_fill_failed";
const WRONG: &str = r#"fields = { user = "{{ user.name }}", pass = "not the right one" }"#;

#[tokio::test]
async fn a_form_that_comes_back_is_not_sent_again_until_the_user_asks() {
    let legacy = Legacy::start(WRONG).await;
    let browser = legacy.ada().await;

    let told = log_in(&browser).await;
    legacy.clock.advance(10 * MINUTE);

    assert_eq!(told.outcome(), FAILED);
    assert!(told.text.contains("wiki did not let you in"), "{told:?}");
    assert_eq!(browser.get(&at("/login")).await.outcome(), FAILED);
    assert_eq!(legacy.events("form_fill").await[1]["detail"], "/login: the form came straight back");

    let again = Filled::of(&told).send(&browser).await;
    assert!(Filled::of(&again).value("pass").starts_with("portcullis-"));
    assert_eq!(legacy.posts().len(), 1);
}

#[tokio::test]
async fn a_failure_is_seen_in_the_answer_itself_and_after_redirects() {
    let text = || Html("<p>That&#39;s wrong");
    for routes in [
        Router::new().route("/session", post(Html(PAGE))),
        Router::new().route("/session", post(text())),
        Router::new()
            .route("/session", post(Redirect::to("/first")))
            .route("/first", get(Redirect::to("second?why")))
            .route("/second", get(text())),
    ] {
        let legacy = Legacy::with(&format!("{BY_LOGIN}\nfailure_text = \"That's wrong\""), routes).await;
        assert_eq!(log_in(&legacy.ada().await).await.outcome(), FAILED);
        assert_eq!(legacy.metric(r#"form_fills_total{application="wiki",result="failed"}"#).await, 1.0);
    }
}

#[tokio::test]
async fn a_loop_that_shows_no_failure_is_stopped_too() {
    let moving_on = Html("<meta http-equiv=refresh content='0; url=/login'>");
    let legacy = Legacy::with(BY_LOGIN, Router::new().route("/session", post(moving_on))).await;
    let browser = legacy.ada().await;
    for _ in 0..5 {
        assert_eq!(log_in(&browser).await.outcome(), "200");
    }

    assert_eq!(browser.get(&at("/login")).await.outcome(), FAILED);
}

#[tokio::test]
async fn other_tabs_and_later_logins_are_no_failures() {
    let legacy = Legacy::start(BY_LOGIN).await;
    let browser = legacy.ada().await;

    assert_eq!(log_in(&browser.stepwise()).await.outcome(), "303");
    let other_tab = Filled::fetch(&browser).await;

    assert_eq!(browser.get(&at("/")).await.text, "Hello ada");
    assert_eq!(other_tab.send(&browser).await.text, "Hello ada");
    for _ in 0..10 {
        assert_eq!(log_in(&browser).await.text, "Hello ada");
    }
}

#[tokio::test]
async fn a_user_who_lacks_a_value_is_told_and_nothing_is_sent() {
    let legacy = Legacy::start(r#"fields = { user = "{{ user.email }}" }"#).await;
    assert!(legacy.with_input(&["user", "add", "bob", "--group", "staff"], PASSWORD).await.status.success());

    let page = legacy.browser().sign_in(&at("/login"), "bob", PASSWORD).await;

    assert_eq!(page.outcome(), "403 form_fill_incomplete");
}
