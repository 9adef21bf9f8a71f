//! What a message's headers say about its body, and what they must stop saying once the body is changed.

use encoding_rs::Encoding;
use http::header::{ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use portcullis_common::client::list;

/// A `Content-Type`.
pub struct Media {
    /// In lower case, without parameters. Empty if the message names no type.
    pub essence: String,
    parameters: String,
}

impl Media {
    pub fn of(headers: &HeaderMap) -> Self {
        // Of several, a browser believes the last.
        let value = headers.get_all(CONTENT_TYPE).iter().next_back();
        let text = String::from_utf8_lossy(value.map_or(&[], HeaderValue::as_bytes));
        let (essence, parameters) = text.split_once(';').unwrap_or((&text, ""));
        Self { essence: essence.trim().to_ascii_lowercase(), parameters: parameters.to_owned() }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        parameter(&self.parameters, name)
    }

    pub fn charset(&self) -> Option<&'static Encoding> {
        Encoding::for_label(self.parameter("charset")?.as_bytes())
    }

    pub fn is_html(&self) -> bool {
        matches!(&*self.essence, "text/html" | "application/xhtml+xml")
    }

    pub fn is_event_stream(&self) -> bool {
        self.essence == "text/event-stream"
    }

    pub fn is_text(&self) -> bool {
        let (kind, subtype) = self.essence.split_once('/').unwrap_or_default();
        let syntax = subtype.rsplit('+').next().unwrap_or_default();
        let is_known =
            matches!(syntax, "json" | "xml" | "javascript" | "x-javascript" | "x-ndjson" | "x-www-form-urlencoded");
        (kind == "text" || is_known) && !subtype.starts_with("grpc")
    }
}

/// One value out of `a=1; b="2"`.
pub fn parameter<'a>(parameters: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
    pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().trim_matches('"'))
}

/// Whether the body is a whole representation, or would be but for `HEAD`.
pub fn is_whole<B>(response: &Response<B>) -> bool {
    !matches!(response.status(), StatusCode::NO_CONTENT | StatusCode::PARTIAL_CONTENT | StatusCode::NOT_MODIFIED)
}

pub fn forbids_transforming(headers: &HeaderMap) -> bool {
    list(headers, &CACHE_CONTROL).any(|directive| directive.eq_ignore_ascii_case(b"no-transform"))
}

/// Removes what describes the exact bytes of a body.
pub fn forget_bytes(headers: &mut HeaderMap) {
    headers.remove(CONTENT_LENGTH);
    headers.remove(ACCEPT_RANGES);
    for name in ["content-md5", "content-digest", "repr-digest", "digest"] {
        headers.remove(name);
    }
}

/// A strong tag promises the same bytes (RFC 9110, section 8.8.1).
pub fn weaken_etag(headers: &mut HeaderMap) {
    if let Some(weak) = weakened_etag(headers) {
        headers.insert(ETAG, weak);
    }
}

/// `None` unless there is a strong tag.
pub fn weakened_etag(headers: &HeaderMap) -> Option<HeaderValue> {
    let strong = headers.get(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"))?;
    [b"W/", strong.as_bytes()].concat().try_into().ok()
}
