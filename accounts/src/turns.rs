//! One thing at a time for each account, so that parallel requests with the right password are never counted as
//! guesses, and a sign-in cannot slip past a change to its user.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use portcullis_common::{Code, Refusal};
use tokio::sync::{Mutex, OwnedMutexGuard};

const MAX_WAIT: Duration = Duration::from_secs(10);

/// Holds an entry only for the accounts that a request is using or waiting for.
#[derive(Default)]
pub struct Turns(DashMap<String, Arc<Mutex<()>>>);

pub struct Turn<'a> {
    turns: &'a Turns,
    name: &'a str,
    guard: Option<OwnedMutexGuard<()>>,
}

impl Turns {
    /// `name` is folded.
    pub async fn take<'a>(&'a self, name: &'a str) -> Result<Turn<'a>, Refusal> {
        // Made first, so that giving up the wait also tidies the map.
        let mut turn = Turn { turns: self, name, guard: None };
        let lock = self.0.entry(name.to_owned()).or_default().clone();
        let guard = tokio::time::timeout(MAX_WAIT, lock.lock_owned()).await;
        turn.guard = Some(guard.map_err(|_| {
            Code::Busy.because("earlier requests for this account or from this address are still waiting")
        })?);
        Ok(turn)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.guard = None;
        self.turns.0.remove_if(self.name, |_, lock| Arc::strong_count(lock) == 1);
    }
}
