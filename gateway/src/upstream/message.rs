//! A request and its answer as they are on one of hyper's connections to an upstream.

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use portcullis_common::client::list;
use portcullis_config::UpstreamScheme;

use super::connect::Sender;
use super::{Outbound, Upstream};
use crate::Body;
use crate::body::BoxError;
use crate::scrub::is_hop_by_hop;

impl Sender {
    pub(super) async fn send(
        &mut self,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Body>>> {
        match self {
            Sender::Http1(sender) => sender.try_send_request(request).await,
            Sender::Http2(sender, _) => sender.try_send_request(request).await,
        }
    }
}

impl Upstream {
    /// The host is `Host` in HTTP/1.1 and `:authority` in HTTP/2, never both.
    pub(super) fn request_for(
        &self,
        sender: &Sender,
        outbound: &Outbound,
        body: Body,
    ) -> Result<Request<Body>, BoxError> {
        let has_unknown_length = body.size_hint().exact().is_none();
        let mut request = Request::new(body);
        *request.method_mut() = outbound.method.clone();
        let mut headers = outbound.headers.clone();
        if let Sender::Http2(..) = sender {
            let scheme = if self.endpoint.settings.url.scheme == UpstreamScheme::Https { "https" } else { "http" };
            let host = headers.remove(HOST).ok_or("the request has no host")?;
            *request.uri_mut() = Uri::builder()
                .scheme(scheme)
                .authority(host.as_bytes())
                .path_and_query(outbound.target.clone())
                .build()?;
            *request.version_mut() = Version::HTTP_2;
        } else {
            *request.uri_mut() = outbound.target.clone().into();
            if headers.contains_key(TE) {
                headers.append(CONNECTION, HeaderValue::from_static("TE"));
            }
            // Said outright, or hyper would send a GET without its body.
            if has_unknown_length && !headers.contains_key(CONTENT_LENGTH) && !request.body().is_end_stream() {
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
        }
        *request.headers_mut() = headers;
        Ok(request)
    }
}

pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // With both, the length is not to be believed (RFC 9112, section 6.3).
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let options = list(headers, &CONNECTION).filter(|option| !option.eq_ignore_ascii_case(b"keep-alive"));
    for name in options.filter_map(|option| HeaderName::from_bytes(option).ok()).collect::<Vec<_>>() {
        headers.remove(name);
    }
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name.as_str())).cloned() {
        headers.remove(name);
    }
}
