//! A map by block hash that forgets its oldest entries.

use std::collections::{HashMap, VecDeque};

use zpu_consensus::Hash;

pub(super) struct Recent<V> {
    capacity: usize,
    values: HashMap<Hash, V>,
    order: VecDeque<Hash>,
}

impl<V: Clone> Recent<V> {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, values: HashMap::new(), order: VecDeque::new() }
    }

    pub(super) fn get(&self, hash: &Hash) -> Option<V> {
        self.values.get(hash).cloned()
    }

    pub(super) fn insert(&mut self, hash: Hash, value: V) {
        if self.values.insert(hash, value).is_none() {
            self.order.push_back(hash);
        }
        if self.order.len() > self.capacity
            && let Some(oldest) = self.order.pop_front()
        {
            self.values.remove(&oldest);
        }
    }
}
