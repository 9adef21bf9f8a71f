//! How a session's login to an application stands, kept in the session store so that any node can take the next step.

use std::time::Duration;

use portcullis_accounts::Visitor;
use portcullis_common::sealing::Sealer;
use portcullis_common::{Digest, Refusal};
use portcullis_session_store::{CounterKey, Room};
use serde::{Deserialize, Serialize};

use super::forms::Form;
use super::values::Values;
use crate::exchange::Exchange;

/// For a browser to follow one redirect.
const TRAIL_LIFETIME: Duration = Duration::from_secs(30);
/// Stops the loops whose failure we cannot see, such as one through a page that moves on by itself.
const ALLOWANCE: u32 = 25;
/// Out of the allowance, so that five tries use it up.
const TRY_COST: i32 = 5;
/// For a try that looks like a success, as each does when a browser restores many tabs.
const LIKELY_SUCCESS_COST: i32 = 1;
const TRIES_WINDOW: Duration = Duration::from_secs(5 * 60);

/// Marks the answer to a submitted form, and each page that it redirects to. Another tab's requests have none.
#[derive(Serialize, Deserialize)]
pub struct Trail {
    pub form: Digest,
    /// Where the form was shown.
    pub page: String,
    /// The fields that the page treats as passwords.
    pub masked: Vec<String>,
}

/// One session's tries at one form, with one edition of its secrets: new secrets start afresh.
pub struct Tries<'a> {
    exchange: &'a Exchange<'a>,
    sent: CounterKey,
    failed: CounterKey,
    session_lifetime: Duration,
}

impl Trail {
    /// The trail that leads to this request.
    pub async fn pick_up(exchange: &Exchange<'_>, visitor: &Visitor) -> Result<Option<Self>, Refusal> {
        let key = key(exchange, visitor, &exchange.target.path);
        let record = exchange.accounts().services.store.take(&key, exchange.client().time).await?;
        Ok(record.and_then(|record| sealer(exchange).open("", record)))
    }

    /// `path` is normal.
    pub async fn leave_at(&self, exchange: &Exchange<'_>, visitor: &Visitor, path: &str) -> Result<(), Refusal> {
        let (record, expires) = (sealer(exchange).seal("", self).into(), exchange.client().time + TRAIL_LIFETIME);
        Ok(exchange.accounts().services.store.put(key(exchange, visitor, path), record, expires, Room::Users).await?)
    }
}

impl<'a> Tries<'a> {
    pub fn new(exchange: &'a Exchange<'a>, visitor: &Visitor, form: &Form, values: &Values) -> Self {
        let (application, edition) = (exchange.app.name.as_bytes(), values.edition(form));
        let [sent, failed] = ["sent", "failed"].map(|what| CounterKey {
            subject: visitor.session.key,
            aspect: Digest::of_parts(&[what.as_bytes(), application, &form.id.0, &edition.0]),
        });
        Self { exchange, sent, failed, session_lifetime: visitor.session.login.lifetime }
    }

    pub async fn note_sent(&self) -> Result<(), Refusal> {
        self.add(self.sent, TRY_COST, TRIES_WINDOW).await.map(drop)
    }

    pub async fn note_likely_success(&self) -> Result<(), Refusal> {
        self.add(self.sent, LIKELY_SUCCESS_COST - TRY_COST, TRIES_WINDOW).await.map(drop)
    }

    /// It stands until the user acts, so that a reload does not send a wrong password again and lock their account.
    pub async fn note_failure(&self) -> Result<(), Refusal> {
        self.add(self.failed, 1, self.session_lifetime).await.map(drop)
    }

    pub async fn has_failed(&self) -> Result<bool, Refusal> {
        Ok(self.add(self.failed, 0, self.session_lifetime).await? > 0)
    }

    pub async fn are_used_up(&self) -> Result<bool, Refusal> {
        Ok(self.add(self.sent, 0, TRIES_WINDOW).await? >= ALLOWANCE)
    }

    pub async fn forget(&self) -> Result<(), Refusal> {
        self.add(self.sent, i32::MIN, TRIES_WINDOW).await?;
        self.add(self.failed, i32::MIN, self.session_lifetime).await.map(drop)
    }

    async fn add(&self, key: CounterKey, by: i32, window: Duration) -> Result<u32, Refusal> {
        let (store, now) = (&self.exchange.accounts().services.store, self.exchange.client().time);
        Ok(store.count(key, by, window, now, Room::Users).await?.value)
    }
}

fn key(exchange: &Exchange<'_>, visitor: &Visitor, path: &str) -> Digest {
    Digest::of_parts(&[b"trail", &visitor.session.key.0, exchange.site().url.as_bytes(), path.as_bytes()])
}

fn sealer(exchange: &Exchange<'_>) -> Sealer {
    exchange.accounts().services.keyring.sealer("form fill trail")
}
