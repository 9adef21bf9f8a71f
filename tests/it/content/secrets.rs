//! Secrets that the user is asked for, and `/account`.

use super::legacy::*;
use crate::harness::*;

const ACCOUNT: &str = "http://login.test:{http}/account";

/// Ada's browser, after she has stored this password.
async fn having_stored(legacy: &Legacy, password: &str) -> Client {
    let browser = legacy.ada().await;
    enter(&browser, &browser.get(&at("/login")).await, "lovelace", password).await;
    browser
}

fn asks(page: &Reply) -> bool {
    page.text.contains(r#"name="wiki.pass""#)
}

#[tokio::test]
async fn a_user_is_asked_once_and_the_answer_is_kept_sealed_for_them_alone() {
    let mut legacy = Legacy::start(BY_SECRETS).await;
    legacy.add_user("bob", &["staff"]).await;
    let browser = legacy.ada().await;

    let filled = enter(&browser, &browser.get(&at("/")).await, "lovelace", PASSWORD).await;
    assert_eq!(Filled::of(&filled).send(&browser).await.text, "Hello lovelace");

    legacy.site.restart().await;
    assert_eq!(log_in(&legacy.ada().await).await.text, "Hello lovelace");
    assert!(asks(&legacy.browser().sign_in(&at("/"), "bob", PASSWORD).await));
    assert_eq!(legacy.events("secret_changed").await[0]["detail"], "stored wiki.user, wiki.pass");

    legacy.site.stop().await;
    let files = std::fs::read_dir(legacy.path("data")).unwrap().map(|entry| std::fs::read(entry.unwrap().path()));
    let stored = String::from_utf8_lossy(&files.flatten().flatten().collect::<Vec<u8>>()).into_owned();
    assert!(stored.contains("wiki.pass") && !stored.contains("lovelace") && !stored.contains(PASSWORD));
}

#[tokio::test]
async fn a_wrong_secret_is_asked_for_again() {
    let legacy = Legacy::start(BY_SECRETS).await;
    let browser = having_stored(&legacy, "a mistake").await;

    let again = log_in(&browser).await;
    assert_eq!(again.outcome(), "403 form_fill_failed");
    assert!(asks(&again) && !again.text.contains("a mistake"));

    let filled = enter(&browser, &again, "lovelace", PASSWORD).await;
    assert_eq!(Filled::of(&filled).send(&browser).await.text, "Hello lovelace");
}

#[tokio::test]
async fn only_our_own_page_in_the_same_session_can_store_a_secret() {
    let legacy = Legacy::start(BY_SECRETS).await;
    let browser = legacy.ada().await;
    let page = browser.get(&at("/login")).await;

    for (sender, password, outcome) in [
        (browser.with("sec-fetch-site", "same-site"), "planted", "403 cross_origin"),
        (legacy.ada().await, "planted", "403 cross_origin"),
        (legacy.browser(), "planted", "401 sign_in_required"),
        (browser.clone(), &"x".repeat(1_025), "400 bad_secret"),
    ] {
        assert_eq!(enter(&sender, &page, "eve", password).await.outcome(), outcome);
    }
    assert!(legacy.events("secret_changed").await.is_empty());
}

#[tokio::test]
async fn the_account_page_replaces_and_removes_secrets_but_never_shows_them() {
    let legacy = Legacy::start(BY_SECRETS).await;
    let browser = having_stored(&legacy, "a mistake").await;
    assert_eq!(log_in(&browser).await.outcome(), "403 form_fill_failed");

    let page = browser.get(ACCOUNT).await;
    assert!(page.text.contains("Saved on 2") && !page.text.contains("a mistake") && !page.text.contains("lovelace"));

    let saved = browser.submit(&page, &[("group", "wiki"), ("wiki.user", ""), ("wiki.pass", PASSWORD)]).await;
    assert_eq!(log_in(&browser).await.text, "Hello lovelace");

    let removed = browser.submit(&saved, &[("group", "wiki"), ("remove", "1")]).await;
    assert!(removed.text.contains("Not saved yet"));
    assert!(asks(&browser.get(&at("/login")).await));
    assert_eq!(legacy.events("secret_changed").await[2]["detail"], "removed wiki");
}

#[tokio::test]
async fn the_account_page_is_for_its_owner_and_their_own_applications() {
    let legacy = Legacy::start(BY_SECRETS).await;
    legacy.add_user("eve", &[]).await;
    let (ada, eve) = (legacy.browser(), legacy.browser());
    let fields = [("group", "wiki"), ("wiki.pass", "planted")];

    let page = ada.sign_in(ACCOUNT, "ada", PASSWORD).await;
    assert!(asks(&page), "{page:?}");
    assert_eq!(ada.with("sec-fetch-site", "cross-site").submit(&page, &fields).await.outcome(), "403 cross_origin");

    assert!(!asks(&eve.sign_in(ACCOUNT, "eve", PASSWORD).await));
    let own_token = Reply { url: page.url, ..eve.get("http://login.test:{http}/logout").await };
    assert_eq!(eve.submit(&own_token, &fields).await.outcome(), "403 access_denied");
    assert!(legacy.events("secret_changed").await.is_empty());
}

#[tokio::test]
async fn a_removed_user_takes_their_secrets_with_them() {
    let legacy = Legacy::start(BY_SECRETS).await;
    having_stored(&legacy, PASSWORD).await;
    let id = legacy.events("secret_changed").await[0]["user_id"].as_str().unwrap().to_owned();
    let database = portcullis_db::Database::open(&legacy.path("data/portcullis.db")).await.unwrap();
    assert_eq!(database.secrets_of(&id).await.unwrap().len(), 2);

    legacy.command(&["user", "remove", "ada"]).await;

    assert_eq!(database.secrets_of(&id).await.unwrap().len(), 0);
}
