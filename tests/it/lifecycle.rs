//! The real process: reloads, drains, crashes, and what it tells those who watch it.

use std::sync::Arc;

use axum::Router;
use rustix::process::Signal;
use tokio::sync::Notify;

use crate::harness::*;

#[tokio::test]
async fn a_reload_drops_no_connection_or_session_and_a_bad_one_changes_nothing() {
    let files = Files::new(TWO_APPS).await;
    files.add_user("bob", &["staff"]).await;
    let node = files.serve().await;
    let bob = files.signed_in("bob", WIKI).await;
    let mut kept = tokio::net::TcpStream::connect(("127.0.0.1", files.http)).await.unwrap();
    assert_eq!(bob.get(&wiki("admin/x")).await.status, 403);

    let added = free_port();
    let gateway = format!("[gateway]\nworkers = 2\nlisten = ['http://127.0.0.1:{{http}}', 'http://127.0.0.1:{added}']");
    files.configure(&format!("{TWO_APPS}\n[role.admins]\nusers = ['bob']\n{gateway}"));
    node.signal(Signal::HUP);
    eventually("the new role holds", async || bob.get(&wiki("admin/x")).await.status == 200).await;
    eventually("the new port listens", async || tokio::net::TcpStream::connect(("127.0.0.1", added)).await.is_ok())
        .await;

    let taken = format!("[monitoring]\nlisten = ['http://127.0.0.1:{}']", files.echo.port);
    for (mistake, problem) in [
        ("bogus = 1", "portcullis.toml:2:1"),
        (&taken, "cannot listen here"),
        ("data_dir = 'other'", "needs a restart"),
    ] {
        files.configure(&format!("{mistake}\n{TWO_APPS}"));
        node.signal(Signal::HUP);
        eventually("the failure is logged", async || node.log().contains(problem)).await;
        assert_eq!(bob.get(&wiki("admin/x")).await.echoed("x-roles").unwrap(), "admins,staff");
    }
    assert_eq!(files.metric(r#"reloads_total{result="failure"}"#).await, 3.0);

    files.configure(&format!("{taken}\n{TWO_APPS}"));
    assert!(files.failure(&["reload"]).await.contains("cannot listen here"));
    files.configure(TWO_APPS);
    files.command(&["reload"]).await;
    assert_eq!(bob.get(&wiki("admin/x")).await.status, 403);
    tokio::io::AsyncWriteExt::write_all(&mut kept, b"GET /public/x HTTP/1.0\r\nHost: wiki.test\r\n\r\n").await.unwrap();
    let mut answer = String::new();
    tokio::io::AsyncReadExt::read_to_string(&mut kept, &mut answer).await.unwrap();
    assert!(answer.contains(" 200 OK"), "{answer}");
}

#[tokio::test]
async fn sigterm_fails_readiness_finishes_requests_in_flight_and_keeps_sessions() {
    let release = Arc::new(Notify::new());
    let waiting = release.clone();
    let slow = Upstream::serve(
        Router::new().route("/slow", axum::routing::get(async move || waiting.notified().await)).fallback(async || ()),
    )
    .await;
    let files = Files::new(&TWO_APPS.replace("{echo}", &slow.url)).await;
    files.add_user("bob", &["staff"]).await;
    let mut node = files.serve().await;
    let (bob, monitor) = (files.signed_in("bob", WIKI).await, files.script());
    assert_eq!(monitor.get("http://127.0.0.1:{monitoring}/readyz").await.status, 200);

    let (url, hits) = (wiki("slow"), slow.hits());
    let (reply, ()) = tokio::join!(bob.get(&url), async {
        eventually("the request is in flight", async || slow.hits() > hits).await;
        node.signal(Signal::TERM);
        eventually("the node is not ready", async || {
            monitor.get("http://127.0.0.1:{monitoring}/readyz").await.status == 503
        })
        .await;
        assert_eq!(monitor.get("http://127.0.0.1:{monitoring}/healthz").await.status, 200);
        release.notify_one();
    });

    assert_eq!(reply.status, 200);
    assert!(node.exit().await.success());
    let _node = files.serve().await;
    assert_eq!(bob.fetch().get(WIKI).await.status, 200);
}

#[tokio::test]
async fn after_a_crash_no_audit_event_is_lost_and_no_ended_session_comes_back() {
    let files = Files::new(TWO_APPS).await;
    files.add_user("bob", &["staff"]).await;
    let node = files.serve().await;
    let bob = files.signed_in("bob", WIKI).await;
    let copy = files.script().with("cookie", &bob.cookies(WIKI));
    drop(node);
    let mut node = files.serve().await;
    let bob = bob.tuned(|builder| builder);
    assert_eq!(copy.get(WIKI).await.status, 200);

    bob.submit(&bob.get(&wiki(".portcullis/logout")).await, &[]).await;
    node.signal(Signal::KILL);
    node.exit().await;

    assert_eq!([files.events("sign_in").await.len(), files.events("logout").await.len()], [1, 1]);
    let _node = files.serve().await;
    assert_eq!(copy.tuned(|builder| builder).get(WIKI).await.status, 401);
    assert!(files.failure(&["serve"]).await.contains("another node is using"));
}

#[tokio::test]
async fn the_log_has_each_refusals_code_and_id_and_no_secret() {
    let files = Files::new(&format!("{TWO_APPS}\n[log]\nformat = 'json'\nlevel = 'debug'\naccess = true")).await;
    files.add_user("bob", &["staff"]).await;
    let mut node = files.serve().await;
    files.browser().sign_in(WIKI, PASSWORD, "typed in the wrong field").await;
    let bob = files.signed_in("bob", WIKI).await;
    let denied = bob.get(&wiki("admin/x?token=hunter2")).await;
    assert_eq!(files.metric(r#"refusals_total{code="access_denied"}"#).await, 1.0);
    assert_eq!(files.metric(r#"requests_total{application="wiki",status="2xx"}"#).await, 1.0);
    eventually("the session is counted", async || files.metric("sessions ").await == 1.0).await;
    node.signal(Signal::TERM);
    node.exit().await;

    let lines: Vec<serde_json::Value> = node.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["code"] == "access_denied" && line["request_id"] == denied.header("portcullis-request-id")));
    assert!(lines.iter().any(|line| line["message"] == "request" && line["user"] == "bob" && line["status"] == 200));
    let written = node.log() + &files.command(&["audit", "list", "--json"]).await;
    for secret in [PASSWORD, "wrong field", "hunter2", "code=", "state=", "portcullis-session"] {
        assert!(!written.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn only_runs_the_roles_that_it_names() {
    let files = Files::new(TWO_APPS).await;
    for (role, expected) in [("gateway", [200, 404]), ("idp", [404, 200])] {
        let mut command = files.program(&["serve", "--only", role]);
        let _node = Process::listening(command.as_std_mut(), &files.path("log"), files.monitoring).await;
        assert_eq!(
            [
                files.script().get(&wiki("public/x")).await.status,
                files.script().get(&format!("{IDP}login")).await.status
            ],
            expected
        );
    }
}
