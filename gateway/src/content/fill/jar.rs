//! Whose the application's own cookies are, so that they end at logout and never serve the browser's next user.
//!
//! Each cookie that the application sets gets a tag: a cookie of ours, as long-lived, that says where it applies and for
//! whom it was set. With a tag apiece, responses that cross cannot overwrite one another's knowledge.

use std::time::{Duration, UNIX_EPOCH};

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use portcullis_accounts::Ticket;
use portcullis_common::clock::millis;
use portcullis_common::cookies::{self, Cookie};
use portcullis_common::sealing::Sealer;
use portcullis_common::{Digest, Refusal, Time};
use serde::{Deserialize, Serialize};

use crate::authorize::Permit;
use crate::exchange::Exchange;
use crate::scrub::loose;
use crate::upstream::Outbound;

const PURPOSE: &str = "tag-";
/// No browser keeps a cookie longer.
const LONGEST: Duration = Duration::from_secs(400 * 86_400);
/// The browser's clock may differ from ours, and a tag must not go before its cookie.
const MARGIN: Duration = Duration::from_secs(86_400);

/// The tags that one request came with.
pub struct Jar {
    /// `None` where nobody is signed in.
    user: Option<[u8; 16]>,
    tags: Vec<Tag>,
}

#[derive(Serialize, Deserialize)]
struct Tag {
    /// `None` for a cookie that was set before anyone signed in. The first user to come with it takes it over.
    owner: Option<[u8; 16]>,
    name: Vec<u8>,
    path: Vec<u8>,
    domain: Vec<u8>,
    is_partitioned: bool,
    /// `None` for a cookie that lasts until the browser closes.
    expires: Option<Time>,
}

impl Jar {
    /// Keeps other users' cookies out of `outbound`. `None`, at no cost, for an application without form fill.
    pub async fn open(
        exchange: &Exchange<'_>,
        permit: &Permit<'_>,
        outbound: &mut Outbound,
    ) -> Result<Option<Box<Self>>, Refusal> {
        if exchange.app.content.forms.is_none() {
            return Ok(None);
        }
        let visitor = Box::pin(super::browsers_user(exchange, permit)).await?;
        let jar = Self { user: visitor.map(|visitor| Ticket::holder_of(&visitor.user)), tags: tags(exchange) };
        if jar.foreign().next().is_some() {
            let is_injected = |name: &[u8]| exchange.app.injection.cookie_names.contains(&loose(name));
            let may_pass = |name: &[u8]| is_injected(name) || jar.foreign().all(|tag| tag.name != name);
            let kept: Vec<_> =
                cookies::pairs(&outbound.headers).filter(|pair| may_pass(cookies::split(pair).0)).collect();
            let line = HeaderValue::try_from(kept.join(&b"; "[..])).ok().filter(|line| !line.is_empty());
            outbound.headers.remove(COOKIE);
            outbound.headers.extend(line.map(|line| (COOKIE, line)));
        }
        Ok(Some(Box::new(jar)))
    }

    /// Removes other users' cookies from the browser, and tags those that `response` sets, which are mapped by now.
    pub fn close(self, exchange: &Exchange<'_>, permit: &Permit<'_>, response: &mut HeaderMap) {
        let own: Vec<HeaderValue> = response.get_all(SET_COOKIE).iter().cloned().collect();
        let mut lines = Vec::new();
        // Not on a public response, which a CDN may keep. These come first, so that the application's own prevail.
        if permit.visitor().is_some() {
            lines.extend(self.foreign().flat_map(|tag| tag.removal(exchange)));
            lines.extend(self.missing_script_tags(exchange).map(|tag| tag.set(exchange)));
            let unowned = self.tags.into_iter().filter(|tag| tag.owner.is_none());
            lines.extend(unowned.map(|tag| Tag { owner: self.user, ..tag }.set(exchange)));
        }
        let set = own.iter().map(HeaderValue::as_bytes).filter(|line| !cookies::is_ours(line));
        let tags: Vec<_> = set.map(|line| Tag::of(exchange, line, self.user).set(exchange)).collect();
        response.remove(SET_COOKIE);
        response.extend(lines.into_iter().chain(own).chain(tags).map(|line| (SET_COOKIE, line)));
    }

    /// Removes all of the application's cookies from the browser.
    pub fn empty(exchange: &Exchange<'_>, response: &mut HeaderMap) {
        response.extend(tags(exchange).iter().flat_map(|tag| tag.removal(exchange)).map(|line| (SET_COOKIE, line)));
    }

    /// A script may set its cookie at any time, so that one is tagged beforehand, at the paths that it may have.
    fn missing_script_tags(&self, exchange: &Exchange<'_>) -> impl Iterator<Item = Tag> {
        let names = exchange.app.content.forms.iter().flat_map(|forms| &forms.script_cookies);
        let paths = ["/", &exchange.target.url.prefix].into_iter().filter(|path| !path.is_empty());
        let tags = names.flat_map(move |name| {
            paths.clone().map(move |path| Tag {
                owner: self.user,
                name: name.as_bytes().into(),
                path: path.into(),
                domain: Vec::new(),
                is_partitioned: false,
                expires: Some(exchange.client().time + LONGEST),
            })
        });
        tags.filter(|new| {
            !self.tags.iter().any(|held| (held.owner, &held.name, &held.path) == (new.owner, &new.name, &new.path))
        })
    }

    fn foreign(&self) -> impl Iterator<Item = &Tag> {
        self.tags.iter().filter(|tag| tag.owner.is_some() && tag.owner != self.user)
    }
}

impl Tag {
    /// Reads a `Set-Cookie` value as a browser does (RFC 6265, section 5.2).
    fn of(exchange: &Exchange<'_>, line: &[u8], owner: Option<[u8; 16]>) -> Self {
        let mut parts = line.split(|&byte| byte == b';').map(cookies::split);
        let name = parts.next().unwrap_or_default().0.to_vec();
        let attribute = |wanted: &str| {
            parts.clone().rfind(|(name, _)| name.eq_ignore_ascii_case(wanted.as_bytes())).map(|(_, value)| value)
        };
        let text = |wanted| attribute(wanted).and_then(|value| str::from_utf8(value).ok());
        let folder = exchange.head.uri.path().rsplit_once('/').map(|(folder, _)| folder).filter(|it| !it.is_empty());
        let now = exchange.client().time;
        let by_age = text("max-age")
            .and_then(|age| age.parse::<i64>().ok())
            .map(|seconds| now + Duration::from_secs(seconds.try_into().unwrap_or(0)).min(LONGEST));
        let by_date = || text("expires").map(|date| parse_date(date).unwrap_or(now + LONGEST));
        Self {
            owner,
            name,
            path: attribute("path")
                .filter(|path| path.starts_with(b"/"))
                .unwrap_or(folder.unwrap_or("/").as_bytes())
                .into(),
            domain: attribute("domain")
                .map(|it| it.strip_prefix(b".").unwrap_or(it))
                .unwrap_or_default()
                .to_ascii_lowercase(),
            is_partitioned: attribute("partitioned").is_some(),
            expires: by_age.or_else(by_date),
        }
    }

    fn set(&self, exchange: &Exchange<'_>) -> HeaderValue {
        let (cookie, value) = (self.cookie(exchange), sealer(exchange).seal(&exchange.site().url, self));
        match self.expires.map(|expires| expires.since(exchange.client().time)) {
            None => cookie.set(&value),
            Some(Duration::ZERO) => cookie.clear(),
            Some(left) => cookie.set_for(&value, left + left.min(MARGIN)),
        }
    }

    /// The `Set-Cookie` values that remove the cookie and its tag.
    fn removal(&self, exchange: &Exchange<'_>) -> impl Iterator<Item = HeaderValue> + use<> {
        let mut line = [&self.name, &b"=; Max-Age=0; Path="[..], &self.path].concat();
        if !self.domain.is_empty() {
            line.extend([b"; Domain=", &self.domain[..]].concat());
        }
        line.extend_from_slice(if exchange.target.url.https { b"; Secure" } else { b"" });
        line.extend_from_slice(if self.is_partitioned { b"; Partitioned" } else { b"" });
        HeaderValue::try_from(line).into_iter().chain([self.cookie(exchange).clear()])
    }

    fn cookie(&self, exchange: &Exchange<'_>) -> Cookie {
        let which = Digest::of_parts(&[&self.name, &self.path, &self.domain]).short(5);
        Cookie::new(&format!("{PURPOSE}{which}"), &exchange.site().url)
    }
}

fn tags(exchange: &Exchange<'_>) -> Vec<Tag> {
    let sealer = sealer(exchange);
    let ours = cookies::pairs(&exchange.head.headers).filter(|pair| cookies::is_ours(pair)).map(cookies::split);
    let tags = ours.filter(|(name, _)| memchr::memmem::find(name, PURPOSE.as_bytes()).is_some());
    tags.filter_map(|(_, value)| sealer.open(&exchange.site().url, value)).collect()
}

/// Cookies also have their dates in the form `Thu, 01-Jan-1970 00:00:01 GMT`.
fn parse_date(date: &str) -> Option<Time> {
    let time = httpdate::parse_http_date(date).or_else(|_| httpdate::parse_http_date(&date.replace('-', " "))).ok()?;
    Some(Time(millis(time.duration_since(UNIX_EPOCH).ok()?)))
}

fn sealer(exchange: &Exchange<'_>) -> Sealer {
    exchange.accounts().services.keyring.sealer("cookie tag")
}
