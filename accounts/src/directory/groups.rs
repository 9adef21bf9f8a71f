//! A person's groups, and whether each one's name fits another group too.

use std::sync::Arc;
use std::time::Duration;

use ldap3::ldap_escape;
use moka::sync::Cache;
use portcullis_common::user::fold;
use portcullis_common::{Group, Refusal, dn};

use super::entry::Entry;
use super::{Directory, Person};

const NAME: &str = "cn";
const MAX_KNOWN: u64 = 100_000;
const NAMES_AT_ONCE: usize = 50;

/// Groups by DN. It spares a search for namesakes at each login, and lets all sessions share one copy of a group.
/// `None` for a DN that is no group within `group_bases`.
pub struct Known(Cache<String, Option<Arc<Group>>>);

struct Membership<'a> {
    dn: &'a str,
    /// `None` where only the user's entry has named the group, which is yet to be found.
    name: Option<&'a str>,
}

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
    let listed;
    let memberships: Vec<Membership<'_>> = match &person.member_of {
        Some(dns) => dns.iter().map(|dn| Membership { dn, name: None }).collect(),
        None => {
            let (dn, name) = (ldap_escape(&person.dn), ldap_escape(&person.name));
            listed = home.groups_where(&format!("(member={dn})(uniqueMember={dn})(memberUid={name})")).await?;
            listed.iter().map(|entry| Membership { dn: &entry.dn, name: Some(name_of(entry)) }).collect()
        }
    };
    let (mut groups, mut unknown) = (Vec::new(), Vec::new());
    for membership in memberships {
        match home.groups.0.get(membership.dn) {
            Some(group) => groups.extend(group),
            None => unknown.push(membership),
        }
    }
    for batch in unknown.chunks(NAMES_AT_ONCE) {
        groups.extend(Box::pin(learn(batch, home, all)).await?);
    }
    groups.sort_unstable_by(|a, b| (&a.name, &a.dn).cmp(&(&b.name, &b.dn)));
    Ok(groups.into())
}

/// Looks the groups up by name in every directory, and remembers them.
async fn learn(batch: &[Membership<'_>], home: &Directory, all: &[Arc<Directory>]) -> Result<Vec<Arc<Group>>, Refusal> {
    let names: Vec<String> =
        batch.iter().map(|group| group.name.map_or_else(|| dn::first_value(group.dn), str::to_owned)).collect();
    let mut found = Vec::new();
    for directory in all {
        let entries = directory.groups_named(&names.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        found.extend(entries.into_iter().map(|entry| (&directory.name, dn::canonical(&entry.dn), entry)));
    }
    let mut groups = Vec::new();
    for membership in batch {
        let own_dn = dn::canonical(membership.dn);
        let (itself, others): (Vec<_>, Vec<_>) =
            found.iter().partition(|(source, dn, _)| **source == home.name && *dn == own_dn);
        let group = membership.name.or(itself.first().map(|(_, _, entry)| name_of(entry))).map(|name| {
            let namesakes = others.iter().filter(|(_, _, other)| fold(name_of(other)) == fold(name));
            let mut namesakes_in: Vec<Arc<str>> = namesakes.map(|(source, _, _)| Arc::clone(source)).collect();
            namesakes_in.dedup();
            Arc::new(Group { name: name.into(), dn: Some(membership.dn.into()), namesakes_in: namesakes_in.into() })
        });
        home.groups.0.insert(membership.dn.to_owned(), group.clone());
        groups.extend(group);
    }
    Ok(groups)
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
