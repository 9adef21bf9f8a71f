//! Form fill in Chromium, with real applications.

use std::path::Path;
use std::process::Command;

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use serde_json::json;

use super::legacy::{BY_LOGIN, Legacy, at};
use crate::harness::*;

const DJANGO_PASSWORD: &str = "Dj&ngo's \"pässword\" 7";

/// A project as `startproject` makes it, with one administrator.
async fn django(folder: &Path, port: u16) -> Process {
    let python = |arguments: &[&str]| {
        let mut command = Command::new("python3");
        command.current_dir(folder).args(arguments).env("DJANGO_SUPERUSER_PASSWORD", DJANGO_PASSWORD);
        command
    };
    run(&mut python(&["-m", "django", "startproject", "shop", "."]).into()).await;
    run(&mut python(&["manage.py", "migrate"]).into()).await;
    let add = ["manage.py", "createsuperuser", "--noinput", "--username", "admin", "--email", "admin@example.com"];
    run(&mut python(&add).into()).await;
    let mut serve = python(&["manage.py", "runserver", "--noreload", &format!("127.0.0.1:{port}")]);
    Process::listening(&mut serve, &folder.join("django.log"), port).await
}

/// Debian's DokuWiki as it is installed, closed to strangers, with its settings and data in `folder`.
async fn dokuwiki(folder: &Path, port: u16) -> Process {
    let data = "pages attic media media_attic media_meta meta cache index locks log tmp";
    data.split(' ').for_each(|name| std::fs::create_dir_all(folder.join("data").join(name)).unwrap());
    let script = format!("echo password_hash('{PASSWORD}', PASSWORD_BCRYPT);");
    let (hash, here) = (run(tokio::process::Command::new("php").args(["-r", &script])).await, folder.display());
    for (name, text) in [
        ("first.php", format!("<?php define('DOKU_CONF', '{here}/');")),
        (
            "local.php",
            format!("<?php $conf['useacl'] = 1; $conf['updatecheck'] = 0; $conf['savedir'] = '{here}/data';"),
        ),
        ("acl.auth.php", "* @ALL 0\n* @user 8\n".into()),
        ("users.auth.php", format!("ada:{hash}:Ada Lovelace:ada@example.com:user\n")),
        ("data/pages/start.txt", "Only for members.".into()),
    ] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let settings = [format!("-dauto_prepend_file={here}/first.php"), format!("-dsession.save_path={here}/data/tmp")];
    let mut serve = Command::new("php");
    serve.args(settings).args(["-S", &format!("127.0.0.1:{port}"), "-t", "/usr/share/dokuwiki"]);
    Process::listening(&mut serve, &folder.join("php.log"), port).await
}

#[tokio::test]
#[ignore = "needs Chromium, Django and DokuWiki"]
async fn one_login_opens_django_and_dokuwiki_and_the_browser_gets_neither_password() {
    let (folders, ports) = ([(); 2].map(|()| tempfile::tempdir().unwrap()), [free_port(), free_port()]);
    let _servers = tokio::join!(django(folders[0].path(), ports[0]), dokuwiki(folders[1].path(), ports[1]));
    let configuration = r#"
        [app.shop]
        title = "Shop"
        url = "http://shop.localhost:{http}"
        upstreams = ["http://127.0.0.1:DJANGO"]
        compress = true
        resource = [{ path = "/*", allow_roles = ["staff"] }]

        [[app.shop.form_fill]]
        page = "/admin/login/"
        form = "form#login-form"
        fields = { username = "{{ secrets.shop.user }}", password = "{{ secrets.shop.pass }}" }

        [app.wiki]
        url = "http://wiki.localhost:{http}/wiki"
        upstreams = ["http://127.0.0.1:DOKUWIKI"]
        strip_prefix = true
        rewrite = true
        resource = [{ path = "/*", allow_roles = ["staff"] }]

        [[app.wiki.form_fill]]
        page = "/doku.php"
        form = "form#dw__login"
        fields = { u = "{{ user.name }}", p = "{{ login.password }}" }
        failure_text = "username or password was wrong"
    "#;
    let configuration =
        configuration.replace("DJANGO", &ports[0].to_string()).replace("DOKUWIKI", &ports[1].to_string());
    let site = Installation::start(&configuration).await;
    site.add_user("ada", &["staff"]).await;

    let settings = json!({ "port": site.http, "password": PASSWORD, "djangoPassword": DJANGO_PASSWORD });
    node_script("browser/form-fill.mjs", settings).await;

    assert_eq!(site.events("sign_in").await.len(), 1);
    assert_eq!(site.metric("form_fills_total{application=\"wiki\",result=\"submitted\"}").await, 1.0);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_form_submits_itself_past_a_strict_policy_and_awkward_fields() {
    let page = r#"<meta http-equiv="Content-Security-Policy" content="script-src 'self'">
        <form id="login" method="post" action="/session"><input name="user" type="email" required>
        <input name="pass" type="password" maxlength="4"><select name="realm"><option selected>a</select>
        <input name="requestSubmit" type="hidden" value="1"><input name="submit" type="submit" value="Log in">
        <button name="cancel">Cancel</button></form>"#;
    let routes = Router::new().route("/login", get(([("content-security-policy", "default-src 'none'")], Html(page))));
    let legacy = Legacy::with(&BY_LOGIN.replace("{ user =", "{ realm = 'b', user ="), routes).await;

    node_script("browser/auto-submit.mjs", json!({ "url": legacy.fill(&at("/")), "password": PASSWORD })).await;

    assert_eq!(legacy.posts(), ["user=ada&pass=correct+horse+battery&realm=b&requestSubmit=1&submit=Log+in"]);
}
