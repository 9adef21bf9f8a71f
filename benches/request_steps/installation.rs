//! What the benchmarks work on: 51 applications, 101 policies and roles, and users in ten groups.

use std::fmt::Write;
use std::fs;

use anyhow::Result;
use http::uri::Authority;
use portcullis_common::{Group, User};
use portcullis_config::Config;
use portcullis_policy::Policy;

const ROLES: usize = 101;

const START: &str = r#"
version = 1
idp = { url = "http://localhost:9080", listen = ["http://127.0.0.1:9080"] }
gateway = { listen = ["http://127.0.0.1:8080"] }
"#;

/// The patterns that each policy guards, below a folder of its own.
const PATTERNS: [&str; 4] = ["/*", "/about", "/*.php", "/reports/*"];

/// The application whose `/area0/` needs the role of `group0`, and whose `/area1/` that of `group1`.
pub fn host() -> Authority {
    Authority::from_static("app0.localhost:8080")
}

pub fn policy() -> Result<Policy> {
    let folder = tempfile::tempdir()?;
    let mut text = START.to_owned();
    for n in 0..ROLES {
        let app = format!("app{}", n / 2);
        let permit = format!(r#"permit (principal in Role::"role{n}", action, resource)"#);
        fs::write(folder.path().join(format!("{n}.cedar")), permit + r#" when { context.method == "GET" };"#)?;
        writeln!(text, "[role.role{n}]\ngroups = ['group{n}']")?;
        if n % 2 == 0 {
            writeln!(text, "[app.{app}]\nurl = 'http://{app}.localhost:8080'\nupstreams = ['http://127.0.0.1:3000']")?;
        }
        for pattern in PATTERNS {
            writeln!(text, "[[app.{app}.resource]]\npath = '/area{n}{pattern}'\npolicies = ['{n}.cedar']")?;
        }
    }
    let file = folder.path().join("portcullis.toml");
    fs::write(&file, text)?;
    Ok(Policy::new(&Config::load(&file)?)?)
}

pub fn user(number: usize) -> User {
    let name = format!("user{number}");
    User {
        id: User::id_in("local", &name),
        source: "local".into(),
        email: Some(format!("{name}@example.com").into()),
        name: name.into(),
        groups: (0..10).map(|n| Group::local(&format!("group{n}"))).collect(),
        attributes: Box::default(),
        edition: Default::default(),
    }
}
