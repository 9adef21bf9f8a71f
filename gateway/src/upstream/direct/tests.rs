//! The direct client against scripted servers, and beside hyper's.

use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tokio::io::{AsyncReadExt, DuplexStream};

use super::*;

/// A server that answers one request with `script`, `piece` bytes at a time, and then closes or falls silent.
fn server(script: &[u8], piece: usize, closes: bool) -> DuplexStream {
    let (client, mut server) = tokio::io::duplex(piece);
    let script = script.to_vec();
    tokio::spawn(async move {
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(server.read_u8().await.unwrap());
        }
        if server.write_all(&script).await.is_ok() && !closes {
            std::future::pending::<()>().await;
        }
    });
    client
}

fn request(method: Method) -> Outbound {
    Outbound { method, target: "/".parse().unwrap(), headers: HeaderMap::new() }
}

async fn fetch(direct: &mut Direct, method: Method) -> Option<(StatusCode, Vec<u8>)> {
    let (status, mut body) = (direct.ask(&request(method)).await.ok()?.status(), Vec::new());
    while let Some(frame) = poll_fn(|cx| direct.poll_frame(cx)).await {
        body.extend(frame.ok()?.into_data().unwrap_or_default());
    }
    Some((status, body))
}

async fn fetch_with_hyper(stream: DuplexStream) -> Option<(StatusCode, Vec<u8>)> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    let response = sender.send_request(http::Request::new(Empty::<Bytes>::new())).await.ok()?;
    Some((response.status(), response.collect().await.ok()?.to_bytes().into()))
}

#[tokio::test]
async fn a_connection_is_used_again_only_after_exactly_one_whole_answer() {
    for (method, script, is_reusable) in [
        (Method::GET, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", true),
        (Method::GET, "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\n", true),
        (Method::GET, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nhi\r\n0\r\nA: b\r\n\r\n", true),
        (Method::HEAD, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", true),
        (Method::HEAD, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", false),
        (Method::GET, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhiHTTP/1.1 200 OK\r\n\r\n", false),
        (Method::GET, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: x, Close\r\n\r\n", false),
        (Method::GET, "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", false),
        (Method::GET, "HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\n", false),
        (Method::GET, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", false),
    ] {
        for piece in [1, 4_096] {
            let mut direct = Direct::new(server(script.as_bytes(), piece, false));
            assert!(fetch(&mut direct, method.clone()).await.is_some(), "{script}");
            tokio::task::yield_now().await;
            assert_eq!(direct.is_reusable(), is_reusable, "{script}");
        }
    }
}

#[tokio::test]
async fn a_head_without_end_is_refused_and_a_large_body_arrives_whole() {
    let endless = [b"HTTP/1.1 200 OK\r\nX: ".to_vec(), vec![b'x'; 1 << 20]].concat();
    assert!(fetch(&mut Direct::new(server(&endless, 8_192, false)), Method::GET).await.is_none());

    let content: Vec<u8> = (0..3_000_000_u32).map(|number| (number % 251) as u8).collect();
    let script = [b"HTTP/1.1 200 OK\r\nContent-Length: 3000000\r\n\r\n", &content[..]].concat();
    assert!(fetch(&mut Direct::new(server(&script, 1 << 20, false)), Method::GET).await.unwrap().1 == content);
}

#[test]
fn a_request_announces_no_body_that_it_does_not_have() {
    let mut outbound = request(Method::GET);
    outbound.headers.insert("content-length", 5.into());
    outbound.headers.insert("te", "trailers".parse().unwrap());
    let mut written = BytesMut::new();
    head::write(&outbound, &mut written);
    assert_eq!(written, "GET / HTTP/1.1\r\nte: trailers\r\nconnection: TE\r\n\r\n");
}

const STARTS: [&str; 6] = [
    "HTTP/1.1 200 OK",
    "HTTP/1.1 200 OK",
    "HTTP/1.0 404 Gone",
    "HTTP/1.1 304",
    "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 201 Made",
    "HTTP/2 200",
];
const FIELDS: [&str; 9] = [
    "Content-Length: 5",
    "Content-Length: 5, 5",
    "Content-Length: 7",
    "Content-Length: +5",
    "Transfer-Encoding: chunked",
    "Transfer-Encoding: gzip, Chunked",
    "Transfer-Encoding: chunked, gzip",
    "Connection: close",
    "Bad Name: 1",
];
const PIECES: [&str; 9] = [
    "2\r\nhi\r\n",
    "A;x=y\r\n0123456789\r\n",
    "0\r\n\r\n",
    "0\r\n\r\n",
    "0\r\nA: b\r\n\r\n",
    "1\r\nhi\r\n",
    "\r\n",
    "g",
    "fffffffffffffffff\r\n",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_reads_what_hyper_reads_and_refuses_what_hyper_refuses(
        start in select(&STARTS[..]),
        fields in prop::collection::vec(select(&FIELDS[..]), 0..3),
        body in prop::collection::vec(select(&PIECES[..]), 0..4),
        piece in 1..64_usize,
    ) {
        // With no body to frame, hyper does not look at the framing.
        prop_assume!(!start.contains("304") || fields.len() < 2 && !fields.contains(&FIELDS[3]));
        let script = format!("{start}\r\n{}\r\n{}", fields.iter().map(|field| format!("{field}\r\n")).collect::<String>(), body.concat());
        let (ours, theirs) = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let ours = fetch(&mut Direct::new(server(script.as_bytes(), piece, true)), Method::GET).await;
            (ours, fetch_with_hyper(server(script.as_bytes(), piece, true)).await)
        });
        prop_assert_eq!(ours, theirs, "{:?}", script);
    }
}
