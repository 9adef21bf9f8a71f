//! Where a kind of directory keeps things, with the operator's overrides.

use std::sync::Arc;

use portcullis_config::{self as config, Attribute, Config, ConfigError, DirectoryKind, Spanned};

#[derive(PartialEq)]
pub struct Profile {
    pub user_bases: Vec<String>,
    pub group_bases: Vec<String>,
    pub user_filter: String,
    pub group_filter: String,
    pub name_attribute: String,
    pub id_attribute: String,
    pub email_attribute: String,
    pub group_attribute: Option<String>,
    /// The ones that roles, templates and policies may read.
    pub attributes: Vec<Arc<str>>,
    /// All that a search for a user asks for.
    pub wanted: Vec<String>,
}

struct Defaults {
    user_filter: &'static str,
    group_filter: &'static str,
    name: &'static str,
    id: &'static str,
    email: &'static str,
}

const OPENLDAP: Defaults = Defaults {
    user_filter: "(|(objectClass=person)(objectClass=posixAccount))",
    group_filter: "(|(objectClass=groupOfNames)(objectClass=groupOfUniqueNames)(objectClass=posixGroup))",
    name: "uid",
    id: "entryUUID",
    email: "mail",
};

impl Profile {
    pub fn new(config: &Config, table: &config::Directory) -> Result<Self, ConfigError> {
        let defaults = match table.kind {
            DirectoryKind::OpenLdap => OPENLDAP,
        };
        let name = |own: &Option<Attribute>, default: &str| own.as_ref().map_or(default, |own| &own.0).to_owned();
        let names = [
            name(&table.name_attribute, defaults.name),
            name(&table.id_attribute, defaults.id),
            name(&table.email_attribute, defaults.email),
        ];
        let declared = table.attributes.iter().map(|attribute| &attribute.0);
        let group_attribute = table.group_attribute.as_ref().map(|attribute| attribute.0.clone());
        let wanted = names.iter().cloned().chain(group_attribute.clone()).chain(declared.clone().cloned()).collect();
        let [name_attribute, id_attribute, email_attribute] = names;
        Ok(Self {
            user_bases: table.user_bases.get_ref().clone(),
            group_bases: table.group_bases.clone(),
            user_filter: filter(config, table.user_filter.as_ref(), defaults.user_filter)?,
            group_filter: filter(config, table.group_filter.as_ref(), defaults.group_filter)?,
            name_attribute,
            id_attribute,
            email_attribute,
            group_attribute,
            attributes: declared.map(|name| name.as_str().into()).collect(),
            wanted,
        })
    }
}

fn filter(config: &Config, own: Option<&Spanned<String>>, default: &str) -> Result<String, ConfigError> {
    let Some(own) = own else { return Ok(default.to_owned()) };
    let text = own.get_ref().trim();
    if !text.starts_with('(') || ldap3::parse_filter(text).is_err() {
        return Err(config.error(own, "this is not an LDAP filter", format!("write one such as {default:?}")));
    }
    Ok(text.to_owned())
}
