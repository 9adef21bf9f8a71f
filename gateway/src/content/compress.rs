//! Compressing text for the clients that accept it.

use std::io;

use async_compression::Level;
use async_compression::brotli::EncoderParams;
use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder};
use futures_util::TryStreamExt;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_NONE_MATCH, VARY};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use portcullis_common::client::list;
use portcullis_config::Compress;
use tokio_util::io::{ReaderStream, StreamReader};

use super::coding::{CHUNK, Coding};
use super::filter;
use super::media::{self, Media};
use crate::exchange::Exchange;
use crate::{Body, body};

/// For both codings, the level past which time grows much faster than the saving.
const LEVEL: Level = Level::Precise(4);
/// As a power of two. The usual 4 MiB would be held for every response in flight.
const BROTLI_WINDOW: i32 = 18;

pub fn apply(exchange: &Exchange<'_>, settings: &Compress, mut response: Response<Body>) -> Response<Body> {
    let request = &exchange.head.headers;
    if response.status() == StatusCode::NOT_MODIFIED {
        confirm_as_held(request, response.headers_mut());
    }
    if !is_worthwhile(settings, &response) {
        return response;
    }
    vary(response.headers_mut());
    let Some(coding) = choose(request).filter(|_| !media::forbids_transforming(request)) else { return response };
    let headers = response.headers_mut();
    headers.insert(CONTENT_ENCODING, HeaderValue::from_static(coding.name()));
    media::forget_bytes(headers);
    media::weaken_etag(headers);
    if exchange.head.method == Method::HEAD {
        return response;
    }
    exchange.app.content.meters.compressed.inc();
    response.map(|body| {
        // The encoders flush whenever the upstream pauses, so nothing that it has sent waits for what it has not.
        let input = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        if coding == Coding::Brotli {
            let parameters = EncoderParams::default().quality(LEVEL).window_size(BROTLI_WINDOW);
            filter::from_stream(ReaderStream::with_capacity(BrotliEncoder::with_params(input, parameters), CHUNK))
        } else {
            filter::from_stream(ReaderStream::with_capacity(GzipEncoder::with_quality(input, LEVEL), CHUNK))
        }
    })
}

fn is_worthwhile(settings: &Compress, response: &Response<Body>) -> bool {
    let (headers, media) = (response.headers(), Media::of(response.headers()));
    let stated = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let size = stated.or(response.body().size_hint().exact().filter(|&size| size > 0));
    // An event stream would hold an encoder for hours, to save a few bytes on each event.
    let is_wanted = (media.is_text() && !media.is_event_stream())
        || settings.types.iter().any(|listed| listed.eq_ignore_ascii_case(&media.essence));
    is_wanted
        && media::is_whole(response)
        && size.is_none_or(|size| size >= settings.min_size.0)
        && !headers.contains_key(CONTENT_ENCODING)
        && !headers.contains_key(CONTENT_RANGE)
        && !media::forbids_transforming(headers)
        && !body::is_grpc(headers)
}

/// A 304 must carry the `ETag` and `Vary` of the response that the client holds (RFC 9110, section 15.4.5).
fn confirm_as_held(request: &HeaderMap, headers: &mut HeaderMap) {
    vary(headers);
    let weak = media::weakened_etag(headers);
    if let Some(weak) = weak.filter(|weak| list(request, &IF_NONE_MATCH).any(|held| held == weak.as_bytes())) {
        headers.insert(ETAG, weak);
    }
}

fn vary(headers: &mut HeaderMap) {
    if !list(headers, &VARY).any(|name| name == b"*" || name.eq_ignore_ascii_case(b"accept-encoding")) {
        headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    }
}

/// The coding with the most weight, unless the client prefers none (RFC 9110, section 12.5.3).
fn choose(request: &HeaderMap) -> Option<Coding> {
    let stated = |wanted: &str| {
        list(request, &ACCEPT_ENCODING).filter_map(|item| str::from_utf8(item).ok()).find_map(|item| {
            let (name, parameters) = item.split_once(';').unwrap_or((item, ""));
            let weight = || media::parameter(parameters, "q").map_or(Some(1.0), |q| q.parse::<f32>().ok());
            name.trim().eq_ignore_ascii_case(wanted).then(|| weight().filter(|q| q.is_finite()).unwrap_or(0.0))
        })
    };
    let weight = |name| stated(name).or_else(|| stated("*")).unwrap_or(0.0);
    let best = [Coding::Gzip, Coding::Brotli].map(|coding| (coding, weight(coding.name())));
    let (coding, most) = best.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (most > 0.0 && most >= weight("identity")).then_some(coding)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clients_weights_choose_the_coding() {
        for (accepted, expected) in [
            ("gzip, deflate, br, zstd", Some(Coding::Brotli)),
            ("GZIP", Some(Coding::Gzip)),
            ("br;q=0.5, gzip", Some(Coding::Gzip)),
            ("br; q=0, *", Some(Coding::Gzip)),
            ("gzip;q=0.5, identity", None),
            ("gzip;q=0", None),
            ("gzip;q=NaN, br;q=", None),
            ("zstd", None),
            ("", None),
        ] {
            let request = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(accepted))]);
            assert_eq!(choose(&request), expected, "{accepted}");
        }
    }
}
