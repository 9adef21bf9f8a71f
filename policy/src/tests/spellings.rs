//! No spelling of a path reaches a resource through another's rule.
//!
//! The servers here are models that share no code with the matcher: each decodes, folds and trims in its own way and
//! order, and then looks its path up in a plain list.

use std::cell::Cell;

use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

const PATTERNS: [&str; 7] = ["/*", "/static/*", "/static/keys/*", "/admin/*", "/admin/status", "/*.php", "/*.css"];
const OTHER_APPLICATION: &str = "[app.b]\nurl = 'http://app.test/shop'\nupstreams = ['http://127.0.0.1:2']\n\
    [[app.b.resource]]\npath = '/*'\npublic = true";
const WORDS: [&str; 11] = ["static", "keys", "admin", "status", "shop", "x", "run.php", "a.css", ".", "..", ""];

type Step = fn(&str) -> String;

const STEPS: [Step; 9] = [
    |path| percent_decode_str(path).decode_utf8_lossy().into_owned(),
    |path| percent_decode_str(path).decode_utf8_lossy().into_owned(),
    |path| path.to_uppercase().to_lowercase(),
    |path| path.replace('\\', "/"),
    |path| path.split('/').map(|segment| segment.split(';').next().unwrap()).collect::<Vec<_>>().join("/"),
    |path| path.split([';', '?']).next().unwrap().to_owned(),
    |path| {
        path.split('/')
            .map(|s| if s == ".." { s } else { s.trim_end_matches(['.', ' ']) })
            .collect::<Vec<_>>()
            .join("/")
    },
    |path| path.trim_end_matches('/').to_owned(),
    |path| path.split_once(".php/").map_or(path.to_owned(), |(script, _)| format!("{script}.php")),
];

/// What a server that has taken `steps` believes that it was asked for.
fn served(path: &str, steps: &[Step]) -> &'static str {
    let read = steps.iter().fold(path.to_owned(), |path, step| step(&path));
    let mut segments = Vec::new();
    for segment in read.split('/').filter(|segment| !["", "."].contains(segment)) {
        if segment == ".." { _ = segments.pop() } else { segments.push(segment) }
    }
    let ends_with = |suffix| !read.ends_with('/') && segments.last().is_some_and(|last| last.ends_with(suffix));
    match segments[..] {
        ["shop", ..] => "/shop/*",
        ["admin", "status"] if !read.ends_with('/') => "/admin/status",
        ["admin", ..] => "/admin/*",
        ["static", "keys", ..] => "/static/keys/*",
        ["static", ..] => "/static/*",
        _ if ends_with(".php") => "/*.php",
        _ if ends_with(".css") => "/*.css",
        _ => "/*",
    }
}

fn letter(letter: char) -> impl Strategy<Value = String> {
    let look_alike = match letter {
        's' => "%C5%BF".to_owned(),
        'k' => "%E2%84%AA".to_owned(),
        'i' => "%C4%B1".to_owned(),
        other => other.to_string(),
    };
    let code = letter as u8;
    let odd =
        vec![letter.to_ascii_uppercase().to_string(), format!("%{code:02x}"), format!("%25{code:02X}"), look_alike];
    prop_oneof![14 => Just(letter.to_string()), 1 => select(odd)]
}

fn path() -> impl Strategy<Value = String> {
    let word = select(&WORDS[..]).prop_flat_map(|word| word.chars().map(letter).collect::<Vec<_>>());
    let slash = prop_oneof![10 => Just("/"), 1 => select(&["//", "\\", "%2F", "%5c", "%252F", "/./", "/;/"][..])];
    let tail = prop_oneof![6 => Just(""), 1 => select(&[";", ";a=1", ";.css", "%3B", ".", "%20", ".%20.", "%3F", "%3F.css", "/"][..])];
    prop::collection::vec((slash, word, tail), 1..5).prop_map(|parts| {
        let spelled: String =
            parts.into_iter().map(|(slash, word, tail)| format!("{slash}{}{tail}", word.concat())).collect();
        format!("/{}", spelled.strip_prefix('/').unwrap_or(&spelled))
    })
}

fn runner() -> TestRunner {
    TestRunner::new(ProptestConfig {
        cases: 6_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })
}

#[test]
fn whatever_the_upstream_makes_of_an_accepted_path_it_is_the_resource_that_was_authorized() {
    let toml = format!("{}{OTHER_APPLICATION}", application("paths.allow_encoded_slash = true", &PATTERNS));
    let policy = load(&toml, "", Policy::new).unwrap();
    let servers = prop::collection::vec(subsequence(&STEPS[..], 0..=STEPS.len()).prop_shuffle(), 6);
    let (accepted, ambiguous) = (Cell::new(0), Cell::new(0));

    let result = runner().run(&(path(), servers), |(raw, servers)| {
        match resolve(&policy, &raw) {
            Ok((forwarded, pattern)) => {
                accepted.set(accepted.get() + 1);
                for steps in servers.iter().map(Vec::as_slice).chain([&STEPS[..]]) {
                    prop_assert_eq!(served(&forwarded, steps), &pattern, "{} went upstream as {}", raw, forwarded);
                }
            }
            Err(code) => ambiguous.set(ambiguous.get() + usize::from(code == Code::AmbiguousPath)),
        }
        Ok(())
    });

    result.unwrap();
    assert!(accepted.get() > 2_000 && ambiguous.get() > 500, "{accepted:?} accepted, {ambiguous:?} ambiguous");
}

#[test]
fn normalising_twice_changes_nothing_and_leaves_no_dot_segment() {
    let any_path = prop_oneof![path(), "/\\PC{0,12}", "/[/.%2eEfF5;]{0,16}"];
    let result = runner().run(&any_path, |raw| {
        if let Ok(normal) = crate::Path::parse(&raw) {
            prop_assert_eq!(&*crate::Path::parse(&normal).unwrap(), &*normal);
            prop_assert!(!normal.contains("//") && normal.split('/').all(|segment| segment != "." && segment != ".."));
            prop_assert!(normal.parse::<http::uri::PathAndQuery>().is_ok_and(|parsed| parsed.path() == &*normal));
        }
        Ok(())
    });
    result.unwrap();
}
