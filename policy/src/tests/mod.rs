//! Tests of the crate as its users call it, each on a configuration of its own.

mod decisions;
mod matching;
mod spellings;
mod templates;

use http::Method;
use portcullis_common::{Code, Group, User};
use portcullis_config::{Config, ConfigError};

use crate::Policy;

const BASE: &str = r#"
    [idp]
    url = "http://login.test"
    listen = ["http://127.0.0.1:1"]
    [gateway]
    listen = ["http://127.0.0.1:1"]
    [directory.corp]
    urls = ["ldap://127.0.0.1"]
    user_bases = ["dc=corp"]
    attributes = ["departmentNumber", "l"]
    [directory.lab]
    urls = ["ldap://127.0.0.1"]
    user_bases = ["dc=lab"]
"#;

/// `rules.cedar` holds `cedar`.
fn load<T>(toml: &str, cedar: &str, build: impl FnOnce(&Config) -> Result<T, ConfigError>) -> Result<T, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("portcullis.toml"), format!("version = 1\n{toml}\n{BASE}")).unwrap();
    std::fs::write(folder.path().join("rules.cedar"), cedar).unwrap();
    build(&Config::load(&folder.path().join("portcullis.toml"))?)
}

/// An application at `http://app.test` with these settings, and a public resource for each pattern.
fn application(settings: &str, patterns: &[&str]) -> String {
    let resources: String =
        patterns.iter().map(|path| format!("[[app.a.resource]]\npath = '{path}'\npublic = true\n")).collect();
    format!("[app.a]\nurl = 'http://app.test'\nupstreams = ['http://127.0.0.1:2']\n{settings}\n{resources}")
}

/// The path that goes upstream, and its application and pattern.
fn resolve(policy: &Policy, raw: &str) -> Result<(String, String), Code> {
    let target = policy.locate(&"app.test".parse().unwrap(), false, raw).map_err(|refusal| refusal.code)?;
    let matched = target.resource(&Method::GET).map_err(|refusal| refusal.code)?;
    Ok((target.path.to_string(), format!("{}{}", target.url.prefix, matched.resource.path)))
}

fn user(source: &str, name: &str, groups: &[Group], attributes: &[(&str, &str)]) -> User {
    User {
        id: User::id_in(source, name),
        source: source.into(),
        name: name.into(),
        email: None,
        groups: groups.iter().cloned().map(Into::into).collect(),
        attributes: attributes.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        edition: Default::default(),
    }
}

fn group(name: &str, namesakes_in: &[&str]) -> Group {
    let dn = Some(format!("cn={name},ou=Groups,dc=corp").into());
    Group { name: name.into(), dn, namesakes_in: namesakes_in.iter().map(|&source| source.into()).collect() }
}
