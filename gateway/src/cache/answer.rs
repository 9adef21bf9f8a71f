//! Making a client's response from a stored one, under the client's conditions and range (RFC 9111, section 4.3.2).

use std::time::Duration;

use bytes::Bytes;
use http::header::{AGE, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use portcullis_common::Time;
use portcullis_common::client::list;

use super::entry::{Entry, Head};
use super::freshness::{Usable, date_in, only};
use super::outcome::Outcome;
use super::pieces;
use super::range::{self, Extent};
use super::request::Request;
use super::scope::Scope;
use crate::{Body, body};

pub fn hit(scope: &Scope, entry: &Entry, request: &Request, usable: Usable, now: Time) -> Response<Body> {
    let mut response = whole(&entry.head, &entry.body, request, now);
    if usable == Usable::Fresh {
        scope.counters.count(Outcome::Hit);
    } else {
        let outcome = Outcome::Stale { by: entry.head.freshness.staleness(now).unwrap_or_default() };
        scope.counters.count(outcome);
        outcome.replace_in(response.headers_mut());
    }
    response
}

/// From a body that is all there.
pub fn whole(head: &Head, content: &Bytes, request: &Request, now: Time) -> Response<Body> {
    if let Some(response) = without_content(head, request, now) {
        return response;
    }
    let (length, asked) = (content.len(), &request.outbound.headers);
    let is_ranged = request.needs.has_range && head.status == StatusCode::OK && is_range_current(head, asked);
    let range = is_ranged.then(|| only(asked, &RANGE)).flatten();
    let (mut response, content_range) = match range.map_or(Extent::Whole, |range| range::select(range, length)) {
        Extent::Whole => return with_body(head, pieces::body(content.clone()), now),
        Extent::Part(part) => {
            let mut response = with_body(head, pieces::body(content.slice(part.clone())), now);
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            response.headers_mut().insert(CONTENT_LENGTH, part.len().into());
            (response, format!("bytes {}-{}/{length}", part.start, part.end - 1))
        }
        Extent::Unsatisfiable => {
            // Without the lifetime, so that no cache downstream keeps it as the answer for the URL.
            let is_kept = |name: &str| matches!(name, "date" | "cache-status");
            (bare(StatusCode::RANGE_NOT_SATISFIABLE, head, is_kept), format!("bytes */{length}"))
        }
    };
    response.headers_mut().extend(content_range.try_into().ok().map(|value| (CONTENT_RANGE, value)));
    response
}

/// The response, if the request is one that the head alone answers.
pub fn without_content(head: &Head, request: &Request, now: Time) -> Option<Response<Body>> {
    if request.needs.is_conditional && head.status.is_success() && is_unchanged(head, &request.outbound.headers) {
        // RFC 9110, section 15.4.5.
        let is_kept = |name: &str| !name.starts_with("content-") || name == "content-location";
        let mut response = bare(StatusCode::NOT_MODIFIED, head, is_kept);
        response.headers_mut().insert(AGE, head.freshness.age(now).as_secs().into());
        return Some(response);
    }
    request.is_head().then(|| with_body(head, body::empty(), now))
}

pub fn with_body(head: &Head, body: Body, now: Time) -> Response<Body> {
    let mut headers = head.headers.clone();
    if let Some(age) = headers.get_mut(AGE) {
        *age = head.freshness.age(now).as_secs().into();
    }
    let mut response = Response::new(body);
    *response.status_mut() = head.status;
    *response.headers_mut() = headers;
    response
}

fn bare(status: StatusCode, head: &Head, is_kept: impl Fn(&str) -> bool) -> Response<Body> {
    let mut response = Response::new(body::empty());
    *response.status_mut() = status;
    let kept = head.headers.iter().filter(|(name, _)| is_kept(name.as_str()));
    response.headers_mut().extend(kept.map(|(name, value)| (name.clone(), value.clone())));
    response
}

/// RFC 9110, sections 13.1.2 and 13.1.3.
fn is_unchanged(head: &Head, asked: &HeaderMap) -> bool {
    if !asked.contains_key(IF_NONE_MATCH) {
        return date_in(asked, &IF_MODIFIED_SINCE).is_some_and(|since| head.modified.unwrap_or(head.date) <= since);
    }
    let ours = head.headers.get(ETAG).map(|tag| opaque(tag.as_bytes()));
    // A tag may hold a comma, so a line is also tried whole.
    let lines = asked.get_all(IF_NONE_MATCH).iter().map(HeaderValue::as_bytes);
    lines.chain(list(asked, &IF_NONE_MATCH)).any(|tag| tag == b"*" || Some(opaque(tag)) == ours)
}

/// Only a strong validator shows that the client's part belongs with ours (RFC 9110, section 13.1.5).
fn is_range_current(head: &Head, asked: &HeaderMap) -> bool {
    match asked.get(IF_RANGE) {
        None => true,
        Some(tag) if tag.as_bytes().starts_with(b"\"") => head.headers.get(ETAG) == Some(tag),
        Some(_) => date_in(asked, &IF_RANGE)
            .is_some_and(|date| head.modified == Some(date) && head.date.since(date) >= Duration::from_secs(1)),
    }
}

fn opaque(tag: &[u8]) -> &[u8] {
    tag.strip_prefix(b"W/").unwrap_or(tag)
}
