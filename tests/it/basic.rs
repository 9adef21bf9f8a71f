//! The `basic` contract.

use futures_util::future::join_all;

use crate::harness::*;

const API: &str = "http://wiki.test:{http}/api/items";

#[tokio::test]
#[ignore = "needs curl"]
async fn curl_signs_in_at_a_node_with_no_identity_provider() {
    let configuration = "version = 1\ngateway.listen = ['http://127.0.0.1:{http}']\n[app.api]\nurl = 'http://localhost:{http}'\n\
        upstreams = ['{echo}']\ninject.headers.X-User = '{{ user.name }}'\n\
        resource = [{ path = '/*', contract = 'basic', allow_any_user = true }]";
    let files = Files::new("").await;
    files.write("portcullis.toml", files.fill(configuration));
    let site = files.start().await;
    site.add_user("zoë", &[]).await;

    // With --anyauth, curl first asks without credentials and then answers the challenge.
    let mut curl = tokio::process::Command::new("curl");
    curl.args([
        "-sSf",
        "--noproxy",
        "*",
        "--anyauth",
        "-u",
        &format!("Zoë:{PASSWORD}"),
        &site.fill("http://localhost:{http}/"),
    ]);
    let echo: serde_json::Value = serde_json::from_str(&run(&mut curl).await).unwrap();

    assert_eq!(
        (&echo["headers"]["x-user"], &echo["headers"]["authorization"]),
        (&"zoë".into(), &serde_json::Value::Null)
    );
}

#[tokio::test]
async fn missing_wrong_and_malformed_credentials_get_the_challenge() {
    let site = two_apps("").await;
    let replies = [
        site.browser().get(API).await,
        site.script().basic(API, "ada", "wrong password").await,
        site.script().basic(API, "ada", "").await,
        site.script().with("authorization", "Basic !!!").get(API).await,
        site.script().with("authorization", "Bearer abc").get(API).await,
    ];
    for reply in replies {
        assert_eq!(
            (reply.status.as_u16(), reply.header("www-authenticate").as_str()),
            (401, r#"Basic realm="wiki", charset="UTF-8""#)
        );
    }
    assert_eq!(site.echo.hits(), 0);
}

#[tokio::test]
async fn repeated_credentials_share_one_session_and_are_verified_every_five_minutes() {
    let site = two_apps("").await;
    let client = site.script();

    let replies = join_all((0..30).map(|_| client.basic(API, "bob", PASSWORD))).await;
    assert!(replies.iter().all(|reply| reply.status == 200 && !reply.headers.contains_key("set-cookie")));
    assert_eq!(site.metric("sign_ins_total").await, 1.0);

    site.clock.advance(5 * MINUTE);
    assert_eq!(client.basic(API, "bob", PASSWORD).await.status, 200);
    assert_eq!((site.metric("sign_ins_total").await, site.events("sign_in").await.len()), (2.0, 1));

    site.command(&["user", "passwd", "bob", "--generate-password"]).await;
    assert_eq!(client.basic(API, "bob", PASSWORD).await.status, 401);
}

#[tokio::test]
async fn basic_credentials_open_only_basic_resources_and_never_reach_the_upstream() {
    let site = two_apps("").await;
    assert_eq!(site.script().basic(API, "ada", PASSWORD).await.echoed("authorization"), None);
    assert_eq!(site.script().basic(&wiki("public/x"), "ada", PASSWORD).await.echoed("authorization"), None);
    assert_eq!(site.script().basic(WIKI, "ada", PASSWORD).await.outcome(), "401 sign_in_required");
    assert_eq!(site.signed_in("ada", WIKI).await.get(API).await.echoed("x-user").unwrap(), "ada");
}

#[tokio::test]
async fn a_live_session_does_not_let_a_throttled_guesser_test_passwords() {
    let site = two_apps("throttle.per_client = 2").await;
    let (owner, neighbour, stranger) = (site.script(), site.script(), site.script().at(2));
    assert_eq!(owner.basic(API, "bob", PASSWORD).await.status, 200);

    for guesser in [&stranger, &neighbour] {
        assert_eq!(owner.basic(API, "bob", PASSWORD).await.status, 200);
        join_all(["one", "two"].map(|guess| guesser.basic(API, "bob", guess))).await;
        assert_eq!(guesser.basic(API, "bob", PASSWORD).await.outcome(), "429 throttled");
    }
}
