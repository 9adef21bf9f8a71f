//! Undoing an upstream's compression, so that its content can be read.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{HeaderMap, HeaderValue, Response};
use http_body::Body as _;
use http_body_util::BodyExt;
use portcullis_common::client::list;
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{filter, media};
use crate::Body;

pub const CHUNK: usize = 16 << 10;
/// A body may grow to this, and beyond it to `MAX_RATIO` times what the upstream has sent.
const FREE_GROWTH: u64 = 16 << 20;
const MAX_RATIO: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    Brotli,
    Gzip,
    Deflate,
}

impl Coding {
    pub fn name(self) -> &'static str {
        match self {
            Coding::Brotli => "br",
            Coding::Gzip => "gzip",
            Coding::Deflate => "deflate",
        }
    }

    fn named(name: &[u8]) -> Option<Self> {
        let known = [Coding::Brotli, Coding::Gzip, Coding::Deflate];
        let found = known.into_iter().find(|coding| name.eq_ignore_ascii_case(coding.name().as_bytes()));
        found.or(name.eq_ignore_ascii_case(b"x-gzip").then_some(Coding::Gzip))
    }
}

/// Narrows a request's `Accept-Encoding` to what we can undo.
pub fn accept_only_known(request: &mut HeaderMap) {
    let is_known = |item: &&[u8]| {
        item.split(|&byte| byte == b';').next().and_then(|name| Coding::named(name.trim_ascii())).is_some()
    };
    let known = list(request, &ACCEPT_ENCODING).filter(is_known).collect::<Vec<_>>().join(&b", "[..]);
    let known = HeaderValue::try_from(known).ok().filter(|known| !known.is_empty());
    request.insert(ACCEPT_ENCODING, known.unwrap_or(HeaderValue::from_static("identity")));
}

/// Makes the body plain. False if its coding is one that we do not know, and it was left as it was.
pub fn decode(response: &mut Response<Body>) -> bool {
    let names = list(response.headers(), &CONTENT_ENCODING).filter(|name| !name.eq_ignore_ascii_case(b"identity"));
    let coding = match names.map(Coding::named).collect::<Vec<_>>().as_slice() {
        [] => return true,
        [Some(coding)] => *coding,
        _ => return false,
    };
    let headers = response.headers_mut();
    headers.remove(CONTENT_ENCODING);
    media::forget_bytes(headers);
    media::weaken_etag(headers);
    if !response.body().is_end_stream() {
        let body = std::mem::replace(response.body_mut(), crate::body::empty());
        *response.body_mut() = decoded(body, coding);
    }
    true
}

fn decoded(body: Body, coding: Coding) -> Body {
    let sent = Arc::new(AtomicU64::new(0));
    let counted = sent.clone();
    let input = StreamReader::new(body.into_data_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        let is_first = counted.fetch_add(chunk.len() as u64, Ordering::Relaxed) == 0;
        // Invalid by RFC 7932, section 9.1; but the decoder takes it to ask for a window of up to a gigabyte.
        if is_first && coding == Coding::Brotli && chunk.first().is_some_and(|byte| byte & 0x7f == 0x11) {
            return Err(io::Error::other("the body asks for too large a Brotli window"));
        }
        Ok::<Bytes, _>(chunk)
    }));
    let reader: Pin<Box<dyn AsyncRead + Send>> = match coding {
        Coding::Brotli => Box::pin(BrotliDecoder::new(input)),
        Coding::Deflate => Box::pin(ZlibDecoder::new(input)),
        Coding::Gzip => {
            let mut decoder = GzipDecoder::new(input);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
    };
    let mut grown = 0;
    filter::from_stream(ReaderStream::with_capacity(reader, CHUNK).map(move |chunk| {
        let chunk = chunk?;
        grown += chunk.len() as u64;
        if grown > FREE_GROWTH + sent.load(Ordering::Relaxed).saturating_mul(MAX_RATIO) {
            return Err(io::Error::other("the body grows too much when it is decompressed"));
        }
        Ok(chunk)
    }))
}
