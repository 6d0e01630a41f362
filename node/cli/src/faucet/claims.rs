//! A claim as the faucet keeps it: who was granted what, and everything that was signed for it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use zpu_api::{Claim, ClaimState, Raw};
use zpu_consensus::{Address, Hash, Transaction};
use zpu_wallet::{
    node::BlockId,
    payer::{Intent, Note},
};

use super::limits::Grant;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) number: u64,
    pub(super) subnet: IpAddr,
    /// What its visitor is told.
    pub(super) claim: Claim,
    /// Oldest first.
    signed: Vec<Raw>,
    last_mined: Option<Sighting>,
    /// Whether its state is for good, so that the payer need not follow it.
    pub(super) is_closed: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Sighting {
    id: Hash,
    height: u64,
    block_hash: Hash,
}

impl Entry {
    pub(super) fn new(number: u64, grant: Grant) -> Self {
        let claim = Claim {
            address: grant.to,
            amount: grant.amount,
            claimed_at_ms: grant.at_ms,
            state: ClaimState::Unsent,
            id: None,
            height: None,
        };
        let subnet = grant.subnet;
        Self { number, subnet, claim, signed: Vec::new(), last_mined: None, is_closed: false }
    }

    pub(super) fn grant(&self) -> Grant {
        let Claim { address, amount, claimed_at_ms, .. } = self.claim;
        Grant { at_ms: claimed_at_ms, to: address, subnet: self.subnet, amount }
    }

    pub(super) fn add(&mut self, note: &Note) {
        match note {
            Note::Signed(payment) => self.signed.push(Raw { raw: payment.to_bytes().into() }),
            Note::Mined(id, block) => {
                let sighting = Sighting { id: *id, height: block.height, block_hash: block.hash };
                self.last_mined = Some(sighting);
            }
        }
    }

    /// It is `None` if one of its payments is not what `from` has signed for it on this chain.
    pub(super) fn intent(&self, genesis: &Hash, from: Address) -> Option<Intent> {
        let mut intent = Intent::new(self.claim.address, self.claim.amount);
        for Raw { raw } in &self.signed {
            let payment = Transaction::decode(raw).ok()?.verify(genesis).ok()?;
            if payment.from != from || !intent.has_terms_of(&payment) {
                return None;
            }
            intent.recall(Note::Signed(payment));
        }
        if let Some(Sighting { id, height, block_hash }) = self.last_mined {
            intent.recall(Note::Mined(id, BlockId { height, hash: block_hash }));
        }
        Some(intent)
    }
}
