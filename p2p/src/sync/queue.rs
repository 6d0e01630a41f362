//! A session's proven headers whose blocks the writer has not got yet, with the bodies that have
//! come.
//!
//! Bodies arrive in any order and leave in order. A peer that withholds the first could make the
//! later ones pile up, so no more are asked for once too many wait.

use std::collections::VecDeque;

use zpu_consensus::{ChainIndex, Entry, Proven, VerifiedBlock};

use super::interface::Ticket;
use crate::limits::MAX_HEADERS;

/// Checked transactions that may wait for an earlier block, about 24 MB.
const MAX_BUFFERED_TRANSACTIONS: usize = 1 << 17;
/// One commit takes blocks until it has this many transactions.
const COMMIT_TRANSACTIONS: usize = 8192;

struct QueuedBlock {
    header: Proven,
    body: Body,
}

impl QueuedBlock {
    fn is_ready(&self) -> bool {
        matches!(self.body, Body::Ready(_))
    }
}

enum Body {
    Wanted,
    /// It has been asked for, or is being checked, under this ticket.
    Coming(Ticket),
    Ready(Box<VerifiedBlock>),
}

/// Consecutive blocks, lowest first.
#[derive(Default)]
pub(super) struct Queue(VecDeque<QueuedBlock>);

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, header: Proven) {
        // An empty body follows from its header, and needs no download.
        let body =
            VerifiedBlock::empty(header).map_or(Body::Wanted, |block| Body::Ready(block.into()));
        self.0.push_back(QueuedBlock { header, body });
    }

    pub(super) fn header_at(&self, height: u64) -> Option<&Proven> {
        let block = self.0.get(self.index_of(height)?)?;
        Some(&block.header)
    }

    /// The header at this height, unless its body has already been checked.
    pub(super) fn header_without_body(&self, height: u64) -> Option<Proven> {
        let block = self.0.get(self.index_of(height)?)?;
        if block.is_ready() { None } else { Some(block.header) }
    }

    pub(super) fn contains(&self, entry: &Entry) -> bool {
        self.header_at(entry.height()).is_some_and(|header| header.hash == entry.hash)
    }

    /// The heights of up to `limit` bodies to ask for next.
    pub(super) fn wanted_heights(&self, limit: usize) -> Vec<u64> {
        let mut heights = Vec::new();
        let mut buffered_transactions = 0;
        for block in self.0.iter().take(MAX_HEADERS) {
            match &block.body {
                Body::Wanted => heights.push(block.header.height()),
                Body::Coming(_) => {}
                Body::Ready(ready) => buffered_transactions += ready.ids().len(),
            }
            if heights.len() == limit || buffered_transactions >= MAX_BUFFERED_TRANSACTIONS {
                break;
            }
        }
        heights
    }

    /// The ticket under which the first block's body is coming.
    pub(super) fn first_ticket(&self) -> Option<Ticket> {
        match self.0.front()?.body {
            Body::Coming(ticket) => Some(ticket),
            Body::Wanted | Body::Ready(_) => None,
        }
    }

    pub(super) fn set_coming(&mut self, heights: &[u64], ticket: Ticket) {
        for &height in heights {
            if let Some(block) = self.block_mut(height) {
                block.body = Body::Coming(ticket);
            }
        }
    }

    /// The bodies at these heights that were coming under `ticket` are wanted again.
    pub(super) fn cancel(&mut self, heights: &[u64], ticket: Ticket) {
        for &height in heights {
            if let Some(block) = self.block_mut(height)
                && matches!(block.body, Body::Coming(coming) if coming == ticket)
            {
                block.body = Body::Wanted;
            }
        }
    }

    pub(super) fn set_ready(&mut self, checked: VerifiedBlock) {
        if let Some(block) = self.block_mut(checked.entry().height())
            && !block.is_ready()
        {
            block.body = Body::Ready(checked.into());
        }
    }

    /// Takes the blocks at the front that are ready, as many as one commit should hold.
    pub(super) fn take_ready(&mut self) -> Vec<VerifiedBlock> {
        let mut blocks = Vec::new();
        let mut transactions = 0;
        while blocks.len() < MAX_HEADERS && transactions < COMMIT_TRANSACTIONS {
            let first = self.0.pop_front_if(|block| block.is_ready());
            let Some(QueuedBlock { body: Body::Ready(block), .. }) = first else { break };
            transactions += block.ids().len();
            blocks.push(*block);
        }
        blocks
    }

    /// Drops the blocks at the front that are on our best chain already. Gossip or another session
    /// may have brought them.
    pub(super) fn drop_connected<C: ChainIndex>(&mut self, chain: &C) -> Result<(), C::Error> {
        while let Some(first) = self.0.front()
            && chain.is_best(&first.header)?
        {
            self.0.pop_front();
        }
        Ok(())
    }

    /// Drops the blocks at the front that are stored, on any branch.
    pub(super) fn drop_stored<C: ChainIndex>(&mut self, chain: &C) -> Result<(), C::Error> {
        while let Some(first) = self.0.front()
            && chain.entry(&first.header.hash)?.is_some()
        {
            self.0.pop_front();
        }
        Ok(())
    }

    /// Frees the bodies that lie beyond a missing one. A session that does not lead cannot fill the
    /// gap.
    pub(super) fn release_bodies(&mut self) {
        let beyond_gap = self.0.iter_mut().skip_while(|block| block.is_ready());
        for block in beyond_gap.take(MAX_HEADERS) {
            if matches!(&block.body, Body::Ready(ready) if !ready.ids().is_empty()) {
                block.body = Body::Wanted;
            }
        }
    }

    fn block_mut(&mut self, height: u64) -> Option<&mut QueuedBlock> {
        let index = self.index_of(height)?;
        self.0.get_mut(index)
    }

    /// Where a block of this height would be. That may be past the end.
    fn index_of(&self, height: u64) -> Option<usize> {
        let first_height = self.0.front()?.header.height();
        height.checked_sub(first_height).map(|index| index as usize)
    }
}
