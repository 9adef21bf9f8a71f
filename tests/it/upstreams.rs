//! Choosing among upstreams, and what happens when they fail.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::Router;
use axum::routing::get;
use futures_util::future::join_all;
use http::StatusCode;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::harness::*;

async fn named(name: &'static str) -> Upstream {
    Upstream::serve(Router::new().route("/wait", get(std::future::pending::<()>)).fallback(async move || name)).await
}

fn listing<'a>(upstreams: impl IntoIterator<Item = &'a Upstream>, settings: &str) -> String {
    public_app(&format!(
        "upstreams = {:?}\n{settings}",
        upstreams.into_iter().map(|upstream| &upstream.url).collect::<Vec<_>>()
    ))
}

/// Who answers six requests from clients with no cookies.
async fn servers(site: &Files) -> HashSet<String> {
    let mut names = HashSet::new();
    for _ in 0..6 {
        names.insert(site.script().get(WIKI).await.text);
    }
    names
}

#[tokio::test]
async fn idle_upstreams_take_turns_and_a_loaded_one_is_spared() {
    let (a, b) = (named("a").await, named("b").await);
    let site = Installation::start(&listing([&a, &b], "")).await;
    assert_eq!(servers(&site).await.len(), 2);

    let waiting = tokio::spawn(site.script().request("GET", &wiki("wait")).send());
    eventually("one of them is busy", async || a.hits() + b.hits() == 7).await;

    let idle = if a.hits() > b.hits() { "b" } else { "a" };
    assert_eq!(servers(&site).await, [idle.to_owned()].into());
    waiting.abort();
}

#[tokio::test]
async fn a_visitor_stays_with_one_upstream_through_draining_until_it_is_gone() {
    let mut upstreams = vec![named("0").await, named("1").await, named("2").await];
    let site = Installation::start(&listing(&upstreams, "sticky = true")).await;
    let visitor = site.script();
    let first = visitor.get(WIKI).await;
    let (own, cookie): (usize, _) = (first.text.parse().unwrap(), visitor.cookies(WIKI));
    assert!(!cookie.contains("127.0.0.1") && !cookie.contains(&upstreams[own].port.to_string()), "{cookie}");
    let forged = site.script().with("cookie", &format!("{}={}", cookie.split('=').next().unwrap(), upstreams[own].url));
    assert!(forged.get(WIKI).await.headers.contains_key("set-cookie"));

    site.reconfigure(&listing(
        upstreams.iter().rev(),
        &format!("sticky = true\ndraining = ['{}']", upstreams[own].url),
    ))
    .await;
    assert!(!servers(&site).await.contains(&first.text));
    for _ in 0..6 {
        let again = visitor.get(WIKI).await;
        assert_eq!((&again.text, again.header("set-cookie").as_str()), (&first.text, ""));
    }

    upstreams.remove(own);
    let moved = visitor.get(WIKI).await;
    assert_eq!((moved.status.as_u16(), visitor.cookies(WIKI) != cookie), (200, true));
    assert_eq!([visitor.get(WIKI).await.text, visitor.get(WIKI).await.text], [moved.text.as_str(); 2]);
}

#[tokio::test]
async fn an_upstream_that_fails_its_health_check_is_left_out_until_it_passes() {
    let well = Arc::new(AtomicBool::new(true));
    let state = well.clone();
    let health =
        async move || if state.load(Ordering::SeqCst) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let (a, b) =
        (named("a").await, Upstream::serve(Router::new().route("/health", get(health)).fallback(async || "b")).await);
    let site = Installation::start(&listing(
        [&a, &b],
        "health_check = { path = '/health', interval = '50ms', timeout = '30s' }",
    ))
    .await;

    for (is_well, count) in [(false, 1), (true, 2)] {
        well.store(is_well, Ordering::SeqCst);
        eventually("the check has noticed", async || site.metric("upstream_up").await == count as f64).await;
        let names = servers(&site).await;
        assert!(names.len() == count && names.contains("a"), "{names:?}");
    }
}

#[tokio::test]
async fn each_kind_of_failure_has_its_status_and_code() {
    let (slow, garbage) = (named("slow").await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let garbage_url = format!("http://{}", garbage.local_addr().unwrap());
    tokio::spawn(async move {
        let mut socket = garbage.accept().await.unwrap().0;
        socket.read_u8().await.unwrap();
        socket.write_all(b"not HTTP at all\r\n\r\n").await.unwrap();
    });
    let site = Installation::start("").await;
    for (url, outcome) in [
        (format!("http://127.0.0.1:{}", free_port()), "502 upstream_unreachable"),
        (garbage_url, "502 upstream_failed"),
        (slow.url.clone(), "504 upstream_timeout"),
    ] {
        site.reconfigure(&public_app(&format!("upstreams = ['{url}']\ntimeouts.response = '2s'"))).await;
        let page = site.browser().get(&wiki("wait")).await;
        assert_eq!(page.outcome(), outcome);
        assert!(page.text.contains(&outcome[4..]) && !page.text.contains("127.0.0.1"));
    }
    assert_eq!(slow.hits(), 1);
}

#[tokio::test]
async fn a_connection_that_closes_under_a_request_repeats_a_put_but_never_a_post() {
    // Answers the first request of each connection, and closes on the second as if its idle timer had just run out.
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = format!("upstreams = ['http://{}']\ntimeouts.idle = '1m'", listener.local_addr().unwrap());
    let seen = Arc::new(std::sync::Mutex::new(Vec::new()));
    let log = seen.clone();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let log = log.clone();
            tokio::spawn(async move {
                for answer in [&b"HTTP/1.1 204 No Content\r\n\r\n"[..], b""] {
                    let mut request = Vec::new();
                    while !request.ends_with(b"\r\n\r\nbody")
                        && socket.read_buf(&mut request).await.is_ok_and(|count| count > 0)
                    {}
                    log.lock()
                        .unwrap()
                        .extend(String::from_utf8_lossy(&request).split_whitespace().nth(1).map(str::to_owned));
                    _ = socket.write_all(answer).await;
                }
            });
        }
    });
    let site = Installation::start(&public_app(&settings)).await;
    let client = site.script();
    let send = async |method, path| Reply::to(client.request(method, &wiki(path)).body("body")).await.status;

    assert_eq!([send("PUT", "first").await, send("PUT", "repeated").await], [204; 2]);
    send("POST", "post").await;
    // A POST is not risked on a connection that has stood idle.
    send("PUT", "last").await;
    tokio::time::sleep(std::time::Duration::from_millis(1_100)).await;
    assert_eq!(send("POST", "after-a-pause").await, 204);

    assert_eq!(*seen.lock().unwrap(), ["/first", "/repeated", "/repeated", "/post", "/last", "/after-a-pause"]);
}

#[tokio::test]
async fn a_post_goes_to_another_upstream_if_the_first_cannot_be_reached() {
    let site =
        Installation::start(&public_app(&format!("upstreams = ['http://127.0.0.1:{}', '{{echo}}']", free_port())))
            .await;
    for _ in 0..4 {
        assert_eq!(Reply::to(site.script().request("POST", WIKI).body("whole")).await.json()["body"], "whole");
    }
    assert_eq!(site.echo.hits(), 4);
    assert!(site.metric("upstream_failures_total").await >= 1.0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Node.js"]
async fn one_of_three_upstreams_is_killed_under_load_and_no_idempotent_request_fails() {
    let (site, ports) = (Installation::start("").await, [free_port(), free_port(), free_port()]);
    let start = async |port: u16| {
        node_server("peers/two-part.mjs", &json!({ "port": port }), &site.path(&format!("{port}.log")), port).await
    };
    let upstreams = join_all(ports.map(start)).await;
    site.reconfigure(&public_app(&format!("upstreams = {:?}", ports.map(|port| format!("http://127.0.0.1:{port}")))))
        .await;
    let (client, done) = (site.script(), AtomicUsize::new(0));

    join_all((0..24).map(async |worker| {
        for _ in 0..60 {
            let (method, body) = if worker % 2 == 0 { ("GET", "") } else { ("PUT", "data") };
            let reply = Reply::to(client.request(method, WIKI).body(body)).await;
            assert_eq!((reply.status.as_u16(), reply.text), (200, format!("begun {body} ended")));
            if done.fetch_add(1, Ordering::SeqCst) == 500 {
                upstreams[1].signal(Signal::KILL);
            }
        }
    }))
    .await;

    assert!(site.metric("upstream_failures_total").await >= 1.0);
}

#[tokio::test]
async fn a_slow_client_is_not_held_against_the_upstream() {
    let site =
        Installation::start(&format!("limits.stall_timeout = '2s'\n{}", public_app("timeouts.response = '1s'"))).await;
    let answer = raw(site.http, "POST / HTTP/1.1\r\nHost: wiki.test\r\nContent-Length: 9\r\n\r\n").await;
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    assert_eq!(site.metric("upstream_failures_total").await, 0.0);
}

#[tokio::test]
async fn an_upstreams_early_refusal_of_an_upload_reaches_the_client() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site =
        Installation::start(&public_app(&format!("upstreams = ['http://{}']", listener.local_addr().unwrap()))).await;
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            socket.read_exact(&mut vec![0; 1 << 20]).await.unwrap();
            socket.write_all(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        }
    });
    let client = site.script().tuned(|builder| builder.http2_prior_knowledge());
    for _ in 0..10 {
        assert_eq!(Reply::to(client.request("POST", WIKI).body(vec![0; 20 << 20])).await.outcome(), "413");
    }
}

#[tokio::test]
#[ignore = "needs Node.js"]
async fn endless_streams_do_not_hold_up_other_requests_to_an_http2_upstream() {
    let port = free_port();
    let site =
        Installation::start(&public_app(&format!("upstreams = ['h2c://127.0.0.1:{port}']\ntimeouts.idle = '1m'")))
            .await;
    let _upstream = node_server("peers/few-streams.mjs", &json!({ "port": port }), &site.path("log"), port).await;
    // One connection, and so one worker.
    let (client, mut streams) = (site.script().tuned(|builder| builder.http2_prior_knowledge()), Vec::new());
    for _ in 0..7 {
        streams.push(client.request("GET", WIKI).send().await.unwrap());
    }
    assert!(streams.iter().all(|stream| stream.status() == 200));
    assert_eq!(site.metric("upstream_connections_total").await, 3.0);
}
