//! Which roles a user holds.

use std::collections::HashMap;
use std::sync::Arc;

use portcullis_common::user::fold;
use portcullis_common::{User, dn};
use portcullis_config::Config;

/// The roles, indexed by what grants them so that the cost follows the user's groups and not the number of roles.
#[derive(Default)]
pub struct Roles {
    roles: Vec<Role>,
    by_user: Index,
    by_group_name: Index,
    by_group_dn: Index,
    /// The roles that no index covers: those with `attributes`, or with only `from`.
    unindexed: Vec<usize>,
}

type Index = HashMap<String, Vec<usize>>;

struct Role {
    name: Arc<str>,
    from: Vec<String>,
    /// Each attribute must have one of its values.
    attributes: Vec<(String, Vec<String>)>,
}

impl Roles {
    pub(crate) fn new(config: &Config) -> Self {
        let mut roles = Self::default();
        for (index, (name, table)) in config.roles.iter().enumerate() {
            for user in table.users.iter().flatten() {
                roles.by_user.entry(fold(user)).or_default().push(index);
            }
            for group in table.groups.iter().flatten() {
                match group.contains('=') {
                    true => roles.by_group_dn.entry(dn::canonical(group)).or_default().push(index),
                    false => roles.by_group_name.entry(fold(group)).or_default().push(index),
                }
            }
            if table.attributes.is_some() || table.has_only_sources() {
                roles.unindexed.push(index);
            }
            let attributes = table.attributes.iter().flatten();
            roles.roles.push(Role {
                name: name.get_ref().0.clone(),
                from: match &table.from {
                    Some(sources) => sources.iter().map(ToString::to_string).collect(),
                    None => config.home_sources().map(str::to_owned).collect(),
                },
                attributes: attributes.map(|(k, v)| (k.to_string(), v.0.iter().map(|v| fold(v)).collect())).collect(),
            });
        }
        roles
    }

    /// The names of the user's roles, sorted.
    pub fn of(&self, user: &User) -> Vec<Arc<str>> {
        let mut held: Vec<&Role> = self.listed(&self.by_user, || fold(&user.name)).collect();
        for group in &user.groups {
            let named = self.listed(&self.by_group_name, || fold(&group.name));
            held.extend(named.filter(|role| !group.namesakes_in.iter().any(|source| role.is_open_to(source))));
            held.extend(group.dn.iter().flat_map(|dn| self.listed(&self.by_group_dn, || dn::canonical(dn))));
        }
        held.extend(self.unindexed.iter().filter_map(|&index| self.roles.get(index)).filter(|role| {
            role.attributes.iter().all(|(name, values)| user.attribute(name).any(|value| values.contains(&fold(value))))
        }));
        let mut names: Vec<_> =
            held.iter().filter(|role| role.is_open_to(&user.source)).map(|r| r.name.clone()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn listed<'a>(&'a self, index: &'a Index, key: impl FnOnce() -> String) -> impl Iterator<Item = &'a Role> {
        let found = if index.is_empty() { None } else { index.get(&key()) };
        found.into_iter().flatten().filter_map(|&index| self.roles.get(index))
    }
}

impl Role {
    fn is_open_to(&self, source: &str) -> bool {
        self.from.iter().any(|from| from == source)
    }
}
