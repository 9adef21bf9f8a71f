//! A request that nothing stored can answer as it is: it waits for a like request's fetch, or makes its own.

use std::sync::Arc;

use http::Response;
use portcullis_common::metrics::Gauge;
use portcullis_common::shedding::Share;
use portcullis_common::{Clock, Code, Refusal, Time};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::answer;
use super::entry::{Entry, Head, Terms, has_validator};
use super::flight::{Flight, Progress, Ticket};
use super::freshness::Usable;
use super::outcome::{Outcome, Why};
use super::request::Request;
use super::scope::Scope;
use super::store::Key;
use crate::Body;
use crate::exchange::Exchange;
use crate::upstream::Origin;

/// It owns what it needs, and so can outlive its request.
#[derive(Clone)]
pub struct Miss {
    pub scope: Arc<Scope>,
    pub key: Key,
    pub request: Arc<Request>,
    pub origin: Origin,
    pub clock: Clock,
}

/// What is stored for the request, and why that is not enough.
pub struct Known {
    pub entry: Option<Arc<Entry>>,
    pub why: Why,
}

enum Turn {
    /// It was stored since the first look.
    Found(Arc<Entry>, Usable),
    Wait(watch::Receiver<Progress>, Why, Share),
    Fetch(Ticket, Known),
}

enum Waited {
    Answered(Response<Body>),
    /// The response varies, and is for other requests than this one.
    Varies(Arc<Terms>),
    Abandoned,
    InVain,
}

impl Miss {
    pub fn new(exchange: &Exchange<'_>, scope: &Arc<Scope>, origin: Origin, request: Request) -> Self {
        // The size of the routes in force: a request from before a reload must not change it back.
        scope.store.resize(exchange.gateway.routes().cache.size);
        let (key, clock) = (scope.key_of(exchange).owned(), exchange.accounts().services.clock.clone());
        Self { scope: scope.clone(), key, request: Arc::new(request), origin, clock }
    }

    pub async fn resolve(self) -> Result<Response<Body>, Refusal> {
        let needs = &self.request.needs;
        if needs.directives.only_if_cached {
            self.scope.counters.count(Outcome::Fetched { why: Why::Request, is_stored: false });
            return Err(Code::UpstreamTimeout.because("the request says `only-if-cached`, and nothing stored fits"));
        }
        let deadline = Instant::now() + self.scope.settings.max_wait.0;
        let insists = needs.directives.no_cache || needs.directives.max_age.is_some_and(|age| age.is_zero());
        // The start of a range may be far into a body that is still arriving.
        let (mut may_wait, mut varying) = (!insists && !needs.has_range, None);
        loop {
            let now = self.clock.now();
            match self.take_turn(may_wait, varying.as_deref(), now) {
                Turn::Found(entry, usable) => return Ok(answer::hit(&self.scope, &entry, &self.request, usable, now)),
                Turn::Fetch(ticket, known) => {
                    let why = known.why;
                    let result = self.forward(ticket, known).await;
                    let failed = Outcome::Fetched { why, is_stored: false };
                    self.scope.counters.count(result.as_ref().map_or(failed, |(_, outcome)| *outcome));
                    return result.map(|(response, _)| response);
                }
                Turn::Wait(progress, why, _place) => match self.wait(progress, deadline).await {
                    Waited::Answered(mut response) => {
                        let outcome = Outcome::Collapsed { why };
                        self.scope.counters.count(outcome);
                        outcome.replace_in(response.headers_mut());
                        return Ok(response);
                    }
                    Waited::Varies(terms) => may_wait = varying.replace(terms).is_none(),
                    Waited::Abandoned => may_wait = Instant::now() < deadline,
                    Waited::InVain => may_wait = false,
                },
            }
        }
    }

    /// Fetches the whole response for the cache alone, unless that is being done already.
    pub fn fetch_in_background(mut self) {
        let (store, now) = (self.scope.store.clone(), self.clock.now());
        let Some(task) = store.start_task() else { return };
        let started = store.flights.with(&self.key.clone(), |flights| {
            let (known, varying) = self.look_up(now);
            let is_fresh = known.entry.as_ref().is_some_and(|entry| entry.head.freshness.staleness(now).is_none());
            if is_fresh || self.leader_among(flights, varying.as_deref()).is_some() {
                return None;
            }
            self.request = Arc::new(self.request.for_whole());
            Some((Ticket::issue(&store, &self.key, flights, &self.request, true), known))
        });
        if let Some((ticket, known)) = started {
            tokio::spawn(async move {
                if let Err(refusal) = self.forward(ticket, known).await {
                    tracing::debug!(application = &*self.scope.name, "a fetch for the cache failed: {refusal}");
                }
                drop(task);
            });
        }
    }

    /// With the URL locked, so that neither a fill that ends nor a purge comes between looking and deciding.
    fn take_turn(&self, may_wait: bool, varying: Option<&Terms>, now: Time) -> Turn {
        let (store, needs) = (&self.scope.store, &self.request.needs);
        let is_shared = !store.flights.is_unshared(&self.key, &self.request, now);
        store.flights.with(&self.key, |flights| {
            let (known, stored_varying) = self.look_up(now);
            if let Some(entry) = &known.entry
                && let Some(usable) = entry.head.freshness.usable(&needs.directives, now)
            {
                return Turn::Found(entry.clone(), usable);
            }
            if may_wait
                && is_shared
                && let Some(leader) = self.leader_among(flights, varying.or(stored_varying.as_deref()))
                && let Some(place) = store.flights.start_waiting()
            {
                return Turn::Wait(leader.progress.subscribe(), known.why, place);
            }
            let validates = known.entry.as_ref().is_some_and(|entry| has_validator(&entry.head.headers));
            let is_whole = !self.request.is_head() && !needs.has_range && (validates || !needs.is_conditional);
            Turn::Fetch(Ticket::issue(store, &self.key, flights, &self.request, is_whole), known)
        })
    }

    /// Also the terms of the URL's latest response, which tell what the next one is likely to vary on.
    fn look_up(&self, now: Time) -> (Known, Option<Arc<Terms>>) {
        let variants = self.scope.store.variants(&self.key).unwrap_or_default();
        let entry = variants.iter().find(|entry| entry.terms.cover(&self.request)).cloned();
        let why = match &entry {
            Some(entry) if entry.head.freshness.staleness(now).is_some() => Why::Stale,
            Some(_) => Why::Request,
            // Nothing tells a stranger what has been stored for those who are signed in.
            None if variants.iter().any(|entry| entry.terms.variant.is_for(&self.request)) => Why::VaryMiss,
            None => Why::UriMiss,
        };
        (Known { entry, why }, variants.first().map(|entry| entry.terms.clone()))
    }

    fn leader_among<'a>(&self, flights: &'a [Arc<Flight>], varying: Option<&Terms>) -> Option<&'a Arc<Flight>> {
        flights.iter().find(|flight| {
            flight.is_open
                && flight.request.is_like(&self.request)
                && varying.is_none_or(|terms| terms.variant.joins(&flight.request, &self.request))
        })
    }

    async fn wait(&self, mut progress: watch::Receiver<Progress>, deadline: Instant) -> Waited {
        let _counted = Waiting::new(&self.scope.store.meters.waiting);
        loop {
            let (seen, now) = (progress.borrow_and_update().clone(), self.clock.now());
            match &seen {
                Progress::Asking => {}
                Progress::Unshared => return Waited::InVain,
                Progress::Abandoned => return Waited::Abandoned,
                Progress::Complete(entry) => {
                    let answered = || Waited::Answered(answer::whole(&entry.head, &entry.body, &self.request, now));
                    return self.objection(&entry.head, &entry.terms, now).unwrap_or_else(answered);
                }
                Progress::Filling(admitted, fill) => {
                    let (head, terms) = &**admitted;
                    if let Some(objection) = self.objection(head, terms, now) {
                        return objection;
                    }
                    let streamed = || Some(answer::with_body(head, fill.as_ref()?.reader(), now));
                    if let Some(response) = answer::without_content(head, &self.request, now).or_else(streamed) {
                        return Waited::Answered(response);
                    }
                }
            }
            if !matches!(timeout_at(deadline, progress.changed()).await, Ok(Ok(()))) {
                // A body of unknown length that takes this long may never end.
                if matches!(seen, Progress::Filling(..)) {
                    self.scope.store.flights.note_unshared(&self.key, &self.request, now);
                }
                return Waited::InVain;
            }
        }
    }

    /// A waiter is given only what it would be given from the store (RFC 9111, section 4).
    fn objection(&self, head: &Head, terms: &Arc<Terms>, now: Time) -> Option<Waited> {
        if !terms.cover(&self.request) {
            return Some(Waited::Varies(terms.clone()));
        }
        head.freshness.usable(&self.request.needs.directives, now).is_none().then_some(Waited::InVain)
    }
}

/// Counts a waiter until it is dropped, as it is when its client leaves.
struct Waiting<'a>(&'a Gauge);

impl<'a> Waiting<'a> {
    fn new(gauge: &'a Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
