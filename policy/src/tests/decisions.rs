//! Roles, Cedar policies and the memory of decisions.

use portcullis_common::Time;

use super::*;
use crate::Circumstances;

/// A Monday, at 07:30 UTC.
const MONDAY: Time = Time(1_893_456_000_000 + 6 * 86_400_000 + 27_000_000);

fn guarded(keys: &str, cedar: &str) -> Result<Policy, ConfigError> {
    let roles = "[role.staff]\ngroups = ['staff']";
    load(
        &format!(
            "time_zone = 'Europe/Berlin'\n{}[[app.a.resource]]\npath = '/*'\n{keys}\n{roles}",
            application("", &[])
        ),
        cedar,
        Policy::new,
    )
}

/// Asks both ways in, which must agree.
fn allows(policy: &Policy, user: &User, request: &str, address: &str, time: Time) -> bool {
    let (method, path) = request.split_once(' ').unwrap();
    let asked = Circumstances { method: method.parse().unwrap(), address: address.parse().unwrap(), time };
    let matched = policy.locate(&"app.test".parse().unwrap(), false, path).unwrap().resource(&asked.method).unwrap();
    let allowed = policy.decide(&matched, user, &asked).is_ok();
    assert_eq!(policy.explain(&matched, user, &asked).allowed, allowed);
    allowed
}

fn staff() -> User {
    user("corp", "ada", &[group("Staff", &[])], &[("departmentNumber", "42")])
}

#[test]
fn a_roles_keys_are_alternatives_within_its_sources() {
    let roles = r#"
        role.by_name.users = ["Ada"]
        role.by_group.groups = ["STAFF"]
        role.by_dn.groups = ["CN=staff, ou=groups, dc=corp"]
        role.by_attributes.attributes = { departmentNumber = ["7", "42"], l = "oslo" }
        role.either = { users = ["nobody"], groups = ["staff"] }
        role.all_of_lab.from = ["lab"]
        role.lab_ada = { from = ["lab"], users = ["ada"] }
        role.nobody = { from = ["corp"], groups = [] }
    "#;
    let policy = load(roles, "", Policy::new).unwrap();
    let roles_of = |user: User| policy.roles.of(&user).join(" ");

    assert_eq!(roles_of(staff()), "by_dn by_group by_name either");
    assert_eq!(
        roles_of(user("corp", "bob", &[], &[("departmentNumber", "42"), ("l", "Bergen"), ("l", "Oslo")])),
        "by_attributes"
    );
    assert_eq!(roles_of(user("lab", "ada", &[], &[])), "all_of_lab by_name lab_ada");
    assert_eq!(roles_of(user("partner", "ada", &[group("staff", &[])], &[])), "");
}

#[test]
fn a_group_name_that_fits_two_groups_grants_nothing() {
    let roles = r#"
        role.by_name.groups = ["staff"]
        role.by_dn.groups = ["cn=staff,ou=groups,dc=corp"]
        role.corp_only = { from = ["corp"], groups = ["staff"] }
    "#;
    let policy = load(roles, "", Policy::new).unwrap();
    let roles_of = |group| policy.roles.of(&user("corp", "ada", &[group], &[])).join(" ");

    assert_eq!(roles_of(group("staff", &["corp"])), "by_dn");
    assert_eq!(roles_of(group("staff", &["lab"])), "by_dn corp_only");
    assert_eq!(roles_of(Group { name: "cn=staff,ou=groups,dc=corp".into(), ..group("forged", &[]) }), "");
}

#[test]
fn any_user_means_home_users_or_those_of_the_listed_sources() {
    let allowed = |keys| {
        let policy = guarded(keys, "").unwrap();
        ["local", "corp", "partner"].map(|source| allows(&policy, &user(source, "x", &[], &[]), "GET /", "::1", MONDAY))
    };
    assert_eq!(allowed("allow_any_user = true"), [true, true, false]);
    assert_eq!(allowed("allow_any_user = ['corp']"), [false, true, false]);
    assert_eq!(allowed("allow_roles = []"), [false, false, false]);
}

#[test]
fn a_remembered_decision_follows_every_input_that_the_policies_read() {
    let cedar = r#"
        forbid (principal, action, resource) when { context.method == "DELETE" };
        forbid (principal, action, resource) when { context.path like "/private*" };
        forbid (principal, action, resource) unless { context.address.isInRange(ip("192.0.2.0/24")) };
        forbid (principal, action, resource) unless { principal.attributes.departmentNumber.contains("42") };
    "#;
    let (policy, ada) = (guarded("allow_roles = ['staff']\npolicies = ['rules.cedar']", cedar).unwrap(), staff());
    let moved = User { attributes: [].into(), ..ada.clone() };
    for _ in 0..2 {
        assert!(allows(&policy, &ada, "GET /page", "192.0.2.1", MONDAY));
        assert!(!allows(&policy, &ada, "DELETE /page", "192.0.2.1", MONDAY));
        assert!(!allows(&policy, &ada, "GET /private", "192.0.2.1", MONDAY));
        assert!(!allows(&policy, &ada, "GET /page", "2001:db8::1", MONDAY));
        assert!(!allows(&policy, &moved, "GET /page", "192.0.2.1", MONDAY));
    }
}

#[test]
fn a_policy_on_the_path_holds_for_every_spelling() {
    let cedar = r#"permit (principal, action, resource) unless { context.path == "/private" };"#;
    let policy = guarded("policies = ['rules.cedar']", cedar).unwrap();
    assert!(allows(&policy, &staff(), "GET /Other/", "::1", MONDAY));
    for path in ["/private", "/PRIVATE", "/private/", "/private;x", "/private.", "/%2570rivate", "/x/../private"] {
        assert!(!allows(&policy, &staff(), &format!("GET {path}"), "::1", MONDAY), "{path}");
    }
}

#[test]
fn a_decision_on_the_time_is_made_afresh_in_the_configured_zone() {
    let cedar = r#"permit (principal, action, resource) when {
        context.time.weekday == 1 && context.time.hour == 8 && context.time.minute >= 30 && context.time.now > datetime("2030-01-01")
    };"#;
    let (policy, ada) = (guarded("policies = ['rules.cedar']", cedar).unwrap(), staff());
    assert!(allows(&policy, &ada, "GET /", "::1", MONDAY));
    assert!(!allows(&policy, &ada, "GET /", "::1", Time(MONDAY.0 + 1_800_000)));
}

#[test]
fn a_policy_can_read_every_field_of_the_user() {
    let ada = User { email: Some("ada@example.com".into()), ..staff() };
    for condition in [
        r#"principal.id == "corp:ada""#,
        r#"principal["name"] == "ada""#,
        r#"principal has email"#,
        r#"principal.source == "corp""#,
        r#"{ who: principal }.who.groups.contains("Staff")"#,
        r#"User::"corp:ada".roles.contains("staff")"#,
        r#"principal has attributes.l"#,
    ] {
        let cedar = format!("permit (principal, action, resource) when {{ {condition} }};");
        assert!(
            allows(&guarded("policies = ['rules.cedar']", &cedar).unwrap(), &ada, "GET /", "::1", MONDAY),
            "{condition}"
        );
    }
}

#[test]
fn a_forbid_that_fails_denies() {
    let cedar = "forbid (principal, action, resource) when { 9223372036854775807 + context.time.hour < 0 };";
    let policy = guarded("allow_roles = ['staff']\npolicies = ['rules.cedar']", cedar).unwrap();
    assert!(!allows(&policy, &staff(), "GET /", "::1", MONDAY));
}

#[test]
fn a_mistake_in_a_policy_is_shown_with_its_file_and_line() {
    for (condition, problem) in [
        (r#"principal in Role::"stafff""#, "stafff"),
        (r#"principal.attributes.department.contains("1")"#, "department"),
        (r#"principal.email == "a""#, "optional attribute"),
        ("context.hour > 1", "hour"),
        ("1 +", "unexpected token"),
    ] {
        let cedar = format!("// A comment\npermit (principal, action, resource) when {{ {condition} }};");
        let error = guarded("policies = ['rules.cedar']", &cedar).err().unwrap().to_string();
        assert!(error.contains("rules.cedar:2:") && error.contains(problem), "{error}");
    }
}
