//! When this run of the node first saw each of the latest blocks.
//!
//! An announcement costs its sender no work, so announcements have a small cache of their own. A
//! flood of them cannot push out the times of real blocks.

use hashlink::LruCache;
use zpu_consensus::Hash;

/// About 3 MB, and nine hours of blocks at one a second.
const REMEMBERED_BLOCKS: usize = 32_768;
const REMEMBERED_ANNOUNCEMENTS: usize = 1024;

/// Times in milliseconds since 1970, by block hash.
pub(super) struct Arrivals {
    announcements: LruCache<Hash, u64>,
    blocks: LruCache<Hash, u64>,
}

impl Default for Arrivals {
    fn default() -> Self {
        Self {
            announcements: LruCache::new(REMEMBERED_ANNOUNCEMENTS),
            blocks: LruCache::new(REMEMBERED_BLOCKS),
        }
    }
}

impl Arrivals {
    /// Notes a header whose proof is not checked yet.
    pub(super) fn note_header(&mut self, hash: Hash, now_ms: u64) {
        if !self.announcements.contains_key(&hash) {
            self.announcements.insert(hash, now_ms);
        }
    }

    /// Notes a verified block that was not stored before. It arrived when its header did.
    pub(super) fn note_block(&mut self, hash: Hash, now_ms: u64) {
        let seen_ms = self.announcements.remove(&hash).unwrap_or(now_ms);
        if !self.blocks.contains_key(&hash) {
            self.blocks.insert(hash, seen_ms);
        }
    }

    pub(super) fn first_seen_ms(&self, hash: &Hash) -> Option<u64> {
        self.blocks.peek(hash).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(number: usize) -> Hash {
        Hash::tagged("block", &[&number.to_le_bytes()])
    }

    #[test]
    fn the_first_time_holds_and_only_later_blocks_push_it_out() {
        let mut arrivals = Arrivals::default();
        arrivals.note_header(hash(0), 10);
        arrivals.note_header(hash(0), 20);
        assert_eq!(arrivals.first_seen_ms(&hash(0)), None);
        arrivals.note_block(hash(0), 30);
        arrivals.note_block(hash(0), 40);
        for number in 1..=REMEMBERED_BLOCKS {
            arrivals.note_header(hash(number), 50);
        }
        assert_eq!(arrivals.first_seen_ms(&hash(0)), Some(10));
        for number in 1..=REMEMBERED_BLOCKS {
            arrivals.note_block(hash(number), 60);
        }
        assert_eq!(arrivals.first_seen_ms(&hash(0)), None);
        assert_eq!(arrivals.first_seen_ms(&hash(1)), Some(60));
    }
}
