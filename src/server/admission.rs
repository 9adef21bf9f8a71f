//! How many connections are let in, in all and from one address.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use portcullis_common::client::subscriber;
use portcullis_common::shedding::{Load, Share, sockets_each_way};

use super::Revision;

const MAX_MONITORS: usize = 64;
/// Addresses are counted in a fixed number of bins, so that counting them takes no memory that a stranger can grow.
const BINS: usize = 4_096;

pub struct Admission {
    pub all: Load,
    /// Counted apart, so that a flood cannot hide a node from its balancer's checks.
    monitors: Load,
    by_address: Vec<Load>,
    hasher: RandomState,
}

impl Default for Admission {
    fn default() -> Self {
        let by_address = std::iter::repeat_with(Load::default).take(BINS).collect();
        Self { all: Load::default(), monitors: Load::default(), by_address, hasher: RandomState::new() }
    }
}

impl Admission {
    /// The connection's place in each limit, and whether it is past one. A few such are let in, to be told so.
    pub fn admit(&self, peer: IpAddr, is_monitor: bool, revision: &Revision) -> Option<(Vec<Share>, bool)> {
        if is_monitor {
            return Some((vec![self.monitors.try_take(1, MAX_MONITORS)?], false));
        }
        let (limits, peer) = (&revision.config.limits, peer.to_canonical());
        let limit = limits.connections.min(sockets_each_way());
        let bin = self.by_address.get(self.hasher.hash_one(subscriber(peer)) as usize % BINS);
        let bin = bin.filter(|_| !revision.trusted_proxies.iter().any(|network| network.contains(&peer)));
        let own = bin.map(|bin| (bin, limits.connections_per_address.unwrap_or(limit.div_ceil(2))));
        let loads = || own.into_iter().chain([(&self.all, limit)]);
        let shares = loads().map(|(load, limit)| load.try_take(1, limit + limit / 16 + 16)).collect::<Option<_>>()?;
        Some((shares, loads().any(|(load, limit)| load.current() > limit)))
    }
}
