//! What the tests share: an installation to run, clients to visit it, and servers to put behind it.

mod certificates;
mod client;
mod installation;
mod process;
mod slapd;
mod upstream;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

pub use certificates::Authority;
pub use client::{Client, Reply, raw};
pub use installation::{Files, Installation, PASSWORD};
pub use process::{Process, node_script, run};
pub use slapd::Slapd;
pub use upstream::Upstream;

pub const MINUTE: Duration = Duration::from_secs(60);

/// A port that nothing listens on, that this run gives out only once, and that is below those which the system hands to
/// outgoing connections.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let start = (std::process::id() % 20 * 1_000) as u16;
    let ports = std::iter::repeat_with(|| 10_000 + (start + NEXT.fetch_add(1, Ordering::Relaxed)) % 22_000);
    ports.take(1_000).find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).expect("a free port")
}

/// Waits for something that another thread or process is about to bring about.
pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + MINUTE;
    while !is_so().await {
        assert!(tokio::time::Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
