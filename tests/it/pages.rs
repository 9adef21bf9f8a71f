//! An operator's own name, logo, templates and languages.

use crate::harness::*;

#[tokio::test]
async fn a_users_text_stays_text_under_a_strict_policy() {
    let site = two_apps("").await;
    let page = site.browser().sign_in(WIKI, r#""><script>alert(1)</script>"#, "x").await;

    assert!(!page.text.contains("<script>alert") && page.text.contains("&lt;script&gt;alert"));
    let policy = page.header("content-security-policy");
    assert!(
        policy.starts_with("default-src 'none'")
            && policy.contains("frame-ancestors 'none'")
            && !policy.contains("unsafe")
    );
}

#[tokio::test]
async fn the_operator_sets_a_name_and_logo_replaces_a_template_and_adds_a_language() {
    let files = Files::new(&format!(
        "pages = {{ name = 'R&D', logo = 'logo.PNG', templates = 'look', languages = 'text' }}\n{TWO_APPS}"
    ))
    .await;
    files.write("logo.PNG", "picture");
    files.write("look/custom.css", ":root {\r\n--accent: teal }");
    files.write(
        "look/signed-out.html",
        "\u{feff}{% extends 'layout.html' %}{% block content %}{{ t.custom.bye }}{% endblock %}",
    );
    files.write("text/de.toml", "\u{feff}custom.bye = 'Tschüss'\r\n[login]\r\nsubmit = 'Anmelden'\r\n[error.sign_in_required]\r\ntext = 'Bitte anmelden.'");
    files.write("text/en.toml", "custom.bye = 'Bye'");
    let site = files.start().await;
    let german = site.browser().with("accept-language", "fr, de-CH;q=0.9, en;q=0.5");

    let page = german.get(WIKI).await;
    for expected in [
        r#"lang="de""#,
        ">Anmelden<",
        ">Password<",
        "R&amp;D",
        "data:image/png;base64,cGljdHVyZQ==",
        ":root {\n--accent: teal }",
    ] {
        assert!(page.text.contains(expected), "{expected}");
    }
    assert!(german.get(&format!("{IDP}logout")).await.text.contains("Tschüss"));
    assert_eq!(german.fetch().get(WIKI).await.json()["message"], "Bitte anmelden.");
    assert_eq!(site.browser().get(WIKI).await.header("content-language"), "en");
}

#[tokio::test]
async fn each_error_page_shows_its_own_request_id() {
    let site = Installation::start("").await;
    for _ in 0..3 {
        let page = site.browser().get(WIKI).await;
        assert!(page.text.contains(&format!("<dd>{}</dd>", page.header("portcullis-request-id"))), "{page:?}");
    }
}

#[tokio::test]
async fn a_mistake_in_a_template_or_catalogue_fails_check_with_its_line() {
    for (name, contents, expected) in [
        ("own/login.html", "<p>\n{% if %}", "login.html:2:"),
        ("own/error.html", "<p>\n{{ error.code | shout }}", "error.html:2:"),
        ("own/de.toml", "[login]\nsubmitt = 'x'", "did you mean `submit`"),
        ("own/my texts.toml", "", "not a language tag"),
    ] {
        let files = Files::new("pages = { templates = 'own', languages = 'own' }").await;
        files.write(name, contents);
        let error = files.failure(&["check"]).await;
        assert!(error.contains(expected), "{error}");
    }
}
