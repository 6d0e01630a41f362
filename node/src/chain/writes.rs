//! The way of a block from its header's checks to the writer.

use rayon::prelude::*;
use zpu_consensus::{Block, Hash, Header, Linked, Proven, RuleError, Transaction, VerifiedBlock};
use zpu_storage::{Durability, StoreError};

use super::{announcement::announcement, following::Following, state::Chain};
use crate::{
    clock,
    latency::Stage,
    ledger::{Announce, ChainError, Course, Placement, at_tip},
};

impl Chain {
    /// Takes one whole block through every check, and stores it durably.
    pub fn submit(&self, block: Block, now_ms: u64) -> Result<Placement, ChainError> {
        self.submit_linked(
            self.ledger.link(&block.header, now_ms)?,
            block.transactions,
            || {},
            drop,
        )
    }

    /// Whether a block is stored, and not known to be invalid.
    pub(crate) fn has_block(&self, hash: &Hash) -> Result<bool, ChainError> {
        self.ledger.has(hash)
    }

    /// Runs the cheap rules of a header whose parent should be stored.
    pub(crate) fn link_header(&self, header: &Header, now_ms: u64) -> Result<Linked, ChainError> {
        let linked = self.ledger.link(header, now_ms)?;
        self.arrivals.lock().note_header(linked.hash, clock::unix_ms());
        Ok(linked)
    }

    /// Checks a header's proof if its epoch's weights are at hand, and says whether they were.
    pub(crate) fn prove_if_cheap(&self, header: Linked) -> Result<bool, RuleError> {
        if !self.ledger.has_weights_for(&header) {
            return Ok(false);
        }
        self.ledger.prove_one(header)?;
        Ok(true)
    }

    /// Like [`Chain::submit`], after the cheap rules. It calls `on_proof` once the proof has passed.
    /// If the block is the new tip, `announce` gets its announcement while the write is still to come.
    pub(crate) fn submit_linked(
        &self,
        header: Linked,
        body: Vec<Transaction>,
        on_proof: impl FnOnce(),
        announce: impl FnOnce(Vec<u8>),
    ) -> Result<Placement, ChainError> {
        let proven = self.prove_at_tip(header)?;
        on_proof();
        self.connect_at_tip(proven, body, announce)
    }

    /// Hands consecutive blocks to the writer, and says where the last went. At a block that
    /// breaks a rule, those before it stay.
    pub fn connect(
        &self,
        blocks: &[VerifiedBlock],
        durability: Durability,
    ) -> Result<Placement, ChainError> {
        self.write(blocks, Course::Unknown, durability, Announce::No)
    }

    /// Like [`Chain::connect`], for blocks from sync, which fetches only what leads to the pins.
    pub(super) fn connect_synced(
        &self,
        blocks: &[VerifiedBlock],
        durability: Durability,
    ) -> Result<Placement, ChainError> {
        self.write(blocks, Course::ToPins, durability, Announce::No)
    }

    /// Waits for the writer, and makes all that it wrote durable. No block is taken afterwards.
    pub fn close(&self) -> Result<(), StoreError> {
        self.ledger.close()
    }

    pub(super) fn prove_at_tip(&self, header: Linked) -> Result<Proven, RuleError> {
        self.latencies.time(Stage::Proof, || self.ledger.prove_one(header))
    }

    pub(super) fn connect_at_tip(
        &self,
        header: Proven,
        body: Vec<Transaction>,
        announce: impl FnOnce(Vec<u8>),
    ) -> Result<Placement, ChainError> {
        let block =
            self.latencies.time(Stage::Body, || at_tip(|| self.check_body(header, body)))?;
        let announce = Announce::WhenValid(Box::new(|| announce(announcement(&block))));
        let blocks = std::slice::from_ref(&block);
        let write = || self.write(blocks, Course::Unknown, Durability::Synced, announce);
        self.latencies.time(Stage::Commit, write)
    }

    fn check_body(
        &self,
        header: Proven,
        body: Vec<Transaction>,
    ) -> Result<VerifiedBlock, RuleError> {
        self.ledger.check_body(header, body, |ids| {
            let mempool = self.mempool();
            ids.iter().map(|id| mempool.get(id).cloned()).collect()
        })
    }

    pub(super) fn check_bodies(
        &self,
        blocks: Vec<(Proven, Vec<Transaction>)>,
    ) -> Vec<Result<VerifiedBlock, RuleError>> {
        blocks.into_par_iter().map(|(header, body)| self.check_body(header, body)).collect()
    }

    /// Notes the time for those of some consecutive blocks that are not stored yet.
    fn note_arrivals(&self, blocks: &[VerifiedBlock]) -> Result<(), ChainError> {
        let mut new_blocks = blocks;
        while let Some((first, rest)) = new_blocks.split_first()
            && self.has_block(&first.entry().hash)?
        {
            new_blocks = rest;
        }
        let now_ms = clock::unix_ms();
        let mut arrivals = self.arrivals.lock();
        for block in new_blocks {
            arrivals.note_block(block.entry().hash, now_ms);
        }
        Ok(())
    }

    fn write(
        &self,
        blocks: &[VerifiedBlock],
        course: Course,
        durability: Durability,
        announce: Announce,
    ) -> Result<Placement, ChainError> {
        self.note_arrivals(blocks)?;
        let mut following = Following::new(self);
        let placement = self.ledger.connect(blocks, course, durability, announce, &mut following);
        following.finish(&self.snapshot())?;
        self.settle_sought_pin()?;
        placement
    }
}
