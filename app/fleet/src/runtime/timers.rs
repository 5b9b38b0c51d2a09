//! One timer for each key, as most services need one for each agent.

use std::collections::BTreeMap;
use std::time::Instant;

pub struct Timers<K>(BTreeMap<K, Instant>);

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Clone + Ord> Timers<K> {
    /// None clears it.
    pub fn set(&mut self, key: &K, at: Option<Instant>) {
        match at {
            Some(at) => self.0.insert(key.clone(), at),
            None => self.0.remove(key),
        };
    }

    /// A timer that is running stays as it is.
    pub fn start(&mut self, key: &K, at: Instant) {
        self.0.entry(key.clone()).or_insert(at);
    }

    pub fn get(&self, key: &K) -> Option<Instant> {
        self.0.get(key).copied()
    }

    pub fn is_set(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub fn next(&self) -> Option<Instant> {
        self.0.values().min().copied()
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<K> {
        self.0.extract_if(.., |_, at| *at <= now).map(|(key, _)| key).collect()
    }
}
