//! One worker's open connections to one upstream.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Upstream;
use super::connect::Sender;

const MAX_IDLE: usize = 512;
/// A connection is not kept for ever, so that a busy upstream's name is resolved again too.
const MAX_AGE: Duration = Duration::from_secs(60);

/// Only its own worker takes the lock. Aligned, so that workers do not share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Pool(Mutex<Vec<Connection>>);

pub struct Connection {
    pub sender: Sender,
    opened: Instant,
    used: Instant,
}

impl Connection {
    pub fn new(sender: Sender) -> Self {
        let now = Instant::now();
        Self { sender, opened: now, used: now }
    }

    fn is_usable(&self, now: Instant, max_idle: Duration) -> bool {
        let is_closed = match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        };
        !is_closed && now - self.used < max_idle && now - self.opened < MAX_AGE
    }
}

impl Upstream {
    /// The connection that was used last, if that was within `max_idle`. An HTTP/2 one stays in the pool, shared.
    pub(super) fn take(&self, worker: usize, now: Instant, max_idle: Duration) -> Option<Connection> {
        let mut idle = self.pools.get(worker)?.0.lock();
        let is_ready =
            |connection: &Connection| !matches!(&connection.sender, Sender::Http1(sender) if !sender.is_ready());
        let at = idle.iter().rposition(|connection| connection.is_usable(now, max_idle) && is_ready(connection))?;
        if let Connection { sender: Sender::Http2(sender), opened, used } = idle.get_mut(at)? {
            *used = now;
            return Some(Connection { sender: Sender::Http2(sender.clone()), opened: *opened, used: now });
        }
        Some(idle.remove(at))
    }

    pub(super) fn keep(&self, worker: usize, connection: Connection) {
        if let Some(mut idle) = self.pools.get(worker).map(|pool| pool.0.lock()).filter(|idle| idle.len() < MAX_IDLE) {
            idle.push(Connection { used: Instant::now(), ..connection });
        }
    }

    /// Drops the connections that will not be used again. An HTTP/2 one closes once its last stream has ended.
    pub fn tidy(&self, worker: usize) {
        let (now, max_idle) = (Instant::now(), self.endpoint.settings.timeouts.idle.0);
        if let Some(pool) = self.pools.get(worker) {
            pool.0.lock().retain(|connection| connection.is_usable(now, max_idle));
        }
    }
}
