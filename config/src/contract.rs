//! Contracts: what someone must prove, and how long the proof lasts.

use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::{Config, ConfigError, OneOf, Period, Spanned};

/// The default contract, and the one that the portal needs.
pub const FORM: &str = "form";
/// The contract that the gateway answers by itself, with a 401.
pub const BASIC: &str = "basic";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Password,
}

#[derive(Clone, Debug)]
pub struct Contract {
    pub name: Arc<str>,
    /// All of these, each a choice among methods.
    pub methods: Vec<Vec<Method>>,
    pub level: u8,
    pub idle_timeout: Duration,
    pub lifetime: Duration,
    pub require_tls: bool,
}

impl Contract {
    pub fn is_basic(&self) -> bool {
        &*self.name == BASIC
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct ContractTable {
    methods: Option<Spanned<Vec<OneOf<Method>>>>,
    level: Option<NonZeroU8>,
    idle_timeout: Option<Period>,
    lifetime: Option<Period>,
    require_tls: Option<bool>,
}

impl ContractTable {
    fn resolve(&self, name: &str) -> Contract {
        let steps = self.methods.as_ref().map(|steps| steps.get_ref().iter().map(|step| step.0.clone()).collect());
        Contract {
            name: name.into(),
            methods: steps.unwrap_or_else(|| vec![vec![Method::Password]]),
            level: self.level.map_or(1, NonZeroU8::get),
            idle_timeout: self.idle_timeout.unwrap_or(Period::seconds(3_600)).0,
            lifetime: self.lifetime.unwrap_or(Period::seconds(12 * 3_600)).0,
            require_tls: self.require_tls.unwrap_or(true),
        }
    }
}

impl Config {
    /// The built-in contracts and the file's, by name.
    pub fn contracts(&self) -> BTreeMap<Arc<str>, Arc<Contract>> {
        let built_in = [FORM, BASIC].map(|name| ContractTable::default().resolve(name));
        let written = self.contracts.iter().map(|(name, table)| table.resolve(name.get_ref()));
        built_in.into_iter().chain(written).map(|contract| (contract.name.clone(), Arc::new(contract))).collect()
    }

    pub(crate) fn validate_contracts(&self) -> Result<(), ConfigError> {
        for (name, table) in &self.contracts {
            let built_in = [FORM, BASIC].contains(&&**name.get_ref());
            if table.methods.as_ref().map_or(!built_in, |steps| steps.get_ref().is_empty()) {
                return Err(self.error(
                    name,
                    format!("contract `{name}` has no methods"),
                    r#"add methods = ["password"]"#,
                ));
            }
        }
        Ok(())
    }
}
