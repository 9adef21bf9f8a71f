//! Guessing passwords, and not locking anyone out.

use futures_util::future::join_all;

use crate::harness::*;

const LIMITS: &str = "throttle = { window = '10m', per_client = 3, per_account = 6, per_address = 8 }";

async fn guess(client: &Client, name: &str, times: usize) -> Vec<String> {
    let form = client.get(WIKI).await;
    let fields = [("username", name), ("password", "a wrong guess")];
    let mut outcomes: Vec<_> =
        join_all((0..times).map(|_| client.submit(&form, &fields))).await.iter().map(Reply::outcome).collect();
    outcomes.sort();
    outcomes
}

#[tokio::test]
async fn parallel_guesses_get_no_further_than_the_limit_whether_or_not_the_user_exists() {
    let site = two_apps(LIMITS).await;
    for name in ["ada", "nobody"] {
        let expected = [&["401 wrong_credentials"; 3][..], &["429 throttled"; 9]].concat();
        assert_eq!(guess(&site.browser(), name, 12).await, expected);
    }

    let right = site.browser().sign_in(WIKI, "ＡDA", PASSWORD).await;
    assert_eq!(right.outcome(), "429 throttled");
    assert!((500..=600).contains(&right.header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(site.browser().at(2).sign_in(WIKI, "ada", PASSWORD).await.status, 200);
    assert_eq!(site.events("sign_in_failure").await.len(), 3 + 3 + 1);

    site.clock.advance(10 * MINUTE);
    assert_eq!(site.browser().sign_in(WIKI, "ada", PASSWORD).await.status, 200);
}

#[tokio::test]
async fn guesses_from_many_addresses_stop_strangers_but_not_a_browser_that_has_signed_in_before() {
    let site = two_apps(LIMITS).await;
    let own = site.signed_in("ada", WIKI).await;
    own.submit(&own.get(&format!("{IDP}logout")).await, &[]).await;
    let bobs = site.signed_in("bob", WIKI).await;
    bobs.submit(&bobs.get(&format!("{IDP}logout")).await, &[]).await;
    for address in [1, 2] {
        guess(&site.browser().at(address), "ada", 3).await;
    }

    assert_eq!(site.browser().at(3).sign_in(WIKI, "ada", PASSWORD).await.status, 429);
    assert_eq!(bobs.at(3).sign_in(WIKI, "ada", PASSWORD).await.status, 429);
    assert_eq!(own.sign_in(WIKI, "ada", PASSWORD).await.status, 200);

    site.command(&["user", "unlock", "Ada"]).await;
    assert_eq!(site.browser().sign_in(WIKI, "ada", PASSWORD).await.status, 200);
}

#[tokio::test]
async fn one_address_cannot_try_a_password_on_every_account() {
    let site = two_apps(LIMITS).await;
    let sprayer = site.browser().at(2);
    for name in ["a", "b", "c", "d"] {
        assert_eq!(guess(&sprayer, name, 2).await, ["401 wrong_credentials"; 2]);
    }
    assert_eq!(sprayer.with("x-forwarded-for", "203.0.113.9").sign_in(WIKI, "bob", PASSWORD).await.status, 429);
    assert_eq!(site.browser().sign_in(WIKI, "bob", PASSWORD).await.status, 200);
}

#[tokio::test]
async fn right_passwords_at_once_are_not_taken_for_guesses() {
    let site = two_apps(LIMITS).await;
    let pages = join_all((0..12).map(async |_| site.browser().sign_in(WIKI, "ada", PASSWORD).await.outcome())).await;
    assert_eq!(pages, ["200"; 12]);
}

#[tokio::test]
async fn saved_up_device_cookies_share_one_allowance() {
    let site = two_apps("throttle = { per_client = 2, per_account = 3 }").await;
    let devices = join_all((0..3).map(|_| site.signed_in("ada", WIKI))).await;
    site.command(&["user", "passwd", "ada", "--generate-password"]).await;

    let outcomes = join_all(devices.iter().map(|device| guess(device, "ada", 2))).await.concat();

    assert_eq!(outcomes.iter().filter(|outcome| outcome.starts_with("401")).count(), 3);
}
