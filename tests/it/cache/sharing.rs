//! Who may be given a response that someone else fetched.

use super::rig::*;
use crate::harness::Client;

const INJECTING: &str = "cache = true\ninject.headers = { X-User = '{{ user.name }}' }";

fn page(client: &Client) -> reqwest::RequestBuilder {
    request(client, "GET", "/staff/a", &[])
}

/// Answers that a shared cache could take for its own, and that are for one user.
const PERSONAL: [Headers<'_>; 8] = [
    &[("surrogate-control", "public, max-age=60")],
    &[FRESH],
    &[("cache-control", "s-maxage=60, must-revalidate")],
    &[("etag", "\"1\""), ("last-modified", "Wed, 01 Jan 2020 00:00:00 GMT")],
    &[("cache-control", "max-age=60, note=\"a, public, b\"")],
    &[("cache-control", "public, max-age=60, PRIVATE")],
    &[PUBLIC, ("set-cookie", "id=ada")],
    &[PUBLIC, ("vary", "x-user")],
];

#[tokio::test]
async fn one_users_response_never_reaches_another() {
    let rig = Rig::with(INJECTING, "").await;
    let (ada, bob) = (rig.member("ada").await, rig.member("bob").await);
    for headers in PERSONAL {
        assert_eq!(rig.fetched(page(&ada), 200, headers, "ada's").await.text, "ada's");
        rig.assert_absent(page(&bob)).await;
    }
}

#[tokio::test]
async fn one_users_response_never_reaches_another_who_waited_for_it() {
    let rig = Rig::with(INJECTING, "").await;
    let (ada, bob) = (rig.member("ada").await, rig.member("bob").await);
    for (number, headers) in PERSONAL.into_iter().enumerate() {
        let page = |client| request(client, "GET", &format!("/staff/{number}"), &[]);
        let (adas, call) = rig.send(page(&ada)).await;
        let bobs = spawn(page(&bob));
        rig.until_waiting(1).await;
        call.answer(200, headers, "ada's");
        let call = rig.next_call().await;
        assert_eq!(call.header("x-user"), Some("bob"));
        call.answer(200, &[], "bob's");
        let (adas, bobs) = (adas.await.unwrap(), bobs.await.unwrap());
        assert_eq!((&*adas.text, &*bobs.text, &*bobs.header("set-cookie")), ("ada's", "bob's", ""), "{headers:?}");
    }
}

#[tokio::test]
async fn a_protected_response_marked_public_is_shared_and_leaves_as_private() {
    let rig = Rig::with(INJECTING, "").await;
    let (ada, bob) = (rig.member("ada").await, rig.member("bob").await);
    let (adas, call) = rig.send(page(&ada)).await;
    let bobs = spawn(page(&bob));
    rig.until_waiting(1).await;
    call.answer(200, &[("cache-control", "PuBlIc, max-age=60")], "logo");
    for reply in [adas.await.unwrap(), bobs.await.unwrap(), rig.cached(page(&bob)).await] {
        assert_eq!((&*reply.text, &*reply.header("cache-control")), ("logo", "private, max-age=60"));
    }
}

#[tokio::test]
async fn a_hit_is_authorized_like_any_request() {
    let rig = Rig::start().await;
    let (ada, bob) = (rig.member("ada").await, rig.member("bob").await);
    rig.fetched(page(&ada), 200, &[PUBLIC], "plans").await;
    assert_eq!(rig.cached(page(&rig.stranger)).await.outcome(), "401 sign_in_required");
    rig.reconfigure("cache = true", "[role.staff]\nusers = ['ada']").await;
    assert_eq!(rig.cached(page(&bob)).await.outcome(), "403 access_denied");
    assert_eq!(rig.cached(page(&ada)).await.text, "plans");
}

#[tokio::test]
async fn a_304_that_makes_a_response_personal_ends_its_sharing() {
    let rig = Rig::start().await;
    let (ada, bob) = (rig.member("ada").await, rig.member("bob").await);
    for (news, cookie) in [(FRESH, ""), (("set-cookie", "id=ada"), "id=ada")] {
        rig.fetched(page(&ada), 200, &[PUBLIC, ("etag", "\"1\"")], "one").await;
        rig.advance(60);
        let reply = rig.fetched(page(&ada), 304, &[news], "").await;
        assert_eq!((&*reply.text, &*reply.header("set-cookie")), ("one", cookie));
        rig.assert_absent(page(&bob)).await;
    }
}

#[tokio::test]
async fn an_injected_query_is_part_of_the_key() {
    let rig = Rig::with("cache = true\ninject.query = { user = '{{ user.name }}' }", "").await;
    let (ada, bob) = (rig.member("ada").await, rig.member("bob").await);
    rig.fetched(page(&ada), 200, &[PUBLIC], "ada's").await;
    rig.fetched(page(&bob), 200, &[PUBLIC], "bob's").await;
    assert_eq!(rig.cached(page(&ada)).await.text, "ada's");
    assert_eq!(rig.cached(page(&bob)).await.text, "bob's");
}

#[tokio::test]
async fn the_applications_own_credentials_neither_read_nor_fill_the_cache() {
    let rig = Rig::start().await;
    let (ada, holder) = (rig.member("ada").await, rig.stranger.with("x-token", "1"));
    assert_eq!(status(&rig.fetched(page(&holder), 200, &[PUBLIC], "token's").await), "Portcullis; fwd=bypass");
    assert_eq!(status(&rig.fetched(page(&ada), 200, &[PUBLIC], "staff's").await), STORED);
    rig.assert_absent(page(&holder)).await;
}

#[tokio::test]
async fn a_clients_own_authorization_is_shared_only_if_the_origin_says_so() {
    let rig = Rig::start().await;
    let with_token = |path| rig.get_with(path, &[("authorization", "Bearer 1")]);
    assert_eq!(status(&rig.fetched(with_token("/a"), 200, &[FRESH], "holder's").await), NOT_STORED);
    rig.store("/a", &[FRESH], "anyone's").await;
    rig.assert_absent(with_token("/a")).await;
    for (path, said) in [("/b", "public, max-age=60"), ("/c", "s-maxage=60"), ("/d", "max-age=60, must-revalidate")] {
        rig.fetched(with_token(path), 200, &[("cache-control", said)], "for all").await;
        assert_eq!(rig.cached(rig.get(path)).await.text, "for all");
        assert_eq!(rig.cached(with_token(path)).await.text, "for all");
    }
}

#[tokio::test]
async fn only_the_client_that_reached_an_upstream_is_tied_to_it() {
    let rig = Rig::with("cache = true\nsticky = true", "").await;
    let newcomer = || request(&rig.site.script(), "GET", "/a", &[]);
    let first = rig.fetched(newcomer(), 200, &[FRESH, ("etag", "\"1\"")], "one").await;
    assert!(first.header("set-cookie").contains("upstream"), "{first:?}");
    assert_eq!(rig.cached(newcomer()).await.header("set-cookie"), "");
    rig.advance(60);
    assert_eq!(rig.fetched(newcomer(), 304, &[], "").await.header("set-cookie"), first.header("set-cookie"));
    assert_eq!(rig.cached(newcomer()).await.header("set-cookie"), "");
}
