//! Answering peers' requests from the chain.
//!
//! Each answer has a limit of its own, so one request reads a bounded amount from the disk.

use std::{ops::Range, sync::Arc};

use zpu_consensus::{ChainIndex, Entry, Fit, Hash, Header, Pins, RuleError, Transaction};

use crate::{
    limits::{BODIES_RESPONSE_TRANSACTIONS, MAX_HEADERS},
    wire::{Request, Response},
};

/// All that this crate may read of the chain, at one moment.
pub trait ChainView: ChainIndex {
    /// The last block of the best chain.
    fn tip(&self) -> &Entry;

    /// What the best chain must contain, and what it must not.
    fn pins(&self) -> &Arc<Pins>;

    /// How the best chain stands to those.
    fn fit(&self) -> &Fit;

    /// The height from which it holds every body.
    fn earliest_body(&self) -> u64;

    /// Whether the best chain can be undone down to the point where this stored block's branch
    /// leaves it. On a pruned node it may not be.
    fn can_change_to(&self, entry: &Entry) -> Result<bool, Self::Error>;

    /// Why a stored block is invalid, if it has proved so.
    fn invalidity(&self, hash: &Hash) -> Result<Option<RuleError>, Self::Error>;

    /// How many transactions a stored block has.
    fn transaction_count(&self, entry: &Entry) -> Result<usize, Self::Error>;

    /// Those transactions of a stored block whose index is in `range`.
    fn transactions(
        &self,
        entry: &Entry,
        range: Range<usize>,
    ) -> Result<Vec<Transaction>, Self::Error>;
}

/// An honest node's answer.
pub fn respond<V: ChainView>(view: &V, request: &Request) -> Result<Response, V::Error> {
    Ok(match request {
        // A status is more than the chain knows, so the network answers that request itself.
        Request::Status(_) => Response::Busy,
        Request::Headers(locator) => Response::Headers(headers_after(view, locator)?),
        Request::Bodies(hashes) => Response::Bodies(bodies(view, hashes)?),
        Request::Transactions(block, indexes) => {
            Response::Transactions(transactions_at(view, block, indexes)?.unwrap_or_default())
        }
    })
}

fn headers_after<V: ChainView>(view: &V, locator: &[Hash]) -> Result<Vec<Header>, V::Error> {
    let mut headers = Vec::new();
    let Some(fork_height) = first_on_best_chain(view, locator)? else { return Ok(headers) };
    for height in (fork_height + 1..=view.tip().height()).take(MAX_HEADERS) {
        let Some(hash) = view.best_hash(height)? else { break };
        if let Some(entry) = view.entry(&hash)? {
            headers.push(entry.header);
        }
    }
    Ok(headers)
}

fn bodies<V: ChainView>(view: &V, hashes: &[Hash]) -> Result<Vec<Vec<Transaction>>, V::Error> {
    let mut bodies = Vec::new();
    let mut transaction_count = 0;
    for hash in hashes {
        let Some(entry) = entry_with_body(view, hash)? else { break };
        transaction_count += view.transaction_count(&entry)?;
        if transaction_count > BODIES_RESPONSE_TRANSACTIONS && !bodies.is_empty() {
            break;
        }
        bodies.push(view.transactions(&entry, 0..usize::MAX)?);
    }
    Ok(bodies)
}

/// The transactions at these ascending indexes of a block, or `None` unless it has them all.
fn transactions_at<V: ChainView>(
    view: &V,
    block: &Hash,
    indexes: &[u16],
) -> Result<Option<Vec<Transaction>>, V::Error> {
    let Some(entry) = entry_with_body(view, block)? else { return Ok(None) };
    let Some(&first) = indexes.first() else { return Ok(None) };
    let Some(&last) = indexes.last() else { return Ok(None) };
    let span = view.transactions(&entry, usize::from(first)..usize::from(last) + 1)?;
    let pick = |index: &u16| {
        let offset = index.checked_sub(first)?;
        span.get(usize::from(offset)).cloned()
    };
    Ok(indexes.iter().map(pick).collect())
}

/// A stored block whose body has not been pruned.
fn entry_with_body<V: ChainView>(view: &V, hash: &Hash) -> Result<Option<Entry>, V::Error> {
    Ok(view.entry(hash)?.filter(|entry| entry.height() >= view.earliest_body()))
}

/// The height of the first block of a locator that is on the best chain.
fn first_on_best_chain<V: ChainView>(view: &V, locator: &[Hash]) -> Result<Option<u64>, V::Error> {
    for hash in locator {
        if let Some(entry) = view.entry(hash)?
            && view.is_best(&entry)?
        {
            return Ok(Some(entry.height()));
        }
    }
    Ok(None)
}
