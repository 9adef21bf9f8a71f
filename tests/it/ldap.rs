//! Directory users, against a real OpenLDAP server.

use futures_util::future::join_all;
use rustix::process::Signal;

use crate::harness::*;

const API: &str = "http://wiki.test:{http}/api/x";

fn people() -> String {
    let people = [
        Slapd::person("ada", "departmentNumber: 42\nuid: lovelace"),
        Slapd::person("bob", ""),
        Slapd::person("eve", ""),
    ];
    people.concat() + &Slapd::group("staff", &["ada", "bob"]) + &Slapd::group("admins", &["ada"])
}

async fn with_directory(ldif: &str, settings: &str) -> (Installation, Slapd) {
    let files = Files::new("").await;
    let slapd = Slapd::start(&files, ldif).await;
    files.configure(&format!("{TWO_APPS}\n{}", slapd.table("corp", settings)));
    (files.start().await, slapd)
}

async fn sign_in(site: &Files, name: &str) -> String {
    site.browser().sign_in(WIKI, name, PASSWORD).await.outcome()
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn groups_and_attributes_of_every_kind_become_roles() {
    let other_kinds = "dn: cn=posix,ou=groups,dc=example,dc=com\nobjectClass: posixGroup\ncn: posix\ngidNumber: 1\nmemberUid: ada\n\n\
        dn: cn=unique,ou=groups,dc=example,dc=com\nobjectClass: groupOfUniqueNames\ncn: unique\n\
        uniqueMember: uid=ada,ou=people,dc=example,dc=com\n\n";
    let many: String = (0..300).map(|number| Slapd::group(&format!("team-{number}"), &["bob"])).collect();
    let (site, _slapd) =
        with_directory(&(people() + other_kinds + &many), "[role.sales]\nattributes.departmentNumber = '42'").await;

    for name in ["ADA", "lovelace"] {
        let me = site.signed_in(name, WIKI).await.get(&wiki(".portcullis/whoami")).await.json();
        assert_eq!(
            (&me["name"], &me["source"], &me["email"]),
            (&"ada".into(), &"corp".into(), &"ada@corp.example".into())
        );
        assert_eq!(me["groups"], serde_json::json!(["admins", "posix", "staff", "unique"]));
        assert_eq!(me["roles"], serde_json::json!(["admins", "sales", "staff"]));
    }
    assert_eq!(
        site.script().basic(&wiki(".portcullis/whoami"), "bob", PASSWORD).await.json()["groups"]
            .as_array()
            .unwrap()
            .len(),
        301
    );
    assert_eq!(sign_in(&site, "eve").await, "403 access_denied");
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn an_empty_password_and_filter_syntax_sign_nobody_in() {
    let (site, slapd) = with_directory(&people(), "").await;
    let tries = [
        ("ada", ""),
        ("ada", "\0"),
        ("ada", "wrong"),
        ("a*", PASSWORD),
        ("*", PASSWORD),
        ("x)(uid=ada", PASSWORD),
        ("ada\0", PASSWORD),
        ("ad\u{ad}a", PASSWORD),
    ];

    let outcomes =
        join_all(tries.map(async |(name, password)| site.browser().sign_in(WIKI, name, password).await.outcome()))
            .await;

    assert_eq!(outcomes, ["401 wrong_credentials"; 8]);
    assert_eq!(slapd.log().matches("BIND dn=\"uid=ada").count(), 1, "only the wrong password was tried");
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn ldaps_and_start_tls_work_only_with_a_certificate_that_is_trusted() {
    let (site, slapd) = with_directory(&people(), "").await;
    site.write("other.pem", Authority::new().pem());
    for way in [format!("urls = ['ldaps://localhost:{}']", slapd.tls_port), "start_tls = true".to_owned()] {
        site.reconfigure(&format!("{TWO_APPS}\n{}", slapd.table("corp", &format!("{way}\ntrust = ['other.pem']"))))
            .await;
        assert_eq!(sign_in(&site, "ada").await, "503 directory_unavailable");
        assert!(site.failure(&["check", "--connect"]).await.contains("invalid peer certificate"));

        site.reconfigure(&format!("{TWO_APPS}\n{}", slapd.table("corp", &format!("{way}\ntrust = ['ca.pem']")))).await;
        assert_eq!(sign_in(&site, "ada").await, "200");
    }
    let binds: Vec<_> = slapd.log().lines().filter(|line| line.contains("mech=SIMPLE")).map(str::to_owned).collect();
    assert!(binds.len() == 4 && binds.iter().all(|line| !line.ends_with(" ssf=0")), "{binds:?}");
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn a_storm_of_logins_opens_no_more_than_load_threshold_connections() {
    let names: Vec<String> = (0..120).map(|number| format!("u{number}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let ldif = names.iter().map(|name| Slapd::person(name, "")).collect::<String>() + &Slapd::group("staff", &names);
    for threshold in [1, 3] {
        let (site, slapd) = with_directory(&ldif, &format!("load_threshold = {threshold}\ntimeout = '50s'")).await;
        let client = site.script();

        let replies = join_all(names.iter().map(|name| client.basic(API, name, PASSWORD))).await;

        assert_eq!(replies.iter().map(|reply| reply.echoed("x-user").unwrap()).collect::<Vec<_>>(), names);
        // One more was the test's own, to see the server listen.
        assert_eq!(slapd.log().matches(" ACCEPT from").count(), threshold + 1);
    }
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn a_frozen_directory_gives_503_and_locks_nobody_out() {
    let (site, slapd) =
        with_directory(&people(), "load_threshold = 1\ntimeout = '2s'\n[throttle]\nper_client = 1").await;
    assert_eq!(sign_in(&site, "ada").await, "200");

    slapd.process.as_ref().unwrap().signal(Signal::STOP);
    let outcomes = join_all(["ada", "ada", "bob", "eve", "nobody"].map(|name| sign_in(&site, name))).await;
    slapd.process.as_ref().unwrap().signal(Signal::CONT);

    assert_eq!(outcomes, ["503 directory_unavailable"; 5]);
    assert_eq!(sign_in(&site, "ada").await, "200");
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn while_the_directory_is_away_logins_get_503_and_live_sessions_go_on_for_max_stale() {
    let (site, mut slapd) = with_directory(&people(), "max_stale = '20m'").await;
    site.add_user("root", &["staff"]).await;
    let (ada, leaver) = (site.signed_in("ada", WIKI).await, site.signed_in("ada", WIKI).await);
    let both =
        async || [ada.fetch().get(WIKI).await.outcome(), site.script().basic(API, "bob", PASSWORD).await.outcome()];
    assert_eq!(both().await, ["200"; 2]);

    slapd.stop();
    assert_eq!([sign_in(&site, "ada").await, sign_in(&site, "root").await], ["503 directory_unavailable", "200"]);
    site.clock.advance(19 * MINUTE);
    assert_eq!(both().await, ["200"; 2]);
    site.clock.advance(MINUTE);
    assert_eq!(both().await, ["503 directory_unavailable"; 2]);
    assert!(
        leaver.submit(&leaver.get(&wiki(".portcullis/logout")).await, &[]).await.text.contains("You are signed out")
    );

    slapd.resume().await;
    assert_eq!(both().await, ["200"; 2]);
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn a_replica_that_is_down_is_passed_over() {
    let (site, slapd) = with_directory(&people(), "").await;
    let urls = format!("urls = ['ldap://127.0.0.1:{}', 'ldap://127.0.0.1:{}']", free_port(), slapd.port);
    site.reconfigure(&format!("{TWO_APPS}\n{}", slapd.table("corp", &urls))).await;
    assert_eq!(sign_in(&site, "ada").await, "200");
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn live_sessions_follow_the_directory_at_their_recheck() {
    let (site, slapd) = with_directory(&people(), "").await;
    let (ada, bob) = (site.signed_in("ada", WIKI).await.fetch(), site.signed_in("bob", WIKI).await.fetch());
    let admin = wiki("admin/x");
    let all = async || {
        [
            ada.get(&admin).await.status,
            bob.get(WIKI).await.status,
            site.script().basic(API, "ada", PASSWORD).await.status,
        ]
    };
    assert_eq!(all().await, [200; 3]);

    // Ada loses a group and changes her password. Bob leaves, and a new Bob gets his name.
    let changes = "dn: cn=admins,ou=groups,dc=example,dc=com\nchangetype: delete\n\n\
        dn: uid=ada,ou=people,dc=example,dc=com\nchangetype: modify\nreplace: userPassword\nuserPassword: another\n\n\
        dn: uid=bob,ou=people,dc=example,dc=com\nchangetype: delete\n\n";
    slapd.modify(&(changes.to_owned() + &Slapd::person("bob", ""))).await;
    assert_eq!(all().await, [200; 3]);

    site.clock.advance(5 * MINUTE);
    assert_eq!(all().await, [403, 401, 401]);
    assert_eq!(site.events("session_ended").await.len(), 2);

    site.reconfigure(TWO_APPS).await;
    assert_eq!(ada.get(WIKI).await.status, 401);
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn a_local_user_hides_a_directory_user_under_every_spelling_until_the_name_is_freed() {
    let (site, _slapd) = with_directory(&people(), "").await;
    let directory_ada = site.signed_in("ada", WIKI).await;

    let added = site.with_input(&["user", "add", "Ada"], "a local password").await;

    assert!(String::from_utf8_lossy(&added.stderr).contains("hides uid=ada,ou=people"), "{added:?}");
    assert_eq!(directory_ada.fetch().get(WIKI).await.status, 401);
    assert_eq!([sign_in(&site, "ada").await, sign_in(&site, "lovelace").await], ["401 wrong_credentials"; 2]);
    site.command(&["user", "remove", "ada"]).await;
    assert_eq!(sign_in(&site, "ada").await, "401 wrong_credentials");
    site.command(&["user", "free", "ada"]).await;
    assert_eq!(sign_in(&site, "ada").await, "200");
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn a_name_that_fits_two_users_or_two_groups_opens_nothing() {
    let twin = Slapd::group("admins", &["eve"]).replacen("ou=groups", "ou=club,ou=groups", 1);
    let club = "dn: ou=club,ou=groups,dc=example,dc=com\nobjectClass: organizationalUnit\nou: club\n\n";
    let (site, corp) = with_directory(&(people() + club + &twin), "").await;
    let lab = Slapd::start(&site, &Slapd::person("bob", "")).await;
    site.reconfigure(&format!("{TWO_APPS}\n{}{}", corp.table("corp", ""), lab.table("lab", ""))).await;

    assert_eq!(sign_in(&site, "bob").await, "401 wrong_credentials");
    for name in ["ada", "eve"] {
        assert_eq!(site.browser().sign_in(REPORTS, name, PASSWORD).await.outcome(), "403 access_denied");
    }
    let report = site.failure(&["check", "--connect"]).await;
    assert!(
        report.contains(r#"FAILED  group "admins" of role admins"#) && report.contains("cn=admins,ou=club"),
        "{report}"
    );
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn check_connect_names_what_is_wrong() {
    let (site, slapd) = with_directory(&people(), "").await;
    assert!(site.command(&["check", "--connect"]).await.contains("ok      directory corp"));
    for (settings, problem) in [
        ("bind_password = 'not this one'", "check `bind_dn` and `bind_password`"),
        ("user_bases = ['ou=nowhere,dc=example,dc=com']", "the base ou=nowhere,dc=example,dc=com does not exist"),
        ("user_filter = '(objectClass=device)'", "finds nobody"),
        ("id_attribute = 'employeeNumber'", "shows no employeeNumber"),
    ] {
        site.configure(&format!("{TWO_APPS}\n{}", slapd.table("corp", settings)));
        let report = site.failure(&["check", "--connect"]).await;
        assert!(report.contains(problem) && !report.contains("not this one"), "{report}");
    }
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn a_spray_of_guesses_at_once_overshoots_the_limit_for_its_address_only_a_little() {
    let (site, _slapd) = with_directory(&people(), "timeout = '50s'\n[throttle]\nper_address = 10").await;
    let (client, names) = (site.script(), (0..200).map(|number| format!("u{number}")).collect::<Vec<_>>());

    let replies = join_all(names.iter().map(|name| client.basic(API, name, "guess"))).await;

    assert!((10..10 + 32).contains(&replies.iter().filter(|reply| reply.status == 401).count()));
}

#[tokio::test]
#[ignore = "needs slapd"]
async fn groups_can_come_from_the_users_own_entry_under_the_same_rules() {
    let (site, slapd) = with_directory(&Slapd::person("ada", ""), "group_attribute = 'memberOf'").await;
    // The server adds `memberOf` for each. One is outside `group_bases`, and two share a name.
    let club = "dn: ou=club,ou=groups,dc=example,dc=com\nobjectClass: organizationalUnit\nou: club\n\n";
    let groups = [
        Slapd::group("staff", &["ada"]),
        Slapd::group("outside", &["ada"]).replacen("ou=groups", "ou=people", 1),
        Slapd::group("admins", &["ada"]),
        Slapd::group("admins", &["eve"]).replacen("ou=groups", "ou=club,ou=groups", 1),
    ];
    slapd.modify(&(club.to_owned() + &groups.concat())).await;

    for _ in 0..2 {
        let me = site.signed_in("ada", WIKI).await.get(&wiki(".portcullis/whoami")).await.json();
        assert_eq!(me["groups"], serde_json::json!(["cn=admins,ou=groups,dc=example,dc=com", "staff"]));
        assert_eq!(me["roles"], serde_json::json!(["staff"]));
    }
    assert_eq!(slapd.log().matches(r#"SRCH base="ou=groups"#).count(), 1);
}
