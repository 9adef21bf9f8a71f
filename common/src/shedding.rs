//! Refusing work at once, rather than queueing it without end.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Files kept back for the database, the directories and the like.
const SPARE_FILES: usize = 256;

/// How many sockets there are files for, towards clients and as many again towards upstreams. The first call raises
/// the limit on open files as far as it may go.
pub fn sockets_each_way() -> usize {
    static FILES: LazyLock<usize> = LazyLock::new(|| {
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        // Some systems refuse their own stated maximum; the limit then stays as it was.
        _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
    });
    FILES.saturating_sub(SPARE_FILES).max(128) / 2
}

/// Counts how much of something is in use.
#[derive(Clone, Debug, Default)]
pub struct Load(Arc<AtomicUsize>);

impl Load {
    /// Takes `amount`, unless that would pass `limit`.
    pub fn try_take(&self, amount: usize, limit: usize) -> Option<Share> {
        let add = |used: usize| used.checked_add(amount).filter(|total| *total <= limit);
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).ok()?;
        Some(Share { load: self.clone(), amount })
    }

    /// Takes one, whatever the load.
    pub fn take(&self) -> Share {
        self.0.fetch_add(1, Ordering::Relaxed);
        Share { load: self.clone(), amount: 1 }
    }

    pub fn current(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

/// Part of a [`Load`], given back when dropped.
#[derive(Debug)]
pub struct Share {
    load: Load,
    amount: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.load.0.fetch_sub(self.amount, Ordering::Relaxed);
    }
}
