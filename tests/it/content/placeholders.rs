//! A placeholder is good once, soon, and only where it was put.

use super::legacy::*;
use crate::harness::*;

const REFUSED: &str = "403 bad_placeholder";

#[tokio::test]
async fn a_placeholder_is_refused_the_second_time() {
    let legacy = Legacy::start(BY_LOGIN).await;
    let browser = legacy.ada().await;
    let form = Filled::fetch(&browser).await;

    let (first, second) = tokio::join!(form.send(&browser), form.send(&browser));

    assert_eq!([first, second].iter().filter(|reply| reply.outcome() == REFUSED).count(), 1);
    assert_eq!(legacy.posts().len(), 1);
    assert!(legacy.events("form_fill").await.iter().any(|event| event["code"] == "bad_placeholder"));
}

#[tokio::test]
async fn a_placeholder_is_refused_late() {
    let legacy = Legacy::start(BY_LOGIN).await;
    let browser = legacy.ada().await;
    let form = Filled::fetch(&browser).await;

    legacy.clock.advance(2 * MINUTE);

    assert_eq!(form.send(&browser).await.outcome(), REFUSED);
    assert!(legacy.posts().is_empty());
    assert_eq!(log_in(&browser).await.text, "Hello ada");
}

#[tokio::test]
async fn a_placeholder_is_refused_in_another_field() {
    let legacy = Legacy::start(BY_LOGIN).await;
    let browser = legacy.ada().await;

    for field in ["user", "comment", "pass[]"] {
        let form = Filled::fetch(&browser).await;
        let password = form.value("pass").to_owned();
        assert_eq!(form.with("pass", "x").with(field, &password).send(&browser).await.outcome(), REFUSED);
    }
    assert!(legacy.posts().is_empty());
}

#[tokio::test]
async fn a_placeholder_is_refused_at_another_action() {
    let legacy = Legacy::start(BY_LOGIN).await;
    let browser = legacy.ada().await;
    let form = Filled::fetch(&browser).await;

    for action in ["/comment?a=1&b=2", "/session", "/session?a=1&b=2&do=save", "/public/session?a=1&b=2"] {
        assert_eq!(Filled { action: at(action), ..form.clone() }.send(&browser).await.outcome(), REFUSED, "{action}");
    }
    assert!(legacy.posts().is_empty());
}

#[tokio::test]
async fn a_placeholder_is_refused_from_another_session_which_cannot_spend_it() {
    let legacy = Legacy::start(BY_LOGIN).await;
    legacy.add_user("bob", &["staff"]).await;
    let browser = legacy.ada().await;
    let form = Filled::fetch(&browser).await;

    for other in [legacy.ada().await, legacy.signed_in("bob", &at("/cookies")).await] {
        assert_eq!(form.send(&other).await.outcome(), REFUSED);
    }
    let public = Filled { action: at("/public/session"), ..form.clone() };
    assert_eq!(public.send(&legacy.browser()).await.outcome(), REFUSED);

    assert!(legacy.posts().is_empty());
    assert_eq!(form.send(&browser).await.text, "Hello ada");
}

#[tokio::test]
async fn one_session_gets_only_so_many_placeholders() {
    let legacy = Legacy::start(BY_LOGIN).await;
    let browser = legacy.ada().await;
    for _ in 0..100 {
        assert_eq!(browser.get(&at("/login")).await.outcome(), "200");
    }

    assert_eq!(browser.get(&at("/login")).await.outcome(), "429 throttled");
    assert_eq!(legacy.ada().await.get(&at("/login")).await.outcome(), "200");
}
