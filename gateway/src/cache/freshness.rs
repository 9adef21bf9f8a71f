//! How old a response is, and for how long it may be used without asking (RFC 9111, section 4.2; RFC 5861).

use std::time::{Duration, UNIX_EPOCH};

use http::header::{AGE, DATE, EXPIRES, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, StatusCode};
use portcullis_common::Time;
use portcullis_config as config;

use super::directives::{Directives, seconds};

const MAX_GUESS: Duration = Duration::from_secs(86_400);

/// When a request went upstream, and when the head of its answer came.
#[derive(Clone, Copy)]
pub struct Trip {
    pub sent: Time,
    pub received: Time,
}

#[derive(Clone, Copy)]
pub struct Freshness {
    /// When the response's age was zero.
    born: Time,
    lifetime: Duration,
    may_be_stale: bool,
    while_revalidating: Duration,
    if_error: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usable {
    Fresh,
    /// Stale, which the client has said that it accepts.
    Stale,
    WhileRevalidating,
}

impl Freshness {
    /// `None` if the response has no lifetime, and may not be given one.
    pub fn new(
        status: StatusCode,
        headers: &HeaderMap,
        said: &Directives,
        trip: Trip,
        settings: &config::Cache,
    ) -> Option<Self> {
        let date = date_in(headers, &DATE).unwrap_or(trip.received);
        // An `Expires` that cannot be read is in the past (section 5.3).
        let expires = || headers.contains_key(EXPIRES).then(|| date_in(headers, &EXPIRES).unwrap_or(date).since(date));
        let guess = || {
            let since_change = date_in(headers, &LAST_MODIFIED).map(|modified| date.since(modified));
            let guess = (since_change.unwrap_or_default() / 10).min(MAX_GUESS);
            (said.public || may_be_guessed(status)).then(|| settings.default_lifetime.map_or(guess, |time| time.0))
        };
        let lifetime = said.s_maxage.or(said.max_age).or_else(expires).or_else(guess)?;
        let age = if headers.contains_key(AGE) { only(headers, &AGE).and_then(seconds) } else { Some(Duration::ZERO) };
        // A response whose age is unknown could be of any age.
        let must_ask = said.no_cache || age.is_none();
        let limit = if must_ask { Duration::ZERO } else { settings.max_lifetime.map_or(Duration::MAX, |time| time.0) };
        // A response that was never meant to be used twice is not kept against a failure either.
        let usual_if_error = settings.stale_if_error.filter(|_| !lifetime.is_zero()).map(|time| time.0);
        Some(Self {
            // Section 4.2.3 lets `Date` stay out of the age, so an upstream whose clock is slow is still cached.
            born: trip.sent - age.unwrap_or_default(),
            lifetime: lifetime.min(limit),
            may_be_stale: !(must_ask || said.must_revalidate || said.proxy_revalidate || said.s_maxage.is_some()),
            while_revalidating: said.stale_while_revalidate.unwrap_or_default(),
            if_error: said.stale_if_error.or(usual_if_error).unwrap_or_default(),
        })
    }

    /// For a response that serves only the request that fetched it.
    pub fn none(trip: Trip) -> Self {
        let zero = Duration::ZERO;
        Self { born: trip.sent, lifetime: zero, may_be_stale: false, while_revalidating: zero, if_error: zero }
    }

    pub fn age(&self, now: Time) -> Duration {
        now.since(self.born)
    }

    /// How long ago it went stale; `None` while it is fresh.
    pub fn staleness(&self, now: Time) -> Option<Duration> {
        self.age(now).checked_sub(self.lifetime)
    }

    /// `None` if the upstream must be asked first.
    pub fn usable(&self, asked: &Directives, now: Time) -> Option<Usable> {
        let age = self.age(now);
        let is_too_old = asked.max_age.is_some_and(|limit| age >= limit)
            || asked.min_fresh.is_some_and(|margin| age + margin >= self.lifetime);
        if asked.no_cache || is_too_old {
            return None;
        }
        let Some(staleness) = self.staleness(now) else { return Some(Usable::Fresh) };
        match asked.max_stale {
            _ if !self.may_be_stale => None,
            Some(limit) if staleness > limit => None,
            // A client that gives only a `max-age` wants nothing stale (section 5.2.1.1).
            None if asked.max_age.is_some() => None,
            _ if staleness < self.while_revalidating => Some(Usable::WhileRevalidating),
            accepted => accepted.map(|_| Usable::Stale),
        }
    }

    /// Whether it may stand in for an upstream that fails.
    pub fn covers_error(&self, asked: &Directives, now: Time) -> bool {
        let limit = asked.stale_if_error.unwrap_or(self.if_error);
        !limit.is_zero() && self.staleness(now).is_none_or(|staleness| self.may_be_stale && staleness < limit)
    }

    /// Whether any request could be given it without its being validated.
    pub fn is_of_use(&self, now: Time) -> bool {
        let limit = self.if_error.max(self.while_revalidating);
        self.staleness(now).is_none_or(|staleness| self.may_be_stale && staleness < limit)
    }
}

/// RFC 9110, section 15.1.
fn may_be_guessed(status: StatusCode) -> bool {
    matches!(status.as_u16(), 200 | 203 | 204 | 206 | 300 | 301 | 308 | 404 | 405 | 410 | 414 | 501)
}

pub fn date_in(headers: &HeaderMap, name: &HeaderName) -> Option<Time> {
    let date = httpdate::parse_http_date(str::from_utf8(only(headers, name)?).ok()?).ok()?;
    Some(Time(0) + date.duration_since(UNIX_EPOCH).ok()?)
}

/// The value of a field that may stand only once.
pub fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a [u8]> {
    let mut lines = headers.get_all(name).iter();
    lines.next().filter(|_| lines.next().is_none()).map(|line| line.as_bytes())
}
