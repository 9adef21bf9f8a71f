//! What the demo shows of form fill and the cache.

use super::legacy::Filled;
use crate::harness::*;

#[tokio::test]
async fn the_demo_opens_its_legacy_application_and_caches_a_style_sheet() {
    let files = Files::new("").await;
    // Away from the ports that `free_port` gives out, and from those of the demo's other test.
    let is_free =
        |first: &u16| (0..10).all(|offset| std::net::TcpListener::bind(("127.0.0.1", first + offset)).is_ok());
    let first = (9_200..10_000).step_by(10).find(is_free).unwrap();
    let mut program = files.program(&["demo", "--port", &first.to_string()]);
    let demo = Process::listening(program.as_std_mut(), &files.path("demo.log"), first).await;
    eventually("the demo has printed its users", async || demo.log().contains("Ctrl-C")).await;
    let (log, browser) = (demo.log(), files.browser());
    let after =
        |label| log.lines().find_map(|line| line.trim().strip_prefix(label)?.split_whitespace().next()).unwrap();

    let page = browser.sign_in(after("Timesheets"), "bob", after("bob")).await;
    assert!(!page.text.contains(after("bob")));
    assert!(Filled::of(&page).send(&browser).await.text.contains("logged in as <strong>bob</strong>"));

    let sheet = format!("{}public/style.css", after("Wiki"));
    assert!(!browser.get(&sheet).await.header("cache-status").contains("hit"));
    assert!(browser.get(&sheet).await.header("cache-status").contains("hit"));
}
