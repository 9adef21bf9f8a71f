//! The real values of one visitor's fields. They live for one request.

use std::collections::BTreeMap;

use portcullis_accounts::{Slot, StoredSecret, Visitor};
use portcullis_common::{Code, Digest, Refusal, Secret};
use portcullis_policy::Scope;

use super::forms::{Field, Form, Forms};
use crate::exchange::Exchange;

pub struct Values {
    scope: Scope,
    password: Option<Secret>,
    stored: BTreeMap<Slot, StoredSecret>,
}

impl Values {
    pub async fn of(exchange: &Exchange<'_>, forms: &Forms, visitor: &Visitor) -> Result<Self, Refusal> {
        let accounts = exchange.accounts();
        let reads_any = forms.all.iter().any(|form| !form.slots.is_empty());
        let stored = if reads_any { accounts.secrets_of(&visitor.user).await? } else { BTreeMap::new() };
        let password = forms.replays_password.then(|| accounts.login_password(visitor)).flatten();
        let mut groups: BTreeMap<&str, BTreeMap<&str, &str>> = BTreeMap::new();
        for (slot, secret) in &stored {
            groups.entry(&slot.group).or_default().insert(&slot.name, secret.value.expose());
        }
        let scope = exchange.app.injection.scope(&exchange.routes.policy, &visitor.user, password.as_ref());
        Ok(Self { scope: scope.with("secrets", groups), password, stored })
    }

    pub fn lacks_secrets(&self, form: &Form) -> bool {
        form.slots.iter().any(|slot| !self.stored.contains_key(slot))
    }

    /// Changes whenever the user stores one of the form's secrets.
    pub fn edition(&self, form: &Form) -> Digest {
        let editions = form.slots.iter().filter_map(|slot| self.stored.get(slot)).map(|secret| &secret.edition.0[..]);
        Digest::of_parts(&editions.collect::<Vec<_>>())
    }

    pub fn value(&self, field: &Field) -> Result<Secret, Refusal> {
        let lacking = |why: &str| Code::FormFillIncomplete.because(format!("cannot fill {:?}: {why}", field.name));
        match field.template.render(&self.scope).map_err(|error| lacking(&error.to_string()))? {
            Some(text) => Ok(text.into()),
            None if field.template.variables.is_empty() => Ok(Secret::default()),
            None if field.reads_password && self.password.is_none() => {
                Err(lacking("the session began before any application asked for its password to be kept"))
            }
            None => Err(lacking("the user lacks a value that its template reads")),
        }
    }

    /// What must not reach the browser: the secret fields as they are sent, and the secrets that they are made of.
    /// `masked` names the fields that the page itself treats as passwords.
    pub fn secrets(&self, form: &Form, masked: &[String]) -> Vec<Secret> {
        let fields = form.fields.iter().filter(|field| field.is_secret || masked.contains(&field.name));
        let stored = form.slots.iter().filter(|slot| slot.masked).filter_map(|slot| self.stored.get(slot));
        let password = self.password.iter().filter(|_| form.fields.iter().any(|field| field.reads_password));
        let parts = stored.map(|secret| &secret.value).chain(password).cloned();
        fields.filter_map(|field| self.value(field).ok()).chain(parts).filter(|secret| !secret.is_empty()).collect()
    }
}
