//! The chain as sync, relay and the responder use it.

use std::{ops::Range, sync::Arc};

use zpu_consensus::{
    ChainIndex, Entry, Fit, Hash, Header, Linked, Pins, Proven, RuleError, Transaction,
};
use zpu_p2p::{
    ChainView,
    relay::{self, RelayChain},
    sync::{Input, Job, Ticket},
    wire::{Request, Response},
};
use zpu_storage::{Durability, StoreError, View};

use super::Chain;
use crate::ledger::{ChainError, Snapshot};

/// Anyone can announce a header on any stored branch, so relay reads no more of one than this.
const RELAYED_BRANCH_LENGTH: usize = 64;

/// Sets a broken rule, which is a result, apart from the failures that stop the node.
fn verdict<T>(result: Result<T, ChainError>) -> Result<Result<T, RuleError>, ChainError> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(ChainError::Rule(error)) => Ok(Err(error)),
        Err(failure) => Err(failure),
    }
}

impl Chain {
    /// Does one of sync's jobs. A broken rule is part of the result, and not an error.
    pub fn run(&self, ticket: Ticket, job: Job) -> Result<Input, ChainError> {
        Ok(match job {
            Job::Prove { probes, headers } => {
                Input::Proved(ticket, self.prove_with_probes(&probes, &headers))
            }
            Job::Check(blocks) => {
                Input::Checked(ticket, self.check_bodies(blocks).into_iter().collect())
            }
            Job::Connect { blocks, last } => {
                let durability = if last { Durability::Synced } else { Durability::Lazy };
                let placement = self.connect_synced(&blocks, durability);
                Input::Connected(ticket, verdict(placement.map(drop))?)
            }
        })
    }

    /// The probes go first, so that forged work is found before the rest is multiplied.
    fn prove_with_probes(
        &self,
        probes: &[Linked],
        headers: &[Linked],
    ) -> Result<Vec<Proven>, RuleError> {
        for probe in probes {
            self.ledger.prove(&[*probe], &mut Vec::new())?;
        }
        let mut proven = Vec::with_capacity(headers.len());
        self.ledger.prove(headers, &mut proven)?;
        Ok(proven)
    }

    /// Answers a peer's request.
    pub(crate) fn respond(&self, request: &Request) -> Response {
        let response = zpu_p2p::respond(&self.latest(), request);
        self.ledger.stop_on_failure(response).unwrap_or(Response::Busy)
    }

    /// Does one of relay's jobs. `meanwhile` gets [`relay::Input::Valid`], if that is due.
    pub fn relay(
        &self,
        id: relay::Id,
        job: relay::Job,
        meanwhile: impl FnOnce(relay::Input),
    ) -> Result<relay::Input, ChainError> {
        Ok(match job {
            relay::Job::Rebuild(header, compact) => {
                let rebuild = |header| {
                    let mempool = self.mempool();
                    let body =
                        compact.rebuild(mempool.all().map(|pooled| (pooled.id(), &**pooled)));
                    Box::new(relay::PartialBlock { header, body })
                };
                relay::Input::Rebuilt(id, self.prove_at_tip(header).map(rebuild))
            }
            relay::Job::Connect(header, _) if !header.outweighs(&self.tip()) => {
                relay::Input::Connected(id, Ok(()))
            }
            relay::Job::Connect(header, body) => {
                let announce = |payload| meanwhile(relay::Input::Valid(id, payload));
                let placement = self.connect_at_tip(header, body, announce);
                relay::Input::Connected(id, verdict(placement.map(drop))?)
            }
        })
    }
}

impl RelayChain for Chain {
    type Error = ChainError;

    fn tip(&self) -> Entry {
        *self.ledger.latest().tip()
    }

    fn link(&self, header: &Header, now_ms: u64) -> Result<Result<Linked, RuleError>, ChainError> {
        verdict(self.link_header(header, now_ms))
    }

    fn meets_pins(&self, header: &Linked) -> Result<bool, ChainError> {
        self.ledger.stop_on_failure(is_near_and_allowed(&self.latest(), header))
    }

    fn has_weights_for(&self, header: &Linked) -> bool {
        self.ledger.has_weights_for(header)
    }
}

/// Whether relay may take a header under the pins. The best chain must meet them, and the header's
/// branch must leave it above the last pin, within [`RELAYED_BRANCH_LENGTH`] blocks, none of which is
/// excluded. Without pins and exclusions, any branch will do.
fn is_near_and_allowed(snapshot: &Snapshot, header: &Entry) -> Result<bool, StoreError> {
    let pins = snapshot.pins();
    if pins.is_empty() {
        return Ok(true);
    }
    if !snapshot.meets_pins() {
        return Ok(false);
    }
    let mut entry = *header;
    for _ in 0..RELAYED_BRANCH_LENGTH {
        if pins.fit_of_block(&entry).refusal().is_some() {
            break;
        }
        let Some(parent) = snapshot.entry(&entry.header.parent)? else { break };
        if snapshot.is_best(&parent)? {
            return Ok(snapshot.final_height().is_none_or(|height| parent.height() >= height));
        }
        entry = parent;
    }
    Ok(false)
}

impl ChainView for Snapshot {
    fn tip(&self) -> &Entry {
        View::tip(self)
    }

    fn pins(&self) -> &Arc<Pins> {
        Snapshot::pins(self)
    }

    fn fit(&self) -> &Fit {
        Snapshot::fit(self)
    }

    fn earliest_body(&self) -> u64 {
        View::earliest_body(self)
    }

    fn can_change_to(&self, entry: &Entry) -> Result<bool, StoreError> {
        View::can_change_to(self, entry)
    }

    fn invalidity(&self, hash: &Hash) -> Result<Option<RuleError>, StoreError> {
        View::invalidity(self, hash)
    }

    fn transaction_count(&self, entry: &Entry) -> Result<usize, StoreError> {
        View::transaction_count(self, entry)
    }

    fn transactions(
        &self,
        entry: &Entry,
        range: Range<usize>,
    ) -> Result<Vec<Transaction>, StoreError> {
        View::transactions(self, entry, range)
    }
}
