//! The response's headers as the client gets them.

use http::header::{
    CACHE_CONTROL, CONTENT_LOCATION, CONTENT_TYPE, ETAG, LAST_MODIFIED, LOCATION, REFRESH, SET_COOKIE,
    STRICT_TRANSPORT_SECURITY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use portcullis_common::client::{is_navigation, list};
use portcullis_common::cookies;
use portcullis_pages::Refused;

use crate::authorize::Permit;
use crate::exchange::Exchange;
use crate::{Body, cors, own};

/// For what came from an upstream.
pub fn finish(exchange: &Exchange<'_>, permit: &Permit<'_>, response: &mut Response<Body>) {
    let Some(group) = &permit.route.upstreams else { return };
    let sticky_cookie = group.sticky_cookie(exchange, response);
    let (map, headers) = (&exchange.entrance.url_map, response.headers_mut());
    if headers.keys().any(|name| matches!(*name, LOCATION | CONTENT_LOCATION | REFRESH | SET_COOKIE)) {
        for name in [LOCATION, CONTENT_LOCATION] {
            change(headers, name, |url| Some(map.url(&group.base, url).unwrap_or_else(|| url.to_owned())));
        }
        change(headers, REFRESH, |refresh| Some(map.refresh(&group.base, refresh)));
        change(headers, SET_COOKIE, |cookie| {
            (!cookies::is_ours(cookie.as_bytes())).then(|| map.cookie(&group.base, cookie))
        });
    }
    if let Some(cookie) = sticky_cookie {
        headers.append(SET_COOKIE, cookie);
    }
    if !permit.is_public() {
        make_private(headers, is_navigation(&exchange.head.headers));
    }
}

/// For every response of an application, our own included.
pub fn add_site_headers(exchange: &Exchange<'_>, response: &mut Response<Body>) {
    let is_ours = own::is_ours(exchange.target.relative()) || response.extensions().get::<Refused>().is_some();
    let headers = response.headers_mut();
    if let Some(hsts) = exchange.app.hsts.as_ref().filter(|_| exchange.client().tls) {
        headers.entry(STRICT_TRANSPORT_SECURITY).or_insert_with(|| hsts.clone());
    }
    cors::allow(exchange, is_ours, headers);
}

/// Keeps a protected response out of shared caches, and a protected page out of the browser's history too.
pub fn make_private(headers: &mut HeaderMap, is_navigation: bool) {
    let is_html = headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().get(..9).is_some_and(|s| s.eq_ignore_ascii_case(b"text/html")));
    let value = if is_navigation || is_html {
        None
    } else if headers.contains_key(CACHE_CONTROL) {
        // A directive with field names may have been split at its commas, so only those known to be harmless are kept.
        const KEPT: [&[u8]; 7] = [
            b"max-age",
            b"no-cache",
            b"no-store",
            b"no-transform",
            b"must-revalidate",
            b"immutable",
            b"stale-while-revalidate",
        ];
        let kept = list(headers, &CACHE_CONTROL).filter_map(|directive| {
            let name = cookies::split(directive).0;
            KEPT.iter().any(|kept| name.eq_ignore_ascii_case(kept)).then_some(if directive.contains(&b'"') {
                name
            } else {
                directive
            })
        });
        HeaderValue::try_from(std::iter::once(&b"private"[..]).chain(kept).collect::<Vec<_>>().join(&b", "[..])).ok()
    } else {
        (headers.contains_key(ETAG) || headers.contains_key(LAST_MODIFIED))
            .then(|| HeaderValue::from_static("private, no-cache"))
    };
    headers.insert(CACHE_CONTROL, value.unwrap_or(HeaderValue::from_static("private, no-store")));
    // A CDN obeys these before `Cache-Control`.
    let is_for_cdn = |name: &&HeaderName| {
        name.as_str().ends_with("-cache-control") || matches!(name.as_str(), "surrogate-control" | "x-accel-expires")
    };
    while let Some(name) = headers.keys().find(is_for_cdn).cloned() {
        headers.remove(name);
    }
}

/// Changes or drops each value of a header. Bytes that are not ASCII pass through as Latin-1, and so unharmed.
fn change(headers: &mut HeaderMap, name: HeaderName, change: impl Fn(&str) -> Option<String>) {
    if !headers.contains_key(&name) {
        return;
    }
    let texts =
        headers.get_all(&name).iter().map(|value| value.as_bytes().iter().copied().map(char::from).collect::<String>());
    let changed =
        texts.filter_map(|text| change(&text)?.chars().map(|c| u8::try_from(c).ok()).collect::<Option<Vec<u8>>>());
    let values: Vec<HeaderValue> = changed.filter_map(|bytes| bytes.try_into().ok()).collect();
    headers.remove(&name);
    for value in values {
        headers.append(&name, value);
    }
}
