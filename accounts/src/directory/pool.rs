//! A directory's connections: never more than `load_threshold`, and nobody waits for one past `timeout`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use portcullis_common::Secret;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::connection::{Connection, Fault, Search, Servers};
use super::entry::Entry;

/// Below the time after which firewalls drop a quiet connection without a word.
const MAX_IDLE: Duration = Duration::from_secs(30);
/// A connection is not kept for ever, so that a server's name is resolved again.
const MAX_AGE: Duration = Duration::from_secs(300);

pub struct Pool {
    pub servers: Servers,
    /// A turn to use a connection. Waiters are served in order.
    turns: Semaphore,
    /// A slot for each socket, held until it is really closed.
    slots: Arc<Semaphore>,
    /// Those that were last used to bind, and those that search; the longest idle first. A bind changes who a connection
    /// is, so keeping the two apart saves binding back to the service account at each login.
    idle: Mutex<[VecDeque<(Connection, Instant)>; 2]>,
    /// The server that last worked, counted round the list.
    preferred: AtomicUsize,
}

enum Operation<'a> {
    Search(&'a Search<'a>),
    Bind(&'a str, &'a Secret),
}

#[derive(Default)]
struct Answer {
    entries: Vec<Entry>,
    bound: bool,
}

impl Pool {
    pub fn new(servers: Servers) -> Self {
        Self {
            turns: Semaphore::new(servers.load_threshold),
            slots: Arc::new(Semaphore::new(servers.load_threshold)),
            idle: Mutex::default(),
            preferred: AtomicUsize::new(0),
            servers,
        }
    }

    pub fn open(&self) -> usize {
        self.servers.load_threshold - self.slots.available_permits()
    }

    pub async fn search(&self, search: &Search<'_>) -> Result<Vec<Entry>, Fault> {
        Ok(self.run(&Operation::Search(search)).await?.entries)
    }

    pub async fn bind(&self, dn: &str, password: &Secret) -> Result<bool, Fault> {
        Ok(self.run(&Operation::Bind(dn, password)).await?.bound)
    }

    async fn run(&self, operation: &Operation<'_>) -> Result<Answer, Fault> {
        let deadline = Instant::now() + self.servers.timeout;
        let Ok(Ok(_turn)) = timeout_at(deadline, self.turns.acquire()).await else { return Err(Fault::Crowded) };
        let server = self.preferred.load(Ordering::Relaxed);
        timeout_at(deadline, self.perform(operation)).await.unwrap_or_else(|_| {
            // The server may be frozen, and its other connections with it.
            _ = self.preferred.compare_exchange(server, server.wrapping_add(1), Ordering::Relaxed, Ordering::Relaxed);
            *self.idle.lock() = Default::default();
            Err(Fault::Slow)
        })
    }

    /// A connection goes back to the pool only after a whole exchange; any other is dropped, and so closed.
    async fn perform(&self, operation: &Operation<'_>) -> Result<Answer, Fault> {
        let mut may_retry = true;
        loop {
            let (mut connection, reused) = self.connection(matches!(operation, Operation::Search(_))).await?;
            match self.exchange(&mut connection, operation).await {
                Ok(answer) => {
                    if let Some(idle) = self.idle.lock().get_mut(usize::from(connection.searches)) {
                        idle.push_back((connection, Instant::now()));
                    }
                    return Ok(answer);
                }
                // The server was restarted, or closed what it took to be unused: the others will be no better.
                Err(Fault::Broken(_)) if reused && may_retry => {
                    may_retry = false;
                    *self.idle.lock() = Default::default();
                }
                Err(fault) => return Err(fault),
            }
        }
    }

    async fn exchange(&self, connection: &mut Connection, operation: &Operation<'_>) -> Result<Answer, Fault> {
        Ok(match operation {
            Operation::Search(search) => {
                connection.bind_as_service(&self.servers).await?;
                Answer { entries: connection.search(search).await?, ..Answer::default() }
            }
            Operation::Bind(dn, password) => {
                Answer { bound: connection.bind(dn, password).await?, ..Answer::default() }
            }
        })
    }

    /// A connection, and whether it has been used before.
    async fn connection(&self, searches: bool) -> Result<(Connection, bool), Fault> {
        loop {
            if let Some(connection) = self.take_idle(searches) {
                return Ok((connection, true));
            }
            if let Ok(slot) = self.slots.clone().try_acquire_owned() {
                return Ok((self.connect(slot).await?, false));
            }
            if let Some(connection) = self.take_idle(!searches) {
                return Ok((connection, true));
            }
            // We hold a turn, so some slot belongs to a socket that is closing, or to one just made idle.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn take_idle(&self, searches: bool) -> Option<Connection> {
        let mut idle = self.idle.lock();
        for list in idle.iter_mut() {
            while list.pop_front_if(|(_, since)| since.elapsed() > MAX_IDLE).is_some() {}
        }
        let list = idle.get_mut(usize::from(searches))?;
        std::iter::from_fn(|| list.pop_back())
            .map(|(connection, _)| connection)
            .find(|connection| !connection.is_closed() && connection.opened.elapsed() < MAX_AGE)
    }

    /// Tries each server in turn, from the one that last worked, giving each its share of the time.
    async fn connect(&self, slot: OwnedSemaphorePermit) -> Result<Connection, Fault> {
        let (list, slot) = (&self.servers.list, Arc::new(slot));
        let patience = self.servers.timeout / u32::try_from(list.len()).unwrap_or(u32::MAX).max(1);
        let first = self.preferred.load(Ordering::Relaxed) % list.len().max(1);
        let mut faults = Vec::new();
        for (index, server) in list.iter().enumerate().cycle().skip(first).take(list.len()) {
            match timeout(patience, self.servers.connect(server, Some(slot.clone()))).await {
                Ok(Ok(connection)) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Ok(Err(fault)) => faults.push(fault.to_string()),
                Err(_) => faults.push(format!("{} did not answer in time", server.url)),
            }
        }
        Err(Fault::Broken(faults.join("; ")))
    }
}
