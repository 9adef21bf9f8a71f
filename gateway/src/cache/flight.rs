//! The fetches under way: so that like requests can wait for one, and so that a purge can stop one from being stored.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use dashmap::mapref::entry::Entry as Slot;
use portcullis_common::Time;
use portcullis_common::shedding::{Load, Share};
use tokio::sync::watch;

use super::entry::{Entry, Head, Terms};
use super::fill::Fill;
use super::request::Request;
use super::store::{Key, Store};

/// Past this many, a request asks for itself.
const MAX_WAITERS: usize = 16_384;
/// How many URLs are remembered as not worth waiting for, and for how long.
const MAX_UNSHARED: u64 = 32_768;
const UNSHARED_FOR: Duration = Duration::from_secs(600);

pub struct Flights {
    by_url: DashMap<Key, Vec<Arc<Flight>>>,
    waiters: Load,
    /// Until when, by a hash. A collision costs no more than a fetch that could have been saved.
    unshared: moka::sync::Cache<u64, Time>,
    hasher: RandomState,
}

pub struct Flight {
    pub request: Arc<Request>,
    /// Whether it asks for the whole response, so that others may wait for it.
    pub is_open: bool,
    pub progress: watch::Sender<Progress>,
}

#[derive(Clone)]
pub enum Progress {
    Asking,
    /// The body can be followed only if its length is known, and so is known to fit.
    Filling(Arc<(Head, Arc<Terms>)>, Option<Arc<Fill>>),
    Complete(Arc<Entry>),
    /// It brought nothing for anyone else.
    Unshared,
    /// Its client left before the upstream answered.
    Abandoned,
}

/// The right to store what one fetch brings, unless the URL is purged first.
pub struct Ticket {
    store: Arc<Store>,
    key: Key,
    flight: Arc<Flight>,
}

impl Flights {
    pub fn new() -> Self {
        let unshared = moka::sync::Cache::builder()
            .max_capacity(MAX_UNSHARED)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .build();
        Self { by_url: DashMap::new(), waiters: Load::default(), unshared, hasher: RandomState::new() }
    }

    /// Runs `work` with the URL locked. It must not drop a `Ticket`.
    pub fn with<T>(&self, key: &Key, work: impl FnOnce(&mut Vec<Arc<Flight>>) -> T) -> T {
        let mut slot = match self.by_url.entry(key.clone()) {
            Slot::Occupied(slot) => slot,
            Slot::Vacant(slot) => slot.insert_entry(Vec::new()),
        };
        let result = work(slot.get_mut());
        if slot.get().is_empty() {
            slot.remove();
        }
        result
    }

    /// Voids the URL's tickets, and runs `then` before another can be issued.
    pub fn void<T>(&self, key: &Key, then: impl FnOnce() -> T) -> T {
        self.with(key, |flights| {
            flights.clear();
            then()
        })
    }

    pub fn keys(&self, is_meant: impl Fn(&Key) -> bool) -> Vec<Key> {
        self.by_url.iter().filter(|slot| is_meant(slot.key())).map(|slot| slot.key().clone()).collect()
    }

    pub fn start_waiting(&self) -> Option<Share> {
        self.waiters.try_take(1, MAX_WAITERS)
    }

    /// Whether the last answer to such a request was of no use to others, so that waiting would only delay them.
    pub fn is_unshared(&self, key: &Key, request: &Request, now: Time) -> bool {
        self.unshared.get(&self.hash(key, request)).is_some_and(|until| now < until)
    }

    pub fn note_unshared(&self, key: &Key, request: &Request, now: Time) {
        if !self.is_unshared(key, request, now + UNSHARED_FOR / 2) {
            self.unshared.insert(self.hash(key, request), now + UNSHARED_FOR);
        }
    }

    pub fn note_shared(&self, key: &Key, request: &Request) {
        self.unshared.invalidate(&self.hash(key, request));
    }

    fn hash(&self, key: &Key, request: &Request) -> u64 {
        self.hasher.hash_one((key, request.needs.audience, request.needs.has_authorization))
    }
}

impl Ticket {
    /// Adds a flight to those of the URL, which the caller has locked.
    pub fn issue(
        store: &Arc<Store>,
        key: &Key,
        flights: &mut Vec<Arc<Flight>>,
        request: &Arc<Request>,
        is_open: bool,
    ) -> Self {
        let flight =
            Arc::new(Flight { request: request.clone(), is_open, progress: watch::Sender::new(Progress::Asking) });
        flights.push(flight.clone());
        Self { store: store.clone(), key: key.clone(), flight }
    }

    pub fn announce(&self, progress: Progress) {
        self.flight.progress.send_replace(progress);
    }

    /// Ends the flight with the store as it is. Returns whether the ticket was still good.
    pub fn give_up(self) -> bool {
        let was_good = self.store.flights.with(&self.key, |flights| self.leave(flights));
        self.announce(Progress::Unshared);
        was_good
    }

    /// Stores `entry`, or with `None` removes what it would have replaced.
    pub fn redeem(self, entry: Option<Arc<Entry>>) {
        self.store.flights.with(&self.key, |flights| {
            if self.leave(flights) {
                self.store.replace(&self.key, &self.flight.request, entry.clone());
            }
        });
        self.announce(entry.map_or(Progress::Unshared, Progress::Complete));
        self.store.settle();
    }

    /// Whether the flight was still there.
    fn leave(&self, flights: &mut Vec<Arc<Flight>>) -> bool {
        let place = flights.iter().position(|flight| Arc::ptr_eq(flight, &self.flight));
        place.map(|place| flights.swap_remove(place)).is_some()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.store.flights.with(&self.key, |flights| self.leave(flights));
        self.flight.progress.send_modify(|progress| match progress {
            Progress::Asking => *progress = Progress::Abandoned,
            Progress::Filling(..) => *progress = Progress::Unshared,
            Progress::Complete(_) | Progress::Unshared | Progress::Abandoned => {}
        });
    }
}
