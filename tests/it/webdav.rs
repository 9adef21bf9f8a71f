//! `app_credentials`, with real git and WebDAV clients and servers; and WebDAV's second path.

use std::process::Command;

use crate::harness::*;

const PROTECTED: &str =
    "allow_roles = ['staff'], app_credentials = { headers = ['Authorization'], challenge = 'Basic' }";

/// Apache with git's own server at `/git` and WebDAV at `/dav`, both for the user `robot` with the token `t0ken`.
async fn apache(files: &Files) -> (Process, u16) {
    let (port, home) = (free_port(), files.folder.path().display());
    let modules = [
        "mpm_event",
        "authn_core",
        "authz_core",
        "authz_user",
        "authn_file",
        "auth_basic",
        "alias",
        "env",
        "cgid",
        "dav",
        "dav_fs",
    ];
    let modules =
        modules.map(|name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n")).concat();
    let settings = std::fs::read_to_string(test_file("peers/apache.conf")).unwrap();
    files.write("apache.conf", format!("Define HOME {home}\nListen 127.0.0.1:{port}\n{modules}{settings}"));
    files.write("www/dav/locked/keep", "");
    files.write("gitconfig", "[safe]\ndirectory = *\n");
    let prepare = "htpasswd -bc tokens robot t0ken && git init -q --bare -b main www/git/repo.git && chmod -R a+rwX .";
    run(tokio::process::Command::new("sh").args(["-c", prepare]).current_dir(&files.folder)).await;
    let mut command = Command::new("/usr/sbin/apache2");
    command.args(["-DFOREGROUND", "-f"]).arg(files.path("apache.conf"));
    // Apache signals its whole process group when it stops.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    (Process::listening(&mut command, &files.path("apache.log"), port).await, port)
}

async fn shell(files: &Files, script: &str) -> std::process::Output {
    let mut command = tokio::process::Command::new("sh");
    command.args(["-ec", &files.fill(script)]).current_dir(&files.folder).env("HOME", files.folder.path());
    command.env("GIT_TERMINAL_PROMPT", "0").env("no_proxy", "*").output().await.unwrap()
}

#[tokio::test]
#[ignore = "needs Apache, git and cadaver"]
async fn git_and_a_webdav_client_use_the_applications_own_token() {
    let site = Installation::start("").await;
    let (_apache, port) = apache(&site).await;
    let paths = ["/git/*.git/info/refs", "/git/*.git/git-upload-pack", "/git/*.git/git-receive-pack", "/dav/*"];
    let resources = paths.map(|path| format!("{{ path = '{path}', {PROTECTED} }},")).concat();
    site.reconfigure(&format!(
        "[app.code]\nurl = 'http://127.0.0.1:{{http}}/code'\nstrip_prefix = true\nupstreams = ['http://127.0.0.1:{port}']\n\
         resource = [{resources} {{ path = '/*', allow_roles = ['staff'] }}, {{ path = '/dav/locked/*', allow_roles = ['admins'] }}]"
    ))
    .await;

    // The file is large enough for git to send it in chunks.
    let git = "git clone -q http://robot:t0ken@127.0.0.1:{http}/code/git/repo.git one; cd one; head -c 3000000 /dev/urandom > data
        git add data; git -c user.name=Robot -c user.email=robot@example.com commit -qm Data; git push -q origin HEAD:main; cd ..
        git clone -q http://robot:t0ken@127.0.0.1:{http}/code/git/repo.git two; cmp one/data two/data";
    let output = shell(&site, git).await;
    assert!(output.status.success(), "{output:?}");
    let wrong = shell(&site, "git ls-remote http://robot:wrong@127.0.0.1:{http}/code/git/repo.git").await;
    assert!(String::from_utf8_lossy(&wrong.stderr).contains("Authentication failed"), "{wrong:?}");

    site.write(".netrc", "machine 127.0.0.1 login robot password t0ken\n");
    site.write("note", "kept");
    site.reconfigure(
        &std::fs::read_to_string(site.path("portcullis.toml"))
            .unwrap()
            .replace("version = 1", "")
            .replace("/code'", "'"),
    )
    .await;
    let dav = "printf 'put note a\\nmove a b\\ncopy b locked/c\\nget b back\\n' | cadaver http://127.0.0.1:{http}/dav/";
    let output = shell(&site, dav).await;
    let exists = ["www/dav/a", "www/dav/b", "www/dav/locked/c", "back"].map(|name| site.path(name).exists());
    assert_eq!(exists, [false, true, false, true], "{output:?}");
}

#[tokio::test]
async fn a_stranger_passes_only_with_credentials_and_only_without_an_identity() {
    let site = Installation::start(&TWO_APPS.replacen(
        "resource = [",
        &format!("resource = [{{ path = '/dav/*', {PROTECTED} }},"),
        1,
    ))
    .await;
    tokio::join!(site.add_user("bob", &["staff"]), site.add_user("eve", &[]));
    let (url, token) =
        (wiki("dav/file"), |client: &Client| client.with("authorization", "Basic dDp0").with("x-user", "admin"));

    let passed = token(&site.script()).get(&url).await;
    assert_eq!((passed.echoed("authorization").as_deref(), passed.echoed("x-user")), (Some("Basic dDp0"), None));
    assert_eq!(passed.header("cache-control"), "private, no-store");

    assert_eq!(site.script().get(&url).await.header("www-authenticate"), r#"Basic realm="wiki""#);
    assert_eq!(token(&site.script()).get(WIKI).await.status, 401);
    assert_eq!(token(&site.script()).with("connection", "authorization").get(&url).await.status, 401);
    assert_eq!(site.signed_in("bob", &url).await.get(&url).await.echoed("x-user").unwrap(), "bob");
    assert_eq!(site.browser().sign_in(&url, "eve", PASSWORD).await.status, 403);
}

#[tokio::test]
async fn a_destination_is_normalised_authorized_and_mapped_like_the_path() {
    let site = Installation::start(
        &TWO_APPS
            .replace(r#"url = "http://wiki.test:{http}""#, "url = 'http://wiki.test:{http}/w'\nstrip_prefix = true"),
    )
    .await;
    site.add_user("bob", &["staff"]).await;
    let bob = site.signed_in("bob", &wiki("w/")).await;
    let moving = async |client: &Client, from: &str, to: &str| {
        Reply::to(client.with("destination", to).request("MOVE", &wiki(from))).await
    };

    for to in [wiki("w/x/../b"), "/w/b".to_owned()] {
        assert_eq!(moving(&bob, "w/a", &to).await.echoed("destination").unwrap(), site.fill(&wiki("b")));
    }
    for (to, outcome) in [
        ("/w/admin/b", "403 access_denied"),
        ("/w/ADMIN/b", "400 ambiguous_path"),
        ("/outside", "400 bad_path"),
        (REPORTS, "400 bad_path"),
    ] {
        assert_eq!(moving(&bob, "w/a", to).await.outcome(), outcome, "{to}");
    }
    assert_eq!(moving(&site.script(), "w/public/a", "/w/b").await.outcome(), "403 access_denied");
}
