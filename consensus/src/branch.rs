//! The header rules that need no multiplication.

use std::collections::VecDeque;

use crate::{ChainIndex, Entry, Hash, Header, Params, RuleError};

/// The end of a chain of headers, with all that is needed to check the next one. Its size does
/// not grow with the chain, so a fork of any length can be weighed before it is stored.
#[derive(Clone, Debug)]
pub struct Branch {
    last: Entry,
    /// The anchors after `last.anchor` that the branch already contains, oldest first.
    coming_anchors: VecDeque<Hash>,
}

/// A header that passes every rule but the proof of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Linked(Entry);

impl std::ops::Deref for Linked {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.0
    }
}

impl Branch {
    /// The branch that has only the genesis block.
    pub fn genesis(params: &Params) -> Self {
        Self { last: *params.genesis(), coming_anchors: VecDeque::new() }
    }

    /// The branch that ends at a stored block, or `None` if `index` lacks it.
    pub fn at<I: ChainIndex + ?Sized>(
        params: &Params,
        index: &I,
        hash: &Hash,
    ) -> Result<Option<Self>, I::Error> {
        let Some(last) = index.entry(hash)? else { return Ok(None) };
        let heights = params.anchor_height(last.height())..=last.height();
        let mut coming_anchors = VecDeque::new();
        for height in heights.step_by(params.epoch_length as usize).skip(1) {
            let Some(anchor) = index.ancestor(&last, height)? else { return Ok(None) };
            coming_anchors.push_back(anchor);
        }
        Ok(Some(Self { last, coming_anchors }))
    }

    /// The last block.
    pub fn last(&self) -> &Entry {
        &self.last
    }

    /// The next block's anchor, and the anchor of the epoch after that once it is known.
    pub fn next_anchors(&self, params: &Params) -> (Hash, Option<Hash>) {
        let mut coming = self.coming_anchors.iter().copied();
        let first = if self.ends_epoch(params) { coming.next() } else { None };
        (first.unwrap_or(self.last.anchor), coming.next())
    }

    fn ends_epoch(&self, params: &Params) -> bool {
        let height = self.last.height();
        params.anchor_height(height + 1) != params.anchor_height(height)
    }

    /// Checks `header` as the next block, cheapest rule first, and moves on to it.
    /// On an error the branch is unchanged.
    pub fn extend(
        &mut self,
        params: &Params,
        header: &Header,
        now_ms: u64,
    ) -> Result<Linked, RuleError> {
        let parent = &self.last;
        let timestamp = header.timestamp_ms;
        params.check_version(header)?;
        if header.parent != parent.hash {
            return Err(RuleError::UnknownParent { parent: header.parent });
        }
        let expected = parent.height() + 1;
        if header.height != expected {
            return Err(RuleError::BadHeight { expected, found: header.height });
        }
        // Rule: time moves strictly forwards.
        if timestamp <= parent.header.timestamp_ms || timestamp >= Header::TIMESTAMP_LIMIT {
            let parent = parent.header.timestamp_ms;
            return Err(RuleError::BadTimestamp { parent, found: timestamp });
        }
        let expected = params.difficulty(parent, timestamp);
        if header.difficulty != expected {
            return Err(RuleError::BadDifficulty { expected, found: header.difficulty });
        }
        // Rule: a block from the future waits. This is the only rule that depends on the node.
        let latest = now_ms.saturating_add(params.max_future_ms.into());
        if timestamp > latest {
            return Err(RuleError::TooEarly { wait_ms: timestamp - latest });
        }

        let entry = Entry {
            header: *header,
            hash: header.hash(),
            total_work: parent.total_work + u128::from(header.difficulty),
            due_ms: params.due(parent, timestamp),
            anchor: self.next_anchors(params).0,
        };
        if self.ends_epoch(params) {
            self.coming_anchors.pop_front();
        }
        if header.height.is_multiple_of(params.epoch_length.into()) {
            self.coming_anchors.push_back(entry.hash);
        }
        self.last = entry;
        Ok(Linked(entry))
    }
}
