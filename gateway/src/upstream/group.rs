//! The upstreams that can serve a resource, and the choice among them: the visitor's own, or else the least loaded.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderValue, Response};
use portcullis_common::Digest;
use portcullis_common::cookies::Cookie;
use portcullis_config::{self as config, UpstreamScheme};

use super::Upstream;
use crate::Body;
use crate::exchange::Exchange;

pub struct Group {
    /// The same for the same list of upstreams.
    pub id: Digest,
    /// The path that the upstreams' URLs have.
    pub base: String,
    pub tls: bool,
    pub(super) members: Vec<Member>,
    sticky: Option<Sticky>,
    turn: AtomicUsize,
}

pub(super) struct Member {
    pub upstream: Arc<Upstream>,
    /// It keeps the visitors that it has, and gets no new ones.
    draining: bool,
    /// Its name in the sticky cookie: a keyed hash, which shows no address and which only we can make.
    alias: OnceLock<String>,
}

struct Sticky {
    cookie: Cookie,
    max_age: Option<Duration>,
}

/// Left in a response's extensions when a member other than the visitor's own has served it.
#[derive(Clone, Copy)]
pub(super) struct Reassigned(pub usize);

impl Group {
    pub(super) fn new(table: &config::App, upstreams: Vec<Arc<Upstream>>) -> Self {
        let urls = || upstreams.iter().map(|upstream| &upstream.endpoint.settings.url);
        let id = Digest::of(urls().map(ToString::to_string).collect::<Vec<_>>().join(" ").as_bytes());
        // Named for where the list stands and not for what is in it, so that adding an upstream moves nobody.
        let is_this = |list: &config::Upstreams| list.get_ref().iter().map(|url| url.get_ref()).eq(urls());
        let resource = table.resources.iter().find(|resource| resource.upstreams.as_ref().is_some_and(is_this));
        let place =
            resource.filter(|_| !table.upstreams.as_ref().is_some_and(is_this)).map_or("", |r| r.path.get_ref());
        let sticky = table.sticky.0.map(|sticky| Sticky {
            cookie: Cookie::new("upstream", &format!("{}{place}", table.url)),
            max_age: sticky.max_age.map(|age| age.0),
        });
        let base = urls().next().map(|url| url.base.clone()).unwrap_or_default();
        let tls = urls().next().is_some_and(|url| url.scheme == UpstreamScheme::Https);
        let members = upstreams.into_iter().map(|upstream| Member {
            draining: table.draining.iter().any(|url| *url.get_ref() == upstream.endpoint.settings.url),
            alias: OnceLock::new(),
            upstream,
        });
        Self { id, base, tls, members: members.collect(), sticky, turn: AtomicUsize::new(0) }
    }

    /// The cookie that ties the visitor to the upstream that served `response`, unless they have it already.
    pub fn sticky_cookie(&self, exchange: &Exchange<'_>, response: &Response<Body>) -> Option<HeaderValue> {
        let Sticky { cookie, max_age } = self.sticky.as_ref()?;
        let alias = self.members.get(response.extensions().get::<Reassigned>()?.0)?.alias(exchange);
        Some(max_age.map_or_else(|| cookie.set(alias), |age| cookie.set_for(alias, age)))
    }

    pub(super) fn is_sticky(&self) -> bool {
        self.sticky.is_some()
    }

    /// The member that the visitor's cookie names.
    pub(super) fn visitors_own(&self, exchange: &Exchange<'_>) -> Option<usize> {
        let alias = self.sticky.as_ref()?.cookie.get(&exchange.head.headers)?;
        self.members.iter().position(|member| member.alias(exchange) == alias)
    }

    /// The best member that has not been `tried`. When none is well, one that is not is still better than giving up.
    pub(super) fn choose(&self, own: Option<usize>, tried: &[usize]) -> Option<(usize, &Member)> {
        let count = self.members.len();
        // Equally loaded members take turns.
        let first = if count > 1 && own.is_none() { self.turn.fetch_add(1, Ordering::Relaxed) % count } else { 0 };
        let candidates = self.members.iter().enumerate().cycle().skip(first).take(count);
        candidates.filter(|(index, _)| !tried.contains(index)).min_by_key(|&(index, member)| {
            (!member.upstream.is_well(), Some(index) != own, member.draining, member.upstream.load.current())
        })
    }
}

impl Member {
    fn alias(&self, exchange: &Exchange<'_>) -> &str {
        self.alias.get_or_init(|| {
            let name = self.upstream.to_string();
            exchange.accounts().services.keyring.derive("sticky cookie", &[name.as_bytes()]).digest().short(16)
        })
    }
}
