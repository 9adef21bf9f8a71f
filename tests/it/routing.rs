//! From a host and a path to an application, and from an upstream's URLs back to public ones.

use crate::harness::*;

async fn raw_get(site: &Files, target: &str, host: &str) -> String {
    raw(site.http, format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")).await
}

#[tokio::test]
async fn no_spelling_of_a_protected_path_reaches_the_upstream_through_a_public_one() {
    let site = two_apps("").await;
    for (target, status) in [
        ("/public/../admin/x", 401),
        ("/public/%2e%2e/admin/x", 401),
        ("//admin/x", 401),
        ("/public/..;/admin/x", 400),
        ("/public/..%2fadmin/x", 400),
        ("/public/%252e%252e/admin/x", 400),
        ("/public\\..\\admin", 400),
        ("/PUBLIC/x", 400),
        ("http://reports.example/public/x", 400),
    ] {
        let answer = raw_get(&site, target, "wiki.test").await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{target}: {answer}");
    }
    assert_eq!(site.echo.hits(), 0);

    let answer = raw_get(&site, "/admin/..//public/./%78?a=/../", "WIKI.test.").await;
    assert!(
        answer.contains(r#""target":"/public/x?a=/../""#)
            && answer.contains(&site.fill(r#""host":"wiki.test:{http}""#)),
        "{answer}"
    );
}

#[tokio::test]
async fn what_no_rule_covers_is_denied() {
    let resources = r#"[
        { path = "/docs/*", http_methods = ["get"], public = true },
        { path = "/docs/*", http_methods = ["PUT"], allow_any_user = true },
    ]"#;
    let site =
        Installation::start(&format!("[app.wiki]\nurl = '{WIKI}'\nupstreams = ['{{echo}}']\nresource = {resources}"))
            .await;
    let client = site.script().with("x-http-method-override", "DELETE");
    let outcome = async |method, url: &str| Reply::to(client.request(method, url)).await.outcome();

    assert_eq!(client.get(&wiki("docs/a")).await.echoed("x-http-method-override"), None);
    assert_eq!(outcome("PUT", &wiki("docs/a")).await, "401 sign_in_required");
    assert_eq!(outcome("DELETE", &wiki("docs/a")).await, "403 method_denied");
    for method in ["TRACE", "put"] {
        assert_eq!(outcome(method, &wiki("docs/a")).await, "405 method_not_allowed");
    }
    assert_eq!(outcome("GET", &wiki("other")).await, "403 no_resource");
    assert_eq!(outcome("GET", "http://unknown.test:{http}/docs/a").await, "404 unknown_application");
    assert_eq!(outcome("GET", "http://wiki.test:{http}/metrics").await, "403 no_resource");
}

#[tokio::test]
async fn applications_and_resources_have_their_own_prefixes_hosts_and_upstreams() {
    let api = Upstream::echo().await;
    let files = Files::new("include = ['apps/*.toml']\n[defaults.app]\nupstreams = ['{echo}']").await;
    let shop = r#"
        [app.shop]
        url = "http://wiki.test:{http}/shop"
        aliases = ["www.test"]
        strip_prefix = true
        upstream_host = "shop.internal"
        resource = [{ path = "/*", allow_any_user = true }, { path = "/api/*", public = true, upstreams = ["API/v2"] }]
    "#;
    files.write("apps/shop.toml", files.fill(&shop.replace("API", &api.url)));
    files.write("apps/wiki.toml", files.fill(&public_app("")));
    let site = files.start().await;
    site.add_user("ada", &[]).await;
    let browser = site.browser();

    assert_eq!(browser.get(&wiki("shopping")).await.json()["target"], "/shopping");
    assert_eq!((&browser.get(&wiki("shop/api/x?y")).await.json()["target"], api.hits()), (&"/v2/api/x?y".into(), 1));

    let page = browser.sign_in("http://www.test:{http}/shop?a", "ada", PASSWORD).await;
    assert_eq!(
        (page.url.as_str(), &page.json()["target"]),
        (site.fill("http://www.test:{http}/shop/?a").as_str(), &"/?a".into())
    );
    let told = ["host", "x-forwarded-host", "x-forwarded-prefix"].map(|name| page.echoed(name).unwrap());
    assert_eq!(told, ["shop.internal", &site.fill("www.test:{http}"), "/shop"]);
}

#[tokio::test]
async fn an_upstreams_own_redirects_and_cookies_are_mapped_to_public_ones() {
    let site = Installation::start(&public_app("strip_prefix = true").replace(WIKI, &wiki("docs"))).await;
    let client = site.script().with("reply-location", &format!("{}/next?a=1", site.echo.url));

    let reply = client.with("reply-set-cookie", "id=1; Path=/in; Domain=127.0.0.1").get(&wiki("docs/x")).await;

    assert_eq!(
        [reply.header("location"), reply.header("set-cookie")],
        [&site.fill(&wiki("docs/next?a=1")), "id=1; Path=/docs/in"]
    );
}

#[tokio::test]
async fn plain_http_is_sent_to_https_unless_a_trusted_balancer_has_ended_tls() {
    let idp = "[idp]\nurl = 'https://login.test'\nlisten = ['http://127.0.0.1:{http}']";
    let site =
        Installation::start(&format!("trusted_proxies = ['127.0.0.2']\n{idp}\n{}", TWO_APPS.replace(":{https}", "")))
            .await;
    site.add_user("ada", &["admins"]).await;
    let claiming = site.browser().stepwise().with("x-forwarded-proto", "https").with("x-forwarded-for", "203.0.113.9");
    for host in ["reports.example", "login.test"] {
        let reply = claiming.get(&format!("http://{host}:{{http}}/a?b")).await;
        assert_eq!((reply.status.as_u16(), reply.header("location")), (308, format!("https://{host}/a?b")));
        assert_eq!(reply.header("strict-transport-security"), "");
    }

    // The balancer's part is played by hand: it takes each https URL to the plain listener, with its cookies.
    let (balancer, mut cookies) = (claiming.at(2), Vec::new());
    let mut reply = balancer.get("http://reports.example:{http}/a").await;
    while reply.status != 200 || reply.is_login_form() {
        cookies.extend(
            reply
                .headers
                .get_all("set-cookie")
                .iter()
                .map(|c| c.to_str().unwrap().split(';').next().unwrap().to_owned()),
        );
        let client = balancer.with("cookie", &cookies.join("; "));
        reply = match reply.header("location").strip_prefix("https://") {
            Some(next) => client.get(&format!("http://{}", next.replacen('/', ":{http}/", 1))).await,
            None => client.submit(&reply, &[("username", "ada"), ("password", PASSWORD)]).await,
        };
        assert!(reply.status.as_u16() < 400, "{reply:?}");
    }
    assert!(cookies.iter().all(|cookie| cookie.starts_with("__Host-")));
    assert_eq!(
        [reply.echoed("x-forwarded-proto").unwrap(), reply.header("strict-transport-security")],
        ["https", "max-age=15552000"]
    );
    assert_eq!(site.events("sign_in").await[0]["address"], "203.0.113.9");
}

#[tokio::test]
async fn a_listed_origin_gets_its_preflight_but_the_real_request_is_still_authorized() {
    for (mode, hits, methods) in [("gateway", 0, "PUT"), ("upstream", 1, "PATCH")] {
        let cors = format!("cors = {{ origins = ['https://spa.example'], preflight = '{mode}' }}");
        let site = Installation::start(&TWO_APPS.replace("[app.wiki]", &format!("[app.wiki]\n{cors}"))).await;
        let preflight = async |origin| {
            let client = site.script().with("origin", origin).with("access-control-request-method", "PUT");
            Reply::to(client.with("reply-access-control-allow-methods", "PATCH").request("OPTIONS", &wiki("admin/x")))
                .await
        };

        let (listed, other) = (preflight("https://spa.example").await, preflight("https://evil.example").await);
        let real = site.script().with("origin", "https://spa.example").get(&wiki("admin/x")).await;

        assert_eq!((listed.status.as_u16(), listed.text.as_str()), (204, ""));
        assert_eq!(listed.header("access-control-allow-methods"), methods);
        assert_eq!((other.status.as_u16(), other.header("access-control-allow-origin").as_str()), (401, ""));
        assert_eq!(
            (real.status.as_u16(), real.header("access-control-allow-origin").as_str()),
            (401, "https://spa.example")
        );
        assert_eq!(site.echo.hits(), hits);
    }
}
