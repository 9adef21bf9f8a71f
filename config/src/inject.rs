//! `[app.NAME.inject]`: what the application is told about the user. The values are templates.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Spanned;

pub type Templates = BTreeMap<Spanned<String>, Spanned<String>>;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Inject {
    pub headers: Templates,
    pub query: Templates,
    pub cookies: Templates,
    pub basic: Option<BasicCredentials>,
    /// Patterns for the groups that this application may see. By default it sees all.
    pub groups: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BasicCredentials {
    pub username: Spanned<String>,
    pub password: Spanned<String>,
}
