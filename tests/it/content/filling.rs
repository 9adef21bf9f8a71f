//! Finding a login form, and sending it on with the real values.

use axum::Router;
use axum::body::Bytes;
use axum::response::Html;
use axum::routing::{get, post};
use http::Uri;

use super::legacy::*;
use super::{trickle, zlib};
use crate::harness::*;

#[tokio::test]
async fn the_browser_gets_placeholders_and_the_application_the_real_values() {
    let legacy = Legacy::start(BY_LOGIN).await;
    let browser = legacy.browser().with("accept-encoding", "identity");

    let page = browser.sign_in(&at("/"), "ada", PASSWORD).await;
    let form = Filled::of(&page);

    assert!(!page.text.contains(PASSWORD) && page.text.contains("requestSubmit"), "{page:?}");
    assert!(page.text.contains("<form id=search action=/search><input name=user></form>"));
    assert!(page.header("cache-control").contains("no-store"));
    assert_ne!(form.value("pass"), Filled::fetch(&browser).await.value("pass"));
    assert_eq!(form.send(&browser).await.text, "Hello ada");
    assert_eq!(legacy.posts(), ["token=t0k3n&user=ada&pass=correct+horse+battery"]);
    assert_eq!(legacy.events("form_fill").await[0]["detail"], "submitted the form of /login");
    assert_eq!(legacy.metric(r#"form_fills_total{application="wiki",result="submitted"}"#).await, 1.0);
}

#[tokio::test]
async fn without_auto_submit_the_form_is_left_filled() {
    let legacy = Legacy::start(&format!("{BY_LOGIN}\nauto_submit = false")).await;
    let browser = legacy.ada().await;

    let page = browser.get(&at("/login")).await;

    assert!(!page.text.contains("<script"));
    assert_eq!(Filled::of(&page).send(&browser).await.text, "Hello ada");
}

#[tokio::test]
async fn a_filled_page_is_neither_cached_nor_compressed_whatever_the_application_says() {
    let headers = [("content-type", "text/html"), ("cache-control", "public, max-age=600"), ("etag", "\"1\"")];
    let legacy = Legacy::with(BY_LOGIN, Router::new().route("/login", get((headers, PAGE)))).await;
    let browser = legacy.ada().await.with("accept-encoding", "gzip").with("if-none-match", "\"1\"");

    for page in [browser.get(&at("/login")).await, browser.get(&at("/login")).await] {
        assert_eq!(page.header("cache-control"), "private, no-store");
        assert_eq!([page.header("etag"), page.header("content-encoding"), page.header("age")], ["", "", ""]);
        assert!(Filled::of(&page).value("pass").starts_with("portcullis-"));
    }
}

#[tokio::test]
#[ignore = "needs Node.js"]
async fn a_page_may_be_compressed_and_come_a_byte_at_a_time() {
    for (coding, function) in [("gzip", "gzip"), ("deflate", "deflate"), ("br", "brotliCompress")] {
        let packed = zlib(function, format!("{PAGE}<p>The end").as_bytes()).await;
        let page = async move || ([("content-type", "text/html"), ("content-encoding", coding)], trickle(packed));
        let legacy = Legacy::with(BY_LOGIN, Router::new().route("/login", get(page))).await;
        let browser = legacy.ada().await;

        let page = browser.get(&at("/login")).await;

        assert!(page.text.ends_with("</form><p>The end"), "{page:?}");
        assert_eq!(Filled::of(&page).send(&browser).await.text, "Hello ada", "{coding}");
    }
}

#[tokio::test]
async fn values_go_upstream_in_the_forms_charset() {
    let accepting = PAGE.replace("method=", "accept-charset=utf-8 method=");
    for (content_type, page, sent) in [
        ("text/html; charset=utf-8", PAGE.to_owned(), "%C3%A4%D0%B6"),
        ("text/html; charset=ISO-8859-1", PAGE.to_owned(), "%E4%26%231078%3B"),
        ("text/html", format!("<meta charset=koi8-r>{PAGE}"), "%26%23228%3B%D6"),
        ("text/html; charset=ISO-8859-1", format!("\u{feff}{PAGE}"), "%C3%A4%D0%B6"),
        ("text/html; charset=ISO-8859-1", accepting, "%C3%A4%D0%B6"),
    ] {
        let routes = Router::new().route("/login", get(([("content-type", content_type)], page)));
        let legacy = Legacy::with("fields = { pass = 'äж' }", routes).await;

        log_in(&legacy.ada().await).await;

        assert_eq!(legacy.posts(), [format!("token=t0k3n&user=guest&pass={sent}")], "{content_type}");
    }
}

#[tokio::test]
async fn a_multipart_form_is_completed_too() {
    let legacy = Legacy::start(BY_LOGIN).await;
    let browser = legacy.ada().await.stepwise();
    let form = Filled::fetch(&browser).await;
    let body = |name: &str, value: &str| {
        format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n--edge--\r\n")
    };
    let send = |name| {
        let request = browser.request("POST", &form.action).body(body(name, form.value("pass")));
        Reply::to(request.header("content-type", "multipart/form-data; boundary=edge"))
    };

    assert_eq!(send("pass\"; filename=\"a.txt").await.outcome(), "403 bad_placeholder");
    // To the application, each of these has the placeholder within a comment.
    for comment in ["\r\n\r\ntext", "\r\n", "\r\n\r\n"] {
        let hiding = format!("--edge\r\nContent-Disposition: form-data; name=\"comment\"{comment}");
        let request = browser.request("POST", &form.action).body(hiding + &body("pass", form.value("pass")));
        let reply = Reply::to(request.header("content-type", "multipart/form-data; boundary=edge")).await;
        assert_eq!(reply.outcome(), "403 bad_placeholder");
    }
    assert_eq!(
        Reply::to(browser.request("PUT", &form.action).form(&form.fields)).await.outcome(),
        "403 bad_placeholder"
    );
    assert_eq!(send("pass").await.outcome(), "303");
    assert_eq!(legacy.posts(), [body("pass", PASSWORD)]);
}

#[tokio::test]
async fn a_form_that_could_send_the_password_astray_is_not_filled() {
    let pages = [
        PAGE.replace("/session", "https://reports.example/session"),
        format!("<base href='https://reports.example/'>{PAGE}"),
        PAGE.replace("/session", "/comment"),
        PAGE.replace("POST", "get"),
        PAGE.replace("name=\"pass\"", "name=\"pass\" form=\"search\""),
        PAGE.replace("<input type=\"password\"", "</form><input type=\"password\""),
        "<p>An article, at the login page's path".to_owned(),
    ];
    let served = pages.clone();
    let page = async move |uri: Uri| Html(served[uri.query().unwrap().parse::<usize>().unwrap()].clone());
    let settings = format!("{BY_LOGIN}\naction = '/session'");
    let legacy = Legacy::with(&settings, Router::new().route("/login", get(page))).await;
    let browser = legacy.ada().await;

    for (index, page) in pages.iter().enumerate() {
        assert_eq!(&browser.get(&at(&format!("/login?{index}"))).await.text, page);
    }
}

#[tokio::test]
async fn only_a_protected_page_that_a_person_opens_is_filled() {
    let routes = Router::new().route("/index.php", get(Html(PAGE))).route("/public/login", get(Html(PAGE)));
    let table = |page| format!("[[app.wiki.form_fill]]\npage = '{page}'\nform = '#login'\n{BY_LOGIN}");
    let settings = [BY_LOGIN, &table("/index.php?do=login"), &table("/public/*")].join("\n");
    let legacy = Legacy::with(&settings, routes).await;
    let browser = legacy.ada().await;

    assert_ne!(browser.get(&at("/index.php?id=1&do=login")).await.text, PAGE);
    assert_eq!(browser.get(&at("/index.php?do=edit")).await.text, PAGE);
    assert_eq!(browser.get(&at("/public/login")).await.text, PAGE);
    assert_eq!(browser.with("sec-fetch-mode", "cors").get(&at("/login")).await.text, PAGE);
}

#[tokio::test]
async fn other_forms_and_long_pages_pass_unharmed() {
    let long = format!("<p>{}</p>{PAGE}", "long ".repeat(500_000));
    let size = async |body: Bytes| body.len().to_string();
    let routes = Router::new().route("/login", get(Html(long.clone()))).route("/upload", post(size));
    let legacy = Legacy::with(BY_LOGIN, routes).await;
    let browser = legacy.ada().await.with("content-type", "application/x-www-form-urlencoded");
    let chunks = futures_util::stream::iter((0..100).map(|_| Ok::<_, std::io::Error>("a=b&".repeat(1_000))));

    let comment = Reply::to(browser.request("POST", &at("/comment")).body("text=portcullis-is+nice&=&x")).await;
    let upload = Reply::to(browser.request("POST", &at("/upload")).body(reqwest::Body::wrap_stream(chunks))).await;

    assert_eq!(comment.text, r#"[("text", "portcullis-is nice"), ("", ""), ("x", "")]"#);
    assert_eq!(upload.text, "400000");
    assert!(browser.get(&at("/login")).await.text == long);
}

#[tokio::test]
async fn check_refuses_a_form_that_cannot_work() {
    let good = format!("page = '/login'\nform = 'form'\n{BY_LOGIN}\nfailure_text = 'Wrong'");
    for (upstream, from, to, problem) in [
        ("{echo}", "'/login'", "'login'", "not a path or a subtree"),
        ("{echo}", "'/login'", "'/*.php'", "not a path or a subtree"),
        ("{echo}", "'form'", "'form:has('", "selector cannot be used"),
        ("{echo}", "login.password", "login.pasword", "know no `login.pasword`"),
        ("{echo}", "login.password", "secrets.wiki", "know no `secrets.wiki`"),
        ("{echo}", BY_LOGIN, "fields = {}", "has no fields"),
        ("{echo}", "'Wrong'", "''", "every page holds this text"),
        ("{echo}", "'Wrong'", "'Wrong'\nscript_cookies = ['a; b']", "cannot be a cookie's name"),
        ("http://app.internal", "", "", "without TLS"),
    ] {
        let files = Files::new(&format!(
            "[app.wiki]\nurl = '{LEGACY}'\nupstreams = ['{upstream}']\n[[app.wiki.form_fill]]\n{}
            [[app.wiki.resource]]\npath = '/*'\nallow_roles = ['staff']",
            good.replace(from, to)
        ))
        .await;
        let printed = files.failure(&["check"]).await;
        assert!(printed.contains(problem), "{printed}");
    }
}
