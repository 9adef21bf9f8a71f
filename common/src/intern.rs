//! Text from the configuration that goes into headers on every request.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use http::{HeaderName, HeaderValue};

/// The same value, in a form that is copied without counting references on a line that all workers share.
pub fn value(value: HeaderValue) -> HeaderValue {
    value.to_str().map(lasting).map_or(value.clone(), HeaderValue::from_static)
}

pub fn name(name: &HeaderName) -> HeaderName {
    HeaderName::from_static(lasting(name.as_str()))
}

/// Each distinct text is kept once for as long as the process runs, so it must never come from a request.
fn lasting(text: &str) -> &'static str {
    static KEPT: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let text = kept.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
    kept.insert(text);
    text
}
