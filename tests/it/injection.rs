//! What the application is told, and what a client cannot tell it.

use base64::Engine;

use crate::harness::*;

const EVERY_PLACE: &str = r#"
    [app.wiki]
    url = "http://wiki.test:{http}"
    upstreams = ["{echo}"]
    resource = [{ path = "/*", allow_any_user = true }, { path = "/public/*", public = true }]
    [app.wiki.inject]
    headers = { X-User = "{{ user.name }}", X-Email = "{{ user.email }}", X-Escaped = "{{ user.name | urlencode }}" }
    query = { sso_user = "{{ user.name }}" }
    cookies = { sso = "{{ user.name }}" }
    basic = { username = "{{ user.name }}", password = "{{ login.password }}" }
"#;

fn forging(client: &Client) -> Client {
    let forged = ["x-user", "x_user", "x.user", "x-email", "authorization"];
    forged.into_iter().fold(client.with("connection", "x-escaped"), |client, name| client.with(name, "admin"))
}

#[tokio::test]
async fn the_identity_replaces_whatever_the_client_sent_in_each_place() {
    let mut site = Installation::start(EVERY_PLACE).await;
    site.add_user("zoë ng", &[]).await;
    site.command(&["user", "set", "zoë ng", "--email", ""]).await;
    let zoe = site.signed_in("Zoë Ng", WIKI).await;
    let cookies = format!("SSO=admin; theme=dark; a=1, sso=admin; {}", zoe.cookies(WIKI));

    let page = forging(&zoe).with("cookie", &cookies).get(&wiki("p?sso_user=admin&q=1&SSO.user[]=admin")).await;

    assert!(!page.text.contains("admin") && !page.text.contains("portcullis"), "{}", page.text);
    assert_eq!(page.json()["target"], "/p?sso_user=zo%C3%AB+ng&q=1");
    assert_eq!(page.echoed("cookie").unwrap(), "sso=zo%C3%AB%20ng; theme=dark");
    assert_eq!([page.echoed("x-user").unwrap(), page.echoed("x-escaped").unwrap()], ["zoë ng", "zo%C3%AB%20ng"]);
    assert_eq!(page.echoed("x-email"), None);
    let basic = base64::prelude::BASE64_STANDARD.encode(format!("zoë ng:{PASSWORD}"));
    assert_eq!(page.echoed("authorization").unwrap(), format!("Basic {basic}"));

    site.stop().await;
    for file in ["sessions", "portcullis.db"] {
        let stored = std::fs::read(site.path("data").join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&stored).contains(PASSWORD), "{file}");
    }
}

#[tokio::test]
async fn a_public_resource_gets_no_identity_real_or_forged() {
    let site = Installation::start(EVERY_PLACE).await;
    site.add_user("ada", &[]).await;
    for client in [site.script().with("cookie", "sso=admin"), site.signed_in("ada", WIKI).await] {
        let page = forging(&client).get(&wiki("public/x?sso_user=admin")).await;
        assert_eq!(page.json()["target"], "/public/x");
        assert!(!["admin", "ada", "cookie"].iter().any(|word| page.text.contains(word)), "{}", page.text);
    }
}

#[tokio::test]
async fn an_identity_cannot_be_slipped_in_as_a_trailer() {
    let site = Installation::start(EVERY_PLACE).await;
    let upstream = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    site.reconfigure(&EVERY_PLACE.replace("{echo}", &format!("http://{}", upstream.local_addr().unwrap()))).await;
    let request = "POST /public/x HTTP/1.1\r\nHost: wiki.test\r\nTrailer: X-User\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n\
        2\r\nhi\r\n0\r\nX-User: admin\r\n\r\n";
    let receive = async {
        let (mut socket, mut seen) = (upstream.accept().await.unwrap().0, Vec::new());
        while !String::from_utf8_lossy(&seen).split_once("hi\r\n0\r\n").is_some_and(|(_, end)| end.ends_with("\r\n")) {
            assert_ne!(tokio::io::AsyncReadExt::read_buf(&mut socket, &mut seen).await.unwrap(), 0);
        }
        String::from_utf8(seen).unwrap()
    };
    let (_, seen) = tokio::join!(raw(site.http, request), receive);
    assert!(!seen.contains("admin"), "{seen}");
}

#[tokio::test]
async fn three_hundred_groups_arrive_whole_or_filtered_and_the_cookie_stays_small() {
    let configuration = r#"
        [defaults.app]
        upstreams = ["{echo}"]
        inject.headers.X-Groups = "{{ user.groups | join(',') }}"
        resource = [{ path = "/*", allow_any_user = true }]
        [app]
        wiki.url = "http://wiki.test:{http}"
        reports = { url = "https://reports.example:{https}", inject.groups = ["TEAM-29?"] }
        huge = { url = "http://huge.test:{http}", inject.headers.X-Huge = "{% for n in range(30) %}{{ user.groups }}{% endfor %}" }
    "#;
    let site = Installation::start(configuration).await;
    let groups: Vec<String> = (0..300).map(|number| format!("team-{number:03}")).collect();
    site.add_user("ada", &groups.iter().map(String::as_str).collect::<Vec<_>>()).await;
    let ada = site.signed_in("ada", WIKI).await;

    assert_eq!(ada.get(WIKI).await.echoed("x-groups").unwrap(), groups.join(","));
    assert_eq!(ada.get(REPORTS).await.echoed("x-groups").unwrap(), groups[290..].join(","));
    assert_eq!(ada.get("http://huge.test:{http}/").await.outcome(), "500 identity_unsendable");
    assert!(ada.cookies(WIKI).len() < 256);
}

#[tokio::test]
async fn forwarding_headers_count_only_from_a_trusted_proxy() {
    let site = Installation::start(&format!("trusted_proxies = ['127.0.0.2']\n{}", public_app(""))).await;
    let claims = [
        ("x-forwarded-for", "198.51.100.1, 203.0.113.9"),
        ("x-forwarded-host", "evil.test"),
        ("x_forwarded_for", "evil"),
        ("x-original-url", "/evil"),
        ("x-real-ip", "203.0.113.9"),
        ("proxy", "evil"),
    ];
    let client = claims.into_iter().fold(site.script(), |client, (name, value)| client.with(name, value));

    let (direct, proxied) = (client.get(WIKI).await, client.at(2).get(WIKI).await);

    assert_eq!((direct.echoed("x-forwarded-for").unwrap().as_str(), direct.echoed("x-real-ip")), ("127.0.0.1", None));
    assert_eq!([proxied.echoed("x-forwarded-for").unwrap(), proxied.echoed("x-real-ip").unwrap()], ["203.0.113.9"; 2]);
    assert!(!direct.text.contains("evil") && !proxied.text.contains("evil"));
}

#[tokio::test]
async fn an_upstream_cannot_set_our_cookies_or_make_a_protected_response_shareable() {
    let site = two_apps("").await;
    let ada = site.signed_in("ada", WIKI).await;
    let generous = |client: &Client| {
        client
            .with("reply-cache-control", "Public, s-maxage=9, max-age=60")
            .with("reply-cdn-cache-control", "max-age=9")
    };

    let (page, asset) = (generous(&ada).get(WIKI).await, generous(&ada.fetch()).get(WIKI).await);
    assert_eq!(
        [page.header("cache-control"), asset.header("cache-control")],
        ["private, no-store", "private, max-age=60"]
    );
    assert_eq!(asset.header("cdn-cache-control"), "");
    assert_eq!(generous(&ada).get(&wiki("public/x")).await.header("cache-control"), "Public, s-maxage=9, max-age=60");

    let planting = ["__Host-portcullis-session-1=x", "own=1", "PORTCULLIS-browser-1=x"];
    let request = planting
        .iter()
        .fold(ada.request("GET", &wiki("public/x")), |request, cookie| request.header("reply-set-cookie", *cookie));
    assert_eq!(Reply::to(request).await.header("set-cookie"), "own=1");
}
