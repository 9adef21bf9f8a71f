//! The gateway's shared HTTP cache.

use crate::harness::*;

#[tokio::test]
async fn a_fresh_response_is_served_without_the_upstream() {
    let site = Installation::start("[app.wiki]\nurl = 'https://wiki.test:{https}'\nupstreams=['{echo}']\ncache=true\n[[app.wiki.resource]]\npath='/*'\npublic=true").await;
    let client = site.script().with("reply-cache-control", "max-age=60");
    let first = client.get("https://wiki.test:{https}/x").await;
    assert_eq!(first.header("cache-status"), "Portcullis; fwd=uri-miss; stored");
    let second = client.get("https://wiki.test:{https}/x").await;
    assert_eq!((second.header("cache-status").as_str(), second.text), ("Portcullis; hit", first.text));
    assert_eq!(site.echo.hits(), 1);
}
