//! `[directory.NAME]`: an LDAP directory whose users may sign in.

use std::num::NonZeroU16;

use portcullis_common::user::LOCAL;
use serde::Deserialize;
use url::Url;

use crate::values::yes;
use crate::{Config, ConfigError, FileName, Period, SecretSource, Spanned, urls};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Directory {
    #[serde(default)]
    pub kind: DirectoryKind,
    pub urls: Spanned<Vec<Spanned<LdapUrl>>>,
    /// For `ldap://` URLs. By default it is used wherever TLS is required.
    pub start_tls: Option<bool>,
    #[serde(default = "yes")]
    pub require_tls: bool,
    #[serde(default)]
    pub trust: Vec<FileName>,
    pub bind_dn: Option<Spanned<String>>,
    pub bind_password: Option<Spanned<SecretSource>>,
    pub user_bases: Spanned<Vec<String>>,
    #[serde(default)]
    pub group_bases: Vec<String>,
    #[serde(default)]
    pub attributes: Vec<Attribute>,
    pub user_filter: Option<Spanned<String>>,
    pub group_filter: Option<Spanned<String>>,
    pub name_attribute: Option<Attribute>,
    pub id_attribute: Option<Attribute>,
    pub email_attribute: Option<Attribute>,
    /// The user's attribute that lists their groups. Without one, the groups are searched for the user.
    pub group_attribute: Option<Attribute>,
    #[serde(default = "load_threshold")]
    pub load_threshold: NonZeroU16,
    #[serde(default = "timeout")]
    pub timeout: Period,
    #[serde(default = "recheck")]
    pub recheck: Period,
    #[serde(default = "max_stale")]
    pub max_stale: Period,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum DirectoryKind {
    #[default]
    #[serde(rename = "openldap")]
    OpenLdap,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct LdapUrl(pub Url);

impl TryFrom<String> for LdapUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = urls::parse(&text, &["ldaps", "ldap"], "ldaps://ldap.example.com")?;
        if !matches!(url.path(), "" | "/") {
            return Err("the URL names only the server; put the base in `user_bases`".to_owned());
        }
        Ok(Self(url))
    }
}

/// The name of an LDAP attribute, safe to put in a filter.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Attribute(pub String);

impl TryFrom<String> for Attribute {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if !name.starts_with(|c: char| c.is_ascii_alphabetic())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            return Err(format!("{name:?} is not an attribute's name; write one such as \"departmentNumber\""));
        }
        Ok(Self(name))
    }
}

impl Directory {
    pub fn uses_start_tls(&self, url: &LdapUrl) -> bool {
        url.0.scheme() == "ldap" && self.start_tls.unwrap_or(self.require_tls && !urls::is_loopback(&url.0))
    }

    pub fn is_encrypted(&self, url: &LdapUrl) -> bool {
        url.0.scheme() == "ldaps" || self.uses_start_tls(url)
    }
}

impl Config {
    pub(crate) fn validate_directories(&self) -> Result<(), ConfigError> {
        for (name, directory) in &self.directories {
            if name.get_ref().eq_ignore_ascii_case(LOCAL) {
                return Err(self.error(
                    name,
                    "`local` is the source of local users",
                    "give the directory another name",
                ));
            }
            self.require_some(&directory.urls, "ldaps://ldap.example.com")?;
            self.require_some(&directory.user_bases, "ou=people,dc=example,dc=com")?;
            if directory.bind_dn.is_some() != directory.bind_password.is_some() {
                let remedy = "set both, or neither to search anonymously";
                return Err(self.error(name, "`bind_dn` and `bind_password` go together", remedy));
            }
            for url in directory.urls.get_ref() {
                if directory.require_tls
                    && !directory.is_encrypted(url.get_ref())
                    && !urls::is_loopback(&url.get_ref().0)
                {
                    let remedy = "use ldaps://, remove `start_tls = false`, or set `require_tls = false`";
                    return Err(self.error(url, "passwords would cross the network in the clear", remedy));
                }
            }
        }
        Ok(())
    }
}

fn load_threshold() -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add(63)
}

fn timeout() -> Period {
    Period::seconds(5)
}

fn recheck() -> Period {
    Period::seconds(300)
}

fn max_stale() -> Period {
    Period::seconds(3_600)
}
