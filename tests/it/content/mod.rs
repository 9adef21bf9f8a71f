//! Form fill, stored secrets, the rewriting of links, and compression.

mod applications;
mod compression;
mod cookies;
mod demo;
mod echoes;
mod failures;
mod filling;
mod legacy;
mod placeholders;
mod rewriting;
mod secrets;

use std::convert::Infallible;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use tokio::io::AsyncWriteExt;
use tokio::sync::broadcast;

use crate::harness::{Installation, Upstream};

const SITE: &str = "http://wiki.test:{http}/wiki";

/// `router` as a public application below a path that it knows nothing of.
async fn mounted(router: Router, settings: &str) -> (Installation, Upstream) {
    let upstream = Upstream::serve(router).await;
    let site = Installation::start(&format!(
        "[app.wiki]\nurl = '{SITE}'\nupstreams = ['{}']\nstrip_prefix = true\nupstream_host = 'app.internal'\n{settings}
        [[app.wiki.resource]]\npath = '/*'\npublic = true",
        upstream.url
    ))
    .await;
    (site, upstream)
}

/// Serves, at `/feed`, whatever the test sends, as it sends it.
fn feed(content_type: &'static str) -> (Router, broadcast::Sender<&'static str>) {
    let (sender, _) = broadcast::channel::<&str>(8);
    let source = sender.clone();
    let serve = async move || {
        let chunks = futures_util::stream::unfold(source.subscribe(), async |mut receiver| {
            Some((Ok::<_, Infallible>(receiver.recv().await.ok()?), receiver))
        });
        ([("content-type", content_type)], Body::from_stream(chunks))
    };
    (Router::new().route("/feed", get(serve)), sender)
}

/// A body that arrives one byte at a time.
fn trickle(bytes: impl Into<Vec<u8>>) -> Body {
    Body::from_stream(futures_util::stream::unfold(bytes.into().into_iter(), async |mut bytes| {
        tokio::task::yield_now().await;
        Some((Ok::<_, Infallible>(Bytes::from(vec![bytes.next()?])), bytes))
    }))
}

/// Pipes `input` through Node.js's `zlib.FUNCTION`, which shares no code with ours. Input may stop short of its end.
async fn zlib(function: &str, input: &[u8]) -> Vec<u8> {
    let flush = if function.starts_with("brotli") { "BROTLI_OPERATION_FLUSH" } else { "Z_SYNC_FLUSH" };
    let is_decoder = ["gunzip", "brotliDecompress"].contains(&function);
    let options = if is_decoder { format!("{{ finishFlush: zlib.constants.{flush} }}") } else { "{}".into() };
    let script = format!("process.stdout.write(zlib.{function}Sync(fs.readFileSync(0), {options}))");
    let mut command = tokio::process::Command::new("node");
    let pipe = std::process::Stdio::piped;
    let mut child = command.args(["-e", &script]).stdin(pipe()).stdout(pipe()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{function} failed");
    output.stdout
}
