//! Asking the upstream, and keeping what may be kept of its answer (RFC 9111, sections 3 and 4.3).

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{AGE, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::response::Parts;
use http::{Response, StatusCode};
use http_body::Body as _;
use portcullis_common::Refusal;

use super::directives::{Directives, number};
use super::entry::{Entry, Head, Terms, admit, has_validator};
use super::fill::Fill;
use super::flight::{Progress, Ticket};
use super::freshness::{Freshness, Trip, only};
use super::miss::{Known, Miss};
use super::outcome::{Outcome, Why};
use super::{answer, range};
use crate::upstream::Outbound;
use crate::{Body, body};

impl Miss {
    /// The response has its `Cache-Status`, and the extensions of the upstream's, which are never stored.
    pub async fn forward(&self, ticket: Ticket, known: Known) -> Result<(Response<Body>, Outcome), Refusal> {
        let Known { entry, why } = known;
        let validated = entry.as_deref().filter(|entry| has_validator(&entry.head.headers));
        let sent = self.clock.now();
        let result = self.origin.send(&self.outbound(validated), body::empty()).await;
        let trip = Trip { sent, received: self.clock.now() };

        let status = result.as_ref().ok().map(Response::status);
        let has_failed = status.is_none_or(|status| matches!(status.as_u16(), 500 | 502..=504));
        let asked = &self.request.needs.directives;
        let stand_in =
            entry.as_ref().filter(|entry| has_failed && entry.head.freshness.covers_error(asked, trip.received));
        let (parts, content) = match (result, stand_in) {
            (Ok(response), None) => response.into_parts(),
            (result, stand_in) => {
                // What was purged meanwhile does not come back, even for this.
                let was_good = ticket.give_up();
                if let Some(entry) = stand_in.filter(|_| was_good) {
                    let response = answer::whole(&entry.head, &entry.body, &self.request, trip.received);
                    return Ok(from_store(response, Outcome::StandIn { why, status }));
                }
                return result.map(|response| from_upstream(response, why, false));
            }
        };
        Ok(match validated.filter(|_| parts.status == StatusCode::NOT_MODIFIED) {
            Some(entry) => from_store(self.freshen(ticket, entry, parts, trip), Outcome::Revalidated { why }),
            None => self.receive(ticket, entry.is_some(), why, Response::from_parts(parts, content), trip),
        })
    }

    /// Our validators take the place of the client's, so that a 304 can only be about what we have.
    fn outbound(&self, validated: Option<&Entry>) -> Cow<'_, Outbound> {
        let mut outbound = Cow::Borrowed(&self.request.outbound);
        if let Some(entry) = validated {
            let headers = &mut outbound.to_mut().headers;
            for (validator, condition) in [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)] {
                headers.remove(&condition);
                headers.extend(entry.head.headers.get(validator).map(|value| (condition, value.clone())));
            }
        }
        outbound
    }

    /// After a 304. The updated response is judged anew: it may now set a cookie, or no longer be `public`.
    fn freshen(&self, ticket: Ticket, old: &Entry, news: Parts, trip: Trip) -> Response<Body> {
        let (status, headers) = (old.head.status, old.head.updated_by(&news.headers));
        let admitted = admit(&self.request, status, &headers, trip, &self.scope.settings);
        let entry = admitted.map(|(head, terms)| Arc::new(Entry::new(head, terms, old.body.clone())));
        let head = match &entry {
            Some(entry) => Cow::Borrowed(&entry.head),
            None => Cow::Owned(Head::new(status, &headers, Freshness::none(trip), trip)),
        };
        let mut response = answer::whole(&head, &old.body, &self.request, trip.received);
        // An `Age` of ours would say that the origin was not asked (section 5.1).
        if !news.headers.contains_key(AGE) {
            response.headers_mut().remove(AGE);
        }
        *response.extensions_mut() = news.extensions;
        self.note_use(entry.as_ref().map(|entry| &entry.head));
        ticket.redeem(entry);
        response
    }

    fn receive(
        &self,
        ticket: Ticket,
        supersedes: bool,
        why: Why,
        response: Response<Body>,
        trip: Trip,
    ) -> (Response<Body>, Outcome) {
        let (parts, content) = response.into_parts();
        let is_partial = matches!(parts.status, StatusCode::PARTIAL_CONTENT | StatusCode::NOT_MODIFIED);
        let is_whole = !is_partial && !self.request.is_head();
        let status = if is_partial { StatusCode::OK } else { parts.status };
        let limit = self.scope.max_object_size();
        let length = if is_whole { content.size_hint().exact() } else { announced_length(&parts) };
        let admitted = admit(&self.request, status, &parts.headers, trip, &self.scope.settings)
            .filter(|_| length.is_none_or(|length| length <= limit as u64));
        // An error says nothing of what the URL is like when all is well, nor does one request's failed range.
        let is_telling = !status.is_server_error() && status != StatusCode::RANGE_NOT_SATISFIABLE;
        let (head, terms) = match admitted {
            Some(admitted) if is_whole => admitted,
            admitted => {
                if supersedes && is_telling {
                    ticket.redeem(None);
                } else {
                    ticket.give_up();
                }
                match admitted {
                    Some((head, _)) if is_partial => self.complete_later(&head),
                    None if is_telling && is_whole => self.note_use(None),
                    _ => {}
                }
                return from_upstream(Response::from_parts(parts, content), why, false);
            }
        };
        let unchanged = answer::without_content(&head, &self.request, trip.received);
        let (content, is_stored) = self.keep(ticket, head, terms, content, length.map(|length| length as usize));
        match unchanged {
            Some(mut response) => {
                *response.extensions_mut() = parts.extensions;
                from_store(response, Outcome::Fetched { why, is_stored })
            }
            None => from_upstream(Response::from_parts(parts, content), why, is_stored),
        }
    }

    /// Starts to fill the cache from `source`. Returns the body for the client, and whether there was room.
    fn keep(&self, ticket: Ticket, head: Head, terms: Arc<Terms>, source: Body, length: Option<usize>) -> (Body, bool) {
        let store = &self.scope.store;
        if length == Some(0) {
            self.note_use(Some(&head));
            ticket.redeem(Some(Arc::new(Entry::new(head, terms, Bytes::new()))));
            return (source, true);
        }
        let room =
            store.start_task().and_then(|task| Some((task, Fill::new(store, length, self.scope.max_object_size())?)));
        let Some((task, fill)) = room else {
            ticket.redeem(None);
            return (source, false);
        };
        ticket.announce(Progress::Filling(Arc::new((head.clone(), terms.clone())), length.map(|_| fill.clone())));
        let (reader, miss) = (fill.reader(), self.clone());
        // A task of its own, so that the others depend neither on this client's pace nor on its staying.
        tokio::spawn(async move {
            let content = fill.run(&miss.scope.store, source).await;
            miss.note_use(content.as_ref().map(|_| &head));
            ticket.redeem(content.map(|content| Arc::new(Entry::new(head, terms, content))));
            drop(task);
        });
        (reader, true)
    }

    /// The client wanted only a part or a 304, and the whole is worth having: many clients never ask for it.
    fn complete_later(&self, head: &Head) {
        let now = self.clock.now();
        if head.freshness.staleness(now).is_none()
            && !self.scope.store.flights.is_unshared(&self.key, &self.request, now)
        {
            self.clone().fetch_in_background();
        }
    }

    /// Remembers whether waiting for this fetch would have paid, given what came of it.
    fn note_use(&self, kept: Option<&Head>) {
        let (flights, now) = (&self.scope.store.flights, self.clock.now());
        if kept.is_some_and(|head| head.freshness.usable(&Directives::default(), now).is_some()) {
            flights.note_shared(&self.key, &self.request);
        } else {
            flights.note_unshared(&self.key, &self.request, now);
        }
    }
}

/// The length of the whole body, from a response that does not carry it.
fn announced_length(parts: &Parts) -> Option<u64> {
    match parts.status {
        StatusCode::PARTIAL_CONTENT => only(&parts.headers, &CONTENT_RANGE).and_then(range::whole_length),
        _ => only(&parts.headers, &CONTENT_LENGTH).and_then(number),
    }
}

fn from_store(mut response: Response<Body>, outcome: Outcome) -> (Response<Body>, Outcome) {
    outcome.replace_in(response.headers_mut());
    (response, outcome)
}

fn from_upstream(mut response: Response<Body>, why: Why, is_stored: bool) -> (Response<Body>, Outcome) {
    let outcome = Outcome::Fetched { why, is_stored };
    outcome.add_to(response.headers_mut());
    (response, outcome)
}
