//! The end of a chain under construction: all that the next block needs, and no bodies.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use zpu_consensus::{
    Account, Accumulator, Address, Branch, Change, Changes, Draft, Entry, Header, Params,
    RuleError, Transaction, target,
};
use zpu_pow::{Attempt, Epoch};

/// The most attempts that are computed together.
const MAX_BATCH: u64 = 1024;

#[derive(Clone)]
pub(crate) struct Head {
    pub(crate) params: Arc<Params>,
    pub(crate) accounts: HashMap<Address, Account>,
    branch: Branch,
    accumulator: Accumulator,
    /// Keeps the weights last used from being freed and derived again.
    epoch: Option<Arc<Epoch>>,
}

/// A next block, but for its nonce, and the state after it.
pub(crate) struct NextBlock {
    pub(crate) header: Header,
    changes: Vec<Change>,
    accumulator: Accumulator,
}

impl Head {
    pub(crate) fn genesis(params: &Params) -> Self {
        let changes = params.genesis_changes();
        let mut accumulator = Accumulator::default();
        accumulator.apply(&changes);
        Self {
            params: Arc::new(params.clone()),
            accounts: changes.iter().map(|change| (change.address, change.after)).collect(),
            branch: Branch::genesis(params),
            accumulator,
            epoch: None,
        }
    }

    pub(crate) fn tip(&self) -> &Entry {
        self.branch.last()
    }

    pub(crate) fn account(&self, address: &Address) -> Account {
        self.accounts.get(address).copied().unwrap_or_default()
    }

    /// The block that these transactions would make. Signatures are not checked.
    pub(crate) fn next_block(
        &self,
        miner: Address,
        timestamp_ms: u64,
        transactions: &[Transaction],
    ) -> Result<NextBlock, RuleError> {
        let Ok(loaded) = Changes::load(transactions, None, |addresses| {
            Ok::<_, Infallible>(addresses.iter().map(|address| self.account(address)).collect())
        });
        let draft = Draft::new(self.tip(), self.accumulator.clone(), loaded, transactions)?;
        let block = draft.pay(&self.params, miner, self.account(&miner), timestamp_ms)?;
        let changes = [draft.changes(), &[block.payment]].concat();
        Ok(NextBlock { header: block.header, changes, accumulator: block.accumulator })
    }

    /// Gives a next header the lowest nonce that wins.
    pub(crate) fn seal(&mut self, header: &mut Header) {
        header.nonce = 0;
        // At difficulty 1 only one digest of the 2^256 loses, so no attempt is worth computing.
        if header.difficulty <= 1 {
            return;
        }
        let (anchor, _) = self.branch.next_anchors(&self.params);
        let seed = self.params.epoch_seed(&anchor);
        let epoch = self.epoch.insert(Epoch::shared(self.params.pow_profile, seed));
        let challenge = header.attempt().challenge;
        let target = target(header.difficulty);
        let batch = header.difficulty.min(MAX_BATCH);
        loop {
            let nonces = header.nonce..header.nonce + batch;
            let attempts: Vec<_> = nonces.map(|nonce| Attempt { challenge, nonce }).collect();
            let digests = epoch.digests(&attempts);
            if let Some(winner) = digests.iter().position(|digest| *digest < target) {
                header.nonce += winner as u64;
                return;
            }
            header.nonce += batch;
        }
    }

    /// Moves on to a next header, whatever the clock says.
    pub(crate) fn advance(&mut self, header: &Header, next: NextBlock) -> Result<(), RuleError> {
        self.branch.extend(&self.params, header, u64::MAX)?;
        self.accounts.extend(next.changes.iter().map(|change| (change.address, change.after)));
        self.accumulator = next.accumulator;
        Ok(())
    }
}
