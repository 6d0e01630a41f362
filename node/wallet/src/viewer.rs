//! Reads a [`View`] from a node, checks it, and keeps what need not be read again.
//!
//! The work is linear in the account's payments: they are read a page at a time, and each
//! signature is checked once.

use std::collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry};

use zpu_api::{HistoryEntry, HistoryKind, Mempool, PooledTransfer};
use zpu_consensus::{Address, Hash, VerifiedTransaction};

use crate::{
    Error,
    checks::{self, FalseAnswer},
    node::{BlockId, Node, PAGE, Tip},
    view::{Holder, Place, View},
};

/// No mempool holds more, so a node cannot keep a wallet reading for ever.
const MAX_WAITING: usize = 1 << 17;

/// What a payer needs to know of the chain.
#[derive(Default)]
pub struct Question<'a> {
    /// The nonces whose holders are wanted, also if they are mined.
    pub nonces: BTreeSet<u64>,
    /// Payments that the asker has, and that need not be fetched, by their ids.
    pub known: HashMap<Hash, &'a VerifiedTransaction>,
    /// Where some were last seen mined. A pruned node can still say whether that block is on its
    /// best chain.
    pub sightings: Vec<(&'a VerifiedTransaction, BlockId)>,
}

/// Follows one account through one node.
pub struct Viewer {
    genesis: Hash,
    address: Address,
    last: Option<View>,
}

impl Viewer {
    /// A viewer of this account, on the chain with this genesis hash.
    pub fn new(genesis: Hash, address: Address) -> Self {
        Self { genesis, address, last: None }
    }

    /// Reads the account.
    pub fn look(&mut self, node: &impl Node, question: &Question) -> Result<View, Error> {
        let Tip { block: tip, final_height, is_synced, .. } = self.tip(node)?;
        // The mempool comes first, so that a block between the two calls hides no payment.
        let (fees, mut holders) = self.read_mempool(node, question)?;
        let account = node.account(&self.address)?;
        holders.retain(|nonce, _| *nonce >= account.nonce);

        let mut missing: BTreeSet<u64> = question.nonces.range(..account.nonce).copied().collect();
        if let Some(last) = &self.last
            && !missing.is_empty()
            && (last.tip == tip || is_on_best_chain(node, last.tip)?)
        {
            for (nonce, holder) in &last.holders {
                if is_mined_by(holder, last.tip) && missing.remove(nonce) {
                    holders.insert(*nonce, holder.clone());
                }
            }
        }
        if !missing.is_empty() {
            self.read_history(node, question, &mut missing, &mut holders)?;
            let later = self.tip(node)?;
            if !missing.is_empty() && !later.is_pruned {
                return Err(Error::Changing);
            }
            recall_pruned(node, question, &missing, &mut holders)?;
            if later.block != tip && !is_on_best_chain(node, tip)? {
                return Err(Error::Changing);
            }
        }
        let view = View {
            address: self.address,
            tip,
            final_height,
            is_synced,
            balance: account.balance,
            nonce: account.nonce,
            minimum_fee: fees.minimum_fee,
            fee_estimate: fees.fee_estimate,
            holders,
        };
        self.last = Some(view.clone());
        Ok(view)
    }

    /// The waiting payments of other accounts to this one.
    pub fn incoming(&self, node: &impl Node) -> Result<Vec<Holder>, Error> {
        let mut incoming = Vec::new();
        for PooledTransfer { transfer, status } in list_mempool(node, &self.address)?.transactions {
            if transfer.to == self.address && transfer.from != self.address {
                let payment = checks::transfer(&self.genesis, transfer.id, &transfer)?;
                incoming.push(Holder::waiting(payment, status));
            }
        }
        Ok(incoming)
    }

    fn tip(&self, node: &impl Node) -> Result<Tip, Error> {
        let tip = node.tip()?;
        if tip.genesis != self.genesis {
            return Err(Error::OtherChain);
        }
        Ok(tip)
    }

    /// The mempool's figures, and the account's payments in it.
    fn read_mempool(
        &self,
        node: &impl Node,
        question: &Question,
    ) -> Result<(Mempool, BTreeMap<u64, Holder>), Error> {
        let mempool = list_mempool(node, &self.address)?;
        let mut holders = BTreeMap::new();
        for listed in mempool.transactions.iter().filter(|it| it.transfer.from == self.address) {
            let fields = &listed.transfer;
            let earlier = self.last.as_ref().and_then(|last| last.holders.get(&fields.nonce));
            let earlier = earlier.map(|it| &it.payment).filter(|it| it.id() == fields.id);
            let payment = match question.known.get(&fields.id).copied().or(earlier) {
                Some(checked) => checked.clone(),
                None => checks::transfer(&self.genesis, fields.id, fields)?,
            };
            holders.insert(payment.nonce, Holder::waiting(payment, listed.status));
        }
        Ok((mempool, holders))
    }

    /// Finds the mined holders of the `missing` nonces, and leaves those that the history lacks.
    ///
    /// The history gives no nonces, but it lists an account's payments in their order. So only
    /// the first payment and the wanted ones are fetched, unless they are known already.
    fn read_history(
        &self,
        node: &impl Node,
        question: &Question,
        missing: &mut BTreeSet<u64>,
        holders: &mut BTreeMap<u64, Holder>,
    ) -> Result<(), Error> {
        let mut cursor = None;
        let mut previous_nonce: Option<u64> = None;
        let mut cursors = BTreeSet::new();
        loop {
            let page = node.history(&self.address, cursor.as_deref())?;
            for entry in &page.items {
                let (HistoryKind::Sent | HistoryKind::SentToSelf, Some(id)) =
                    (entry.kind, entry.id)
                else {
                    continue;
                };
                let expected = previous_nonce.and_then(|nonce| nonce.checked_sub(1));
                let nonce = match expected {
                    Some(nonce) if !missing.contains(&nonce) => nonce,
                    _ => {
                        let payment = self.payment_of(node, question, id, entry)?;
                        let nonce = payment.nonce;
                        if missing.remove(&nonce) {
                            let block = BlockId { height: entry.height, hash: entry.block_hash };
                            holders.insert(nonce, Holder { payment, place: Place::Mined(block) });
                        }
                        nonce
                    }
                };
                if missing.first().is_none_or(|lowest| nonce <= *lowest) {
                    return Ok(());
                }
                previous_nonce = Some(nonce);
            }
            match page.next {
                None => return Ok(()),
                Some(next) if cursors.insert(next.clone()) => cursor = Some(next),
                Some(_) => return Err(Error::Changing),
            }
        }
    }

    fn payment_of(
        &self,
        node: &impl Node,
        question: &Question,
        id: Hash,
        entry: &HistoryEntry,
    ) -> Result<VerifiedTransaction, Error> {
        let payment = match question.known.get(&id) {
            Some(&known) => known.clone(),
            None => {
                let info = node.transaction(&id)?.ok_or(Error::Changing)?;
                checks::transaction(&self.genesis, id, &info)?
            }
        };
        let is_as_listed = payment.from == self.address
            && entry.counterparty == Some(payment.to)
            && entry.amount == payment.amount
            && entry.fee == payment.fee;
        if !is_as_listed {
            return Err(FalseAnswer { id, cause: "the history lists it with other terms" }.into());
        }
        Ok(payment)
    }
}

/// The mempool, with all its payments from or to an address.
fn list_mempool(node: &impl Node, address: &Address) -> Result<Mempool, Error> {
    let mut mempool = node.mempool(address, 0)?;
    for offset in (PAGE..mempool.matching.min(MAX_WAITING)).step_by(PAGE) {
        let page = node.mempool(address, offset)?.transactions;
        mempool.transactions.extend(page.into_iter().take(PAGE));
    }
    Ok(mempool)
}

/// Whether a payment is in `tip` or one of its ancestors, going by a view with that tip.
fn is_mined_by(holder: &Holder, tip: BlockId) -> bool {
    matches!(holder.place, Place::Mined(block) if block.height <= tip.height)
}

/// Whether a block is on the node's best chain.
fn is_on_best_chain(node: &impl Node, block: BlockId) -> Result<bool, Error> {
    Ok(node.best_hash(block.height)? == Some(block.hash))
}

/// Adds the payments of pruned blocks that were seen earlier, if those are still on the best chain.
fn recall_pruned(
    node: &impl Node,
    question: &Question,
    missing: &BTreeSet<u64>,
    holders: &mut BTreeMap<u64, Holder>,
) -> Result<(), Error> {
    let mut answers = HashMap::new();
    for &(payment, block) in &question.sightings {
        if !missing.contains(&payment.nonce) {
            continue;
        }
        let is_on_chain = match answers.entry(block) {
            Entry::Occupied(answer) => *answer.get(),
            Entry::Vacant(answer) => *answer.insert(is_on_best_chain(node, block)?),
        };
        if is_on_chain {
            let holder = Holder { payment: payment.clone(), place: Place::Mined(block) };
            holders.insert(payment.nonce, holder);
        }
    }
    Ok(())
}
