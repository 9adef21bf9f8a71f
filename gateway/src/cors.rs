//! Requests from the scripts of other origins that the application lists.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use portcullis_common::{Code, Refusal};
use portcullis_config::Preflight;

use crate::exchange::Exchange;
use crate::upstream::Origin;
use crate::{Body, body, own, scrub};

pub fn is_listed_preflight(exchange: &Exchange<'_>) -> bool {
    let head = &exchange.head;
    head.method == Method::OPTIONS
        && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
        && listed(exchange).is_some()
}

/// A preflight carries no cookies, so it is answered for anyone. The request that follows is authorized like any other.
pub async fn preflight(exchange: &Exchange<'_>) -> Result<Response<Body>, Refusal> {
    let request = &exchange.head.headers;
    let mut response = Response::new(body::empty());
    *response.status_mut() = StatusCode::NO_CONTENT;
    if exchange.app.cors.preflight == Preflight::Upstream && !own::is_ours(exchange.target.relative()) {
        let method =
            request.get(ACCESS_CONTROL_REQUEST_METHOD).and_then(|name| Method::from_bytes(name.as_bytes()).ok());
        let matched =
            exchange.target.resource(&method.ok_or(Code::BadRequest.because("the preflight names no method"))?)?;
        let group = exchange.app.route(&matched)?.upstreams.as_ref().ok_or(Code::NotFound)?;
        let answer = Origin::new(group, exchange).send(&scrub::preflight(exchange, group)?, body::empty()).await?;
        // Nothing else is passed back: some applications answer OPTIONS as they would GET.
        let about_access = answer.headers().iter().filter(|(name, _)| name.as_str().starts_with("access-control-"));
        response.headers_mut().extend(about_access.map(|(name, value)| (name.clone(), value.clone())));
        return Ok(response);
    }
    let headers = response.headers_mut();
    for (asked, allowed) in [
        (ACCESS_CONTROL_REQUEST_METHOD, ACCESS_CONTROL_ALLOW_METHODS),
        (ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_ALLOW_HEADERS),
    ] {
        headers.extend(request.get(asked).map(|value| (allowed, value.clone())));
    }
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    Ok(response)
}

/// Lets a listed origin read the response, our refusals included, unless the application has decided that itself.
pub fn allow(exchange: &Exchange<'_>, is_ours: bool, headers: &mut HeaderMap) {
    let cors = &exchange.app.cors;
    if cors.origins.is_empty() {
        return;
    }
    headers.append(VARY, HeaderValue::from_static("Origin"));
    if let Some(origin) = listed(exchange).filter(|_| is_ours || cors.preflight == Preflight::Gateway) {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        for name in &cors.expose_headers {
            headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, name.0.clone().into());
        }
    }
}

fn listed<'a>(exchange: &'a Exchange<'_>) -> Option<&'a HeaderValue> {
    exchange
        .head
        .headers
        .get(ORIGIN)
        .filter(|origin| exchange.app.cors.origins.iter().any(|listed| **origin == listed.0))
}
