//! Links in HTML and CSS.

use axum::Router;
use axum::response::Html;
use axum::routing::get;

use super::{SITE, feed, mounted, trickle, zlib};

/// `@` stands where the public path belongs, and `HOST` for the application's origin.
const PAGE: &str = r#"<meta http-equiv="Refresh" content="5; url=@/next"><style>p > a { background: url( '@/a.png' ) }</style>
<a href="@/a?b=1&amp;c">a</a><a href="HOST@/b">b</a><form action="@/c"><button formaction="@/d"></button></form>
<img srcset="@/a,b.png 1x,@/c.png 2x" data-src="@/e" style="background:url(&quot;@/f&quot;)" data-other="/g">
<a href='relative'></a><a href=https://reports.example/x></a><a href="/wiki/public"></a>
<script>let a = '<a href="/in-a-script">'</script><!-- <a href="/in-a-comment"> --> <p>/in-text"#;

fn as_upstream(text: &str) -> String {
    text.replace('@', "").replace("HOST", "http://app.internal")
}

#[tokio::test]
async fn links_in_a_page_become_public_and_nothing_else_changes() {
    let page = async || ([("content-type", "text/html"), ("etag", "\"1\"")], trickle(as_upstream(PAGE)));
    let (site, _upstream) =
        mounted(Router::new().route("/", get(page)), "rewrite = { attributes = ['data-src'] }").await;

    let reply = site.script().get(&format!("{SITE}/")).await;

    assert_eq!(reply.text, site.fill(&PAGE.replace('@', "/wiki").replace("HOST", "http://wiki.test:{http}")));
    assert_eq!(reply.header("etag"), "W/\"1\"");
    assert_eq!(site.metric("rewritten_responses_total").await, 1.0);
}

#[tokio::test]
async fn only_html_and_css_are_rewritten_and_only_on_request() {
    const TEXT: &str = r#"<a href="/a"> url(/b)"#;
    let typed = |kind| get(([("content-type", kind)], TEXT));
    let routes = Router::new()
        .route("/html", typed("text/html"))
        .route("/css", typed("text/css"))
        .route("/json", typed("application/json"))
        .route("/fixed", get(([("cache-control", "no-transform")], Html(TEXT))));
    let (html, css) = (r#"<a href="/wiki/a"> url(/b)"#, r#"<a href="/a"> url(/wiki/b)"#);
    for (setting, expected) in [
        ("rewrite = true", [html, css, TEXT, TEXT]),
        ("rewrite = { css = false }", [html, TEXT, TEXT, TEXT]),
        ("", [TEXT; 4]),
    ] {
        let (site, _upstream) = mounted(routes.clone(), setting).await;
        for (path, expected) in ["html", "css", "json", "fixed"].into_iter().zip(expected) {
            assert_eq!(site.script().get(&format!("{SITE}/{path}")).await.text, expected, "{path} with {setting}");
        }
    }
}

#[tokio::test]
async fn bytes_in_any_charset_and_tags_of_any_size_survive() {
    let odd: Vec<u8> = (0x80..=0xff).collect();
    let huge = format!("<img src='data:{}'><a href='/late'>", "A".repeat(5 << 20));
    let page = |path: &str| {
        [b"<style>", &odd[..], b"</style><a href=\"", path.as_bytes(), &odd, b"\">", huge.as_bytes()].concat()
    };
    let routes = Router::new().route("/", get(([("content-type", "text/html; charset=shift_jis")], page("/"))));
    let (site, _upstream) = mounted(routes, "rewrite = true").await;

    let response = site.script().request("GET", &format!("{SITE}/")).send().await.unwrap();

    assert!(response.bytes().await.unwrap() == page("/wiki/"));
}

#[tokio::test]
async fn a_rewritten_sheet_loses_the_hash_that_it_no_longer_has() {
    let link = |href: &str, hash: &str| format!(r#"<link rel="stylesheet" href="{href}"{hash}>"#);
    let (hash, elsewhere) = (r#" integrity="sha256-x""#, "https://reports.example/a.css");
    let routes = Router::new().route("/", get(Html(link("/a.css", hash) + &link(elsewhere, hash))));
    let (site, _upstream) = mounted(routes, "rewrite = true").await;

    assert_eq!(site.script().get(&format!("{SITE}/")).await.text, link("/wiki/a.css", "") + &link(elsewhere, hash));
}

#[tokio::test]
#[ignore = "needs Node.js"]
async fn a_compressed_page_is_rewritten_and_one_that_grows_without_measure_is_cut_off() {
    let packed = |bytes| get(([("content-type", "text/css"), ("content-encoding", "gzip")], bytes));
    let routes = Router::new()
        .route("/small", packed(zlib("gzip", b"url(/a)").await))
        .route("/bomb", packed(zlib("gzip", &vec![b' '; 64 << 20]).await));
    let (site, _upstream) = mounted(routes, "rewrite = true").await;

    let small = site.script().get(&format!("{SITE}/small")).await;
    let bomb = site.script().request("GET", &format!("{SITE}/bomb")).send().await.unwrap();

    assert_eq!([small.header("content-encoding"), small.text], ["", "url(/wiki/a)"]);
    assert!(bomb.bytes().await.is_err());
}

#[tokio::test]
async fn a_page_is_passed_on_as_it_comes() {
    let (routes, parts) = feed("text/html");
    let (site, _upstream) = mounted(routes, "rewrite = true").await;
    let mut response = site.script().request("GET", &format!("{SITE}/feed")).send().await.unwrap();

    for _ in 0..3 {
        parts.send(r#"<a href="/a">more</a>"#).unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), r#"<a href="/wiki/a">more</a>"#);
    }
}
