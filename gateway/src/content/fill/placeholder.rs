//! Placeholders: random, short-lived, good once, and only for one session, field and action.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use portcullis_accounts::Visitor;
use portcullis_common::sealing::Sealer;
use portcullis_common::{Code, Digest, Refusal, Token};
use portcullis_session_store::{CounterKey, Room};
use serde::{Deserialize, Serialize};

use crate::exchange::Exchange;

const PREFIX: &str = "portcullis-";
const LIFETIME: Duration = Duration::from_secs(2 * 60);
/// Within one `LIFETIME`, so that one session cannot fill the store.
const MAX_PAGES: u32 = 100;

/// What the store keeps for a placeholder. The value itself is worked out when it is wanted.
#[derive(Serialize, Deserialize)]
pub struct Promise {
    pub form: Digest,
    pub field: String,
    /// The name of the charset that the browser sends the form in.
    pub charset: String,
    /// Whether the page treats the field as a password.
    pub is_password: bool,
    /// Where the form was shown: a path from the host's root, with its query.
    pub page: String,
}

/// The session and the action that placeholders are bound to.
pub struct Binding<'a> {
    exchange: &'a Exchange<'a>,
    session: Digest,
    action: Digest,
}

pub fn is_placeholder(value: &[u8]) -> bool {
    let token = value.strip_prefix(PREFIX.as_bytes()).and_then(|token| str::from_utf8(token).ok());
    token.and_then(Token::decode).is_some()
}

impl<'a> Binding<'a> {
    /// `path` is normal. Browsers differ in what they escape in a query, so that is compared without its escapes.
    pub fn new(exchange: &'a Exchange<'a>, visitor: &Visitor, path: &str, query: Option<&str>) -> Self {
        let query: Vec<u8> = percent_decode_str(query.unwrap_or_default()).collect();
        let action = Digest::of_parts(&[exchange.site().url.as_bytes(), path.as_bytes(), &query]);
        Self { exchange, session: visitor.session.key, action }
    }

    /// Counts a page that is about to be filled in.
    pub async fn admit(&self) -> Result<(), Refusal> {
        let (store, now) = (&self.exchange.accounts().services.store, self.exchange.client().time);
        let pages = CounterKey { subject: self.session, aspect: Digest::of(b"filled pages") };
        let pages = store.count(pages, 1, LIFETIME, now, Room::Users).await?;
        if pages.value > MAX_PAGES {
            let refusal = Code::Throttled.because("the session asks for too many login pages");
            return Err(refusal.retry_after(pages.expires.since(now)));
        }
        Ok(())
    }

    /// `name` is the field's, in the bytes that the browser will send.
    pub async fn issue(&self, name: &[u8], promise: &Promise) -> Result<String, Refusal> {
        let (store, now) = (&self.exchange.accounts().services.store, self.exchange.client().time);
        let placeholder = format!("{PREFIX}{}", Token::random().encode());
        let record = self.sealer().seal("", promise).into();
        store.put(self.key(name, placeholder.as_bytes()), record, now + LIFETIME, Room::Users).await?;
        Ok(placeholder)
    }

    pub async fn redeem(&self, name: &[u8], placeholder: &[u8]) -> Result<Promise, Refusal> {
        let (store, now) = (&self.exchange.accounts().services.store, self.exchange.client().time);
        let record = store.take(&self.key(name, placeholder), now).await?;
        record.and_then(|record| self.sealer().open("", record)).ok_or_else(|| {
            Code::BadPlaceholder
                .because("the placeholder is spent, is late, or is for another session, field or action")
        })
    }

    /// All that a placeholder is bound to is in its key, so anywhere else it names no record at all.
    fn key(&self, name: &[u8], placeholder: &[u8]) -> Digest {
        Digest::of_parts(&[placeholder, &self.session.0, &self.action.0, name])
    }

    fn sealer(&self) -> Sealer {
        self.exchange.accounts().services.keyring.sealer("placeholder")
    }
}
