//! One worker's open connections to one upstream.

use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use portcullis_common::shedding::Share;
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
    /// In a copy of a shared HTTP/2 connection: its one stream.
    stream: Option<Share>,
}

impl Connection {
    fn is_usable(&self, now: Instant, max_idle: Duration) -> bool {
        let is_closed = match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender, _) => sender.is_closed(),
        };
        !is_closed && now - self.used < max_idle && now - self.opened < MAX_AGE
    }

    /// A request past an HTTP/2 server's limit would wait, perhaps behind streams that never end.
    fn has_room(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(_, streams) => streams.open.current() < streams.allowed.load(Ordering::Relaxed),
        }
    }

    /// A stream of an HTTP/2 connection, which itself stays in the pool.
    fn share(&mut self, now: Instant) -> Option<Self> {
        let Sender::Http2(sender, streams) = &self.sender else { return None };
        self.used = now;
        Some(Self {
            sender: Sender::Http2(sender.clone(), streams.clone()),
            stream: Some(streams.open.take()),
            ..*self
        })
    }
}

impl Upstream {
    /// The connection that was used last, if that was within `max_idle`.
    pub(super) fn take(&self, worker: usize, now: Instant, max_idle: Duration) -> Option<Connection> {
        let mut idle = self.pools.get(worker)?.0.lock();
        let at = idle.iter().rposition(|connection| connection.is_usable(now, max_idle) && connection.has_room())?;
        Some(idle.get_mut(at)?.share(now).unwrap_or_else(|| idle.remove(at)))
    }

    /// A new connection, for the request that opened it.
    pub(super) fn adopt(&self, worker: usize, sender: Sender) -> Connection {
        let now = Instant::now();
        let mut connection = Connection { sender, opened: now, used: now, stream: None };
        let Some(stream) = connection.share(now) else { return connection };
        self.keep(worker, connection);
        stream
    }

    pub(super) fn keep(&self, worker: usize, connection: Connection) {
        let idle = self.pools.get(worker).filter(|_| connection.stream.is_none()).map(|pool| pool.0.lock());
        if let Some(mut idle) = idle.filter(|idle| idle.len() < MAX_IDLE) {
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
