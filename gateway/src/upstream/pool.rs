//! One worker's open connections to one upstream.

use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use portcullis_common::shedding::Share;
use tokio::time::Instant;

use super::Upstream;
use super::connect::{Link, Need, Sender};

const MAX_IDLE: usize = 512;
/// A connection is not kept for ever, so that a busy upstream's name is resolved again too.
const MAX_AGE: Duration = Duration::from_secs(60);

/// Only its own worker takes the lock. Aligned, so that workers do not share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Pool(Mutex<Vec<Connection>>);

pub struct Connection {
    pub link: Link,
    opened: Instant,
    used: Instant,
    /// In a copy of a shared HTTP/2 connection: its one stream.
    stream: Option<Share>,
}

impl Connection {
    fn is_usable(&mut self, now: Instant, max_idle: Duration) -> bool {
        let is_open = match &mut self.link {
            Link::Direct(direct) => direct.is_reusable(),
            Link::Hyper(Sender::Http1(sender)) => !sender.is_closed(),
            Link::Hyper(Sender::Http2(sender, _)) => !sender.is_closed(),
        };
        is_open && now - self.used < max_idle && now - self.opened < MAX_AGE
    }

    fn can_take(&self, need: Need) -> bool {
        match &self.link {
            Link::Direct(_) => need == Need::HeadOnly,
            Link::Hyper(Sender::Http1(sender)) => need == Need::Body && sender.is_ready(),
            // A request past the server's limit would wait, perhaps behind streams that never end.
            Link::Hyper(Sender::Http2(_, streams)) => {
                need != Need::Upgrade && streams.open.current() < streams.allowed.load(Ordering::Relaxed)
            }
        }
    }

    /// A stream of an HTTP/2 connection, which itself stays in the pool.
    fn share(&mut self, now: Instant) -> Option<Self> {
        let Link::Hyper(Sender::Http2(sender, streams)) = &self.link else { return None };
        self.used = now;
        Some(Self {
            link: Link::Hyper(Sender::Http2(sender.clone(), streams.clone())),
            stream: Some(streams.open.take()),
            ..*self
        })
    }
}

impl Upstream {
    /// The connection that was used last, if that was within `max_idle`.
    pub(super) fn take(&self, worker: usize, need: Need, now: Instant, max_idle: Duration) -> Option<Connection> {
        let mut idle = self.pools.get(worker)?.0.lock();
        let at =
            idle.iter_mut().rposition(|connection| connection.can_take(need) && connection.is_usable(now, max_idle))?;
        Some(idle.get_mut(at)?.share(now).unwrap_or_else(|| idle.remove(at)))
    }

    /// A new connection, for the request that opened it.
    pub(super) fn adopt(&self, worker: usize, link: Link) -> Connection {
        let now = Instant::now();
        let mut connection = Connection { link, opened: now, used: now, stream: None };
        let Some(stream) = connection.share(now) else { return connection };
        self.keep(worker, connection);
        stream
    }

    pub(super) fn keep(&self, worker: usize, connection: Connection) {
        let is_spent =
            connection.stream.is_some() || matches!(&connection.link, Link::Direct(direct) if !direct.may_continue());
        let idle = self.pools.get(worker).filter(|_| !is_spent).map(|pool| pool.0.lock());
        if let Some(mut idle) = idle.filter(|idle| idle.len() < MAX_IDLE) {
            idle.push(Connection { used: Instant::now(), ..connection });
        }
    }

    /// Drops the connections that will not be used again. An HTTP/2 one closes once its last stream has ended.
    pub fn tidy(&self, worker: usize) {
        let (now, max_idle) = (Instant::now(), self.endpoint.settings.timeouts.idle.0);
        if let Some(pool) = self.pools.get(worker) {
            pool.0.lock().retain_mut(|connection| connection.is_usable(now, max_idle));
        }
    }
}
