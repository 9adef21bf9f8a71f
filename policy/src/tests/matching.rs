//! Which pattern wins, which patterns are refused, and which paths.

use super::*;

const PATTERNS: [&str; 8] = ["/*", "/a/*", "/a/b", "/a/b/*", "/a/*.php", "/a/*.inc.php", "/*.css", "/*.git/info/refs"];

#[test]
fn the_sharpest_pattern_wins_whatever_the_order_in_the_file() {
    for patterns in [PATTERNS.to_vec(), PATTERNS.into_iter().rev().collect()] {
        let policy = load(&application("", &patterns), "", Policy::new).unwrap();
        for (path, pattern) in [
            ("/", "/*"),
            ("/ab", "/*"),
            ("/a", "/a/*"),
            ("/a/b", "/a/b"),
            ("/a/b/c", "/a/b/*"),
            ("/a/b/c.php", "/a/b/*"),
            ("/a/x/y.php", "/a/*.php"),
            ("/a/y.inc.php", "/a/*.inc.php"),
            ("/a/y.css", "/a/*"),
            ("/jquery-3.6/y.css", "/*.css"),
            ("/team/repo.git/info/refs", "/*.git/info/refs"),
        ] {
            assert_eq!(resolve(&policy, path).unwrap().1, pattern, "{path}");
        }
    }
}

#[test]
fn a_path_has_one_normal_form() {
    let policy = load(&application("", &["/*"]), "", Policy::new).unwrap();
    for (raw, normal) in [
        ("/a/./b/../c", "/a/c"),
        ("//a///b/", "/a/b/"),
        ("/%61%2e%7E/%2E%2e/b", "/b"),
        ("/é %c3%a9[", "/%C3%A9%20%C3%A9%5B"),
        ("/a/..", "/"),
        ("/a%40b@", "/a%40b@"),
    ] {
        assert_eq!(resolve(&policy, raw).unwrap().0, normal);
    }
    for raw in ["a", "*", "/..", "/a%", "/a%zz", "/a%00", "/a%0d%0a", "/a\\b"] {
        assert_eq!(resolve(&policy, raw), Err(Code::BadPath), "{raw}");
    }
    assert_eq!(resolve(&policy, &"/a".repeat(5_000)), Err(Code::UrlTooLong));
    assert_eq!(resolve(&policy, &("/a".repeat(3_900) + &"/b.c".repeat(60))), Err(Code::AmbiguousPath));
    assert!(resolve(&policy, &("/a%20b".repeat(1_000) + "/c.d/")).is_ok());
}

#[test]
fn each_habit_gets_400_until_it_is_ruled_out() {
    let patterns = ["/*", "/admin/*", "/secret", "/*.php", "/a@b/*"];
    for (habit, path) in [
        ("decodes", "/%2561dmin/x"),
        ("decodes", "/a%40b/x"),
        ("decodes", "/secret%3Fx"),
        ("folds_case", "/ADMIN/x"),
        ("folds_case", "/%C5%BFecret"),
        ("drops_parameters", "/admin;v=1/x"),
        ("drops_parameters", "/x/..;/admin/"),
        ("trims_slash", "/secret/"),
        ("trims_dots_and_spaces", "/secret."),
        ("trims_dots_and_spaces", "/admin%20/x"),
        ("drops_after_suffix", "/run.php/x"),
    ] {
        let wary = load(&application("", &patterns), "", Policy::new).unwrap();
        assert_eq!(resolve(&wary, path), Err(Code::AmbiguousPath), "{path}");

        let told =
            load(&application(&format!("paths.upstream_never = ['{habit}']"), &patterns), "", Policy::new).unwrap();
        assert_eq!(resolve(&told, path).unwrap().1, "/*", "{path}");
    }
}

#[test]
fn odd_spellings_that_stay_within_their_resource_pass() {
    let policy = load(&application("", &["/*", "/admin/*", "/docs/"]), "", Policy::new).unwrap();
    for path in [
        "/Main_Page",
        "/admin/Users/",
        "/x;jsessionid=1",
        "/St.%20John./100%25",
        "/index.php/page",
        "/.well-known/x",
        "/docs/",
    ] {
        assert_eq!(resolve(&policy, path).unwrap().0, path);
    }
}

#[test]
fn an_encoded_slash_passes_only_where_allowed_and_harmless() {
    let patterns = ["/*", "/projects/*", "/projects/admin/*"];
    let strict = load(&application("", &patterns), "", Policy::new).unwrap();
    let lenient = load(&application("paths.allow_encoded_slash = true", &patterns), "", Policy::new).unwrap();

    assert_eq!(resolve(&strict, "/projects/a%2Fb"), Err(Code::AmbiguousPath));
    assert_eq!(resolve(&lenient, "/projects/a%2fb").unwrap(), ("/projects/a%2Fb".into(), "/projects/*".into()));
    for path in ["/projects/admin%2Fx", "/projects/admin%5Cx", "/projects/a%2F..%2Fb"] {
        assert_eq!(resolve(&lenient, path), Err(Code::AmbiguousPath), "{path}");
    }
}

#[test]
fn a_pattern_that_cannot_work_is_refused_with_its_line() {
    for (patterns, problem) in [
        (&["/a/*/b"][..], "`*` can only follow a slash"),
        (&["/a*"], "`*` can only follow a slash"),
        (&["/**"], "wildcard"),
        (&["/a/{id}"], "wildcard"),
        (&["/a?b=1"], "query"),
        (&["a/*"], "does not start with a slash"),
        (&["/a/../b"], "dot segment"),
        (&["/a/*", "/a/*"], "HTTP method in common"),
        (&["/a/*", "/A/*"], "every request for this resource would be refused"),
    ] {
        let error = load(&application("", patterns), "", Policy::new).err().unwrap();
        assert!(error.to_string().contains(problem), "{error}");
        assert_eq!(error.line(), Some(4 + 3 * patterns.len()), "{error}");
    }
}
