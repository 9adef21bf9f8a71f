//! `init`, `user`, `explain` and `demo`, as an operator runs them.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn init_writes_a_file_that_passes_check_and_overwrites_nothing() {
    let files = Files::new("").await;
    files.command(&["init", "--config", "new/own.toml"]).await;

    assert_eq!(
        files.json(&["check", "--config", "new/own.toml"]).await,
        json!({ "ok": true, "warnings": [], "checks": [] })
    );
    assert!(!files.path("new/data").exists());
    assert!(files.failure(&["init"]).await.contains("exists already"));
    assert!(files.failure(&["check", "--config", "none.toml"]).await.contains("portcullis init"));
}

#[tokio::test]
async fn users_are_managed_alike_with_and_without_a_node() {
    for running in [false, true] {
        // A path too long for a socket's address.
        let files = Files::new(&format!("data_dir = '{}'", "d".repeat(120))).await;
        let _node = if running { Some(files.serve().await) } else { None };
        tokio::join!(files.add_user("Ada", &["b", "a"]), files.add_user("bob", &[]));
        files.command(&["user", "remove", "bob"]).await;

        let users = files.json(&["user", "list"]).await;
        assert_eq!(
            (users.as_array().unwrap().len(), &users[0]["name"], &users[0]["groups"]),
            (1, &"ada".into(), &json!(["a", "b"]))
        );
        assert!(!users.to_string().contains("argon2"));
        for (arguments, problem) in [
            (&["user", "add", "ADA", "--generate-password"][..], "already a local user"),
            (&["user", "add", "bob", "--generate-password"], "user free"),
            (&["user", "add", "corp/x", "--generate-password"], "cannot be a user's name"),
            (&["user", "add", "eve"], "holds no password"),
            (&["user", "set", "ada", "--email", "nonsense"], "not an e-mail address"),
            (&["user", "free", "ada"], "no removed user"),
            (&["user", "remove", "eve"], "no local user"),
        ] {
            let error = files.failure(arguments).await;
            assert!(error.contains(problem), "{error}");
        }
        assert!(!files.with_input(&["user", "add", "eve"], "short").await.status.success());

        let old = files.json(&["user", "list", "--all"]).await[1]["id"].clone();
        files.command(&["user", "free", "bob"]).await;
        files.add_user("bob", &[]).await;
        assert_ne!(files.json(&["user", "list"]).await[1]["id"], old);
        assert_eq!(files.events("user_changed").await.len(), 5);
    }
}

#[tokio::test]
async fn explain_gives_the_gateways_decision_and_its_reason() {
    let extra = r#"{ path = "/dav/*", policies = ["night.cedar"], allow_roles = ["staff"], app_credentials.headers = ["Authorization"] },"#;
    let files = Files::new(&TWO_APPS.replacen(
        "resource = [",
        &format!("inject.headers.X-Key = 'hunter2'\nresource = [{extra}"),
        1,
    ))
    .await;
    files.write("night.cedar", "\n@id(\"no writing at night\")\nforbid (principal, action, resource)\nwhen { context.method != \"GET\" && context.time.hour < 6 };");
    files.add_user("bob", &["staff"]).await;
    let explain = async |path: &str, more: &[&str]| {
        files.json(&[&["explain", "--user", "BOB", &wiki(path)], more].concat()).await
    };

    let allowed = explain("a/../page", &[]).await;
    assert_eq!(
        (&allowed["decision"], &allowed["resource"], &allowed["path"]),
        (&"allow".into(), &"/*".into(), &"/page".into())
    );
    assert_eq!((&allowed["roles"], &allowed["policies"]), (&json!(["staff"]), &json!(["allow_roles: staff"])));
    assert_eq!(
        allowed["headers"],
        json!({ "X-User": "bob", "X-Email": "bob@example.com", "X-Roles": "staff", "X-Key": "(hidden)" })
    );

    let _node = files.serve().await;
    assert_eq!(explain("a/../page", &[]).await, allowed);
    let at_night = explain("dav/x", &["--method", "put", "--time", "2030-01-01T03:00:00Z"]).await;
    assert_eq!(at_night["reason"], "forbidden by night.cedar:2 (no writing at night)");
    assert_eq!((&at_night["decision"], &at_night["app_credentials"]), (&"deny".into(), &json!(["authorization"])));
    for (path, code) in
        [("admin/x", json!("access_denied")), ("ADMIN/x", json!("ambiguous_path")), ("public/x", json!(null))]
    {
        let report = explain(path, &[]).await;
        assert_eq!((&report["code"], &report["headers"]), (&code, &json!({})));
    }
    assert!(files.failure(&["explain", "--user", "nobody", WIKI]).await.contains("there is no user"));
}

#[tokio::test]
async fn the_demo_runs_as_it_says_and_keeps_its_users_edits() {
    let files = Files::new("").await;
    let first = free_ports_in_a_row();
    let start = async |arguments: &[&str]| {
        let demo = Process::listening(files.program(arguments).as_std_mut(), &files.path("demo.log"), first).await;
        eventually("the demo has printed its users", async || demo.log().contains("Ctrl-C")).await;
        demo
    };
    let word_after = |demo: &Process, label: &str| {
        let log = demo.log();
        log.lines().find_map(|line| line.trim().strip_prefix(label)?.split_whitespace().next()).unwrap().to_owned()
    };

    let demo = start(&["demo", "--port", &first.to_string(), "--upstream", "{echo}"]).await;
    let (bob, old_password) = (files.browser(), word_after(&demo, "bob"));
    assert!(bob.sign_in(&word_after(&demo, "Wiki"), "bob", &old_password).await.text.contains("bob@example.com"));
    assert_eq!(bob.get(&word_after(&demo, "Your application")).await.echoed("x-user").unwrap(), "bob");
    assert_eq!(bob.get(&word_after(&demo, "Reports")).await.status, 403);
    assert!(demo.log().contains("--release"));
    drop(demo);

    let name = "portcullis-demo/portcullis.toml";
    files.write(
        name,
        std::fs::read_to_string(files.path(name))
            .unwrap()
            .replace(r#"allow_roles = ["managers"]"#, "allow_any_user = true"),
    );
    let demo = start(&["demo"]).await;
    assert_ne!(word_after(&demo, "bob"), old_password);
    assert_eq!(
        files.browser().sign_in(&word_after(&demo, "Reports"), "bob", &word_after(&demo, "bob")).await.status,
        200
    );
    assert!(files.failure(&["demo", "--config", "portcullis.toml"]).await.contains("was not written by the demo"));
}

/// The first of more ports than the demo needs, away from those that `free_port` gives out.
fn free_ports_in_a_row() -> u16 {
    (7_000..8_000).step_by(16).find(|first| (0..16).all(|offset| is_free(first + offset))).unwrap()
}
