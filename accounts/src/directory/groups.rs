//! A person's groups, and whether each one's name fits another group too.

use std::sync::Arc;
use std::time::Duration;

use ldap3::ldap_escape;
use moka::sync::Cache;
use portcullis_common::user::fold;
use portcullis_common::{Group, Refusal};

use super::entry::Entry;
use super::{Directory, Person};

const NAME: &str = "cn";
const MAX_KNOWN: u64 = 100_000;
const NAMES_AT_ONCE: usize = 50;

/// Groups by DN. It spares a search for namesakes at each login, and lets all sessions share one copy of a group.
pub struct Known(Cache<String, Arc<Group>>);

impl Known {
    pub fn new(lifetime: Duration) -> Self {
        Self(Cache::builder().max_capacity(MAX_KNOWN).time_to_live(lifetime).build())
    }
}

/// `all` is every directory, `home` among them.
pub async fn groups_of(
    person: &Person,
    home: &Directory,
    all: &[Arc<Directory>],
) -> Result<Box<[Arc<Group>]>, Refusal> {
    let (dn, name) = (ldap_escape(&person.dn), ldap_escape(&person.name));
    let entries = home.groups_where(&format!("(member={dn})(uniqueMember={dn})(memberUid={name})")).await?;
    let (mut groups, mut unknown) = (Vec::new(), Vec::new());
    for entry in &entries {
        match home.groups.0.get(&entry.dn) {
            Some(group) => groups.push(group),
            None => unknown.push(entry),
        }
    }
    for batch in unknown.chunks(NAMES_AT_ONCE) {
        let names: Vec<&str> = batch.iter().map(|entry| name_of(entry)).collect();
        let mut namesakes = Vec::new();
        for directory in all {
            namesakes.push((&directory.name, directory.groups_named(&names).await?));
        }
        for entry in batch {
            let name = fold(name_of(entry));
            let holds_another = |(directory, others): &&(&Arc<str>, Vec<Entry>)| {
                let is_itself = |other: &Entry| **directory == home.name && other.dn == entry.dn;
                others.iter().any(|other| !is_itself(other) && fold(name_of(other)) == name)
            };
            let namesakes_in =
                namesakes.iter().filter(holds_another).map(|(directory, _)| Arc::clone(directory)).collect();
            let group =
                Arc::new(Group { name: name_of(entry).into(), dn: Some(entry.dn.as_str().into()), namesakes_in });
            home.groups.0.insert(entry.dn.clone(), group.clone());
            groups.push(group);
        }
    }
    groups.sort_unstable_by(|a, b| (&a.name, &a.dn).cmp(&(&b.name, &b.dn)));
    Ok(groups.into())
}

impl Directory {
    pub async fn groups_named(&self, names: &[&str]) -> Result<Vec<Entry>, Refusal> {
        self.groups_where(&names.iter().map(|name| format!("({NAME}={})", ldap_escape(*name))).collect::<String>())
            .await
    }

    async fn groups_where(&self, alternatives: &str) -> Result<Vec<Entry>, Refusal> {
        let filter = format!("(&(|{alternatives}){})", self.profile.group_filter);
        self.search(&self.profile.group_bases, &filter, &[NAME.to_owned()], None).await
    }
}

fn name_of(group: &Entry) -> &str {
    group.main_text(NAME).unwrap_or(&group.dn)
}
