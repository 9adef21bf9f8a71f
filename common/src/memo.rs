//! Things worked out once and looked up on every request.

use std::hash::Hash;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

/// What an entry costs besides what its value points to.
const ENTRY_SIZE: usize = 160;
/// Sets the number of shards and the length of the eviction history. Nothing is allocated for it ahead.
const USUAL_ENTRIES: usize = 65_536;

/// A sharded map, bounded in bytes, that may forget anything. Unlike moka it reads no clock and queues no note on a hit.
pub struct Memo<K, V>(Cache<K, V, Scales<V>>);

#[derive(Clone)]
struct Scales<V>(fn(&V) -> usize);

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// `heap_size` gives the bytes that a value points to.
    pub fn new(bytes: u64, heap_size: fn(&V) -> usize) -> Self {
        Self(Cache::with_weighter(USUAL_ENTRIES, bytes, Scales(heap_size)))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.0.get(key)
    }

    pub fn insert(&self, key: K, value: V) {
        self.0.insert(key, value);
    }
}

impl<K, V> Weighter<K, V> for Scales<V> {
    fn weight(&self, _: &K, value: &V) -> u64 {
        (ENTRY_SIZE + self.0(value)) as u64
    }
}
