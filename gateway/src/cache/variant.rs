//! Which of a URL's requests a stored response answers (RFC 9111, section 4.1).

use http::header::{ACCEPT_ENCODING, ACCEPT_LANGUAGE, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};
use portcullis_common::client::list;

use super::entry::{FIELD_OVERHEAD, copy};
use super::request::{Audience, Request};

/// A response that varies on more is not stored.
const MAX_NAMES: usize = 32;

/// The request that brought a response, as the upstream saw it, in all that the response depends on.
pub struct Variant {
    pub audience: Audience,
    /// With any injected query.
    target: Box<str>,
    fields: Vec<(HeaderName, Vec<HeaderValue>)>,
}

impl Variant {
    /// `None` if the response fits no other request.
    pub fn new(request: &Request, response: &HeaderMap) -> Option<Self> {
        // The hosts that the upstream is told need no comparing: the key and its generation settle them.
        let mut names = Vec::new();
        for name in list(response, &VARY) {
            if name == b"*" || names.len() >= MAX_NAMES {
                return None;
            }
            names.push(HeaderName::from_bytes(name).ok()?);
        }
        let field = |name: HeaderName| {
            let values = request.outbound.headers.get_all(&name).iter().map(copy).collect::<Option<_>>()?;
            Some((name, values))
        };
        let fields = names.into_iter().map(field).collect::<Option<_>>()?;
        Some(Self { audience: request.needs.audience, target: request.outbound.target.as_str().into(), fields })
    }

    pub fn fits(&self, request: &Request) -> bool {
        let headers = &request.outbound.headers;
        self.is_for(request)
            && self
                .fields
                .iter()
                .all(|(name, values)| are_same(name, || values.iter(), || headers.get_all(name).iter()))
    }

    pub fn is_invariant(&self) -> bool {
        self.fields.is_empty()
    }

    /// Whether it would fit, but for the headers that it varies on.
    pub fn is_for(&self, request: &Request) -> bool {
        self.audience == request.needs.audience && *self.target == *request.outbound.target.as_str()
    }

    /// Whether a response that varies as this one does would answer both requests.
    pub fn joins(&self, one: &Request, other: &Request) -> bool {
        let (one, other) = (&one.outbound.headers, &other.outbound.headers);
        self.fields.iter().all(|(name, _)| are_same(name, || one.get_all(name).iter(), || other.get_all(name).iter()))
    }

    pub fn weight(&self) -> usize {
        let values = self.fields.iter().flat_map(|(_, values)| values).map(HeaderValue::len);
        self.target.len() + self.fields.len() * FIELD_OVERHEAD + values.sum::<usize>()
    }
}

/// Only fields whose syntax is known are compared loosely: in a cookie, a space or a capital may be another user.
fn are_same<'a, A, B>(name: &HeaderName, one: impl Fn() -> A, other: impl Fn() -> B) -> bool
where
    A: Iterator<Item = &'a HeaderValue>,
    B: Iterator<Item = &'a HeaderValue>,
{
    one().eq(other()) || ((name == ACCEPT_ENCODING || name == ACCEPT_LANGUAGE) && folded(one()).eq(folded(other())))
}

fn folded<'a>(lines: impl Iterator<Item = &'a HeaderValue>) -> impl Iterator<Item = u8> {
    let bytes = lines.flat_map(|line| line.as_bytes().iter().chain(b","));
    bytes.filter(|byte| !byte.is_ascii_whitespace()).map(u8::to_ascii_lowercase)
}
