//! Answering peers from the chain.

use std::ops::Range;

use zpu_consensus::{ChainIndex, Entry, Hash, RuleError, Transaction};

use crate::{
    limits::{BODIES_RESPONSE_TRANSACTIONS, MAX_HEADERS},
    wire::{Request, Response},
};

/// All that this crate may read of the chain, at one moment.
pub trait ChainView: ChainIndex {
    /// The last block of the best chain.
    fn tip(&self) -> &Entry;

    /// The height from which it holds every body.
    fn earliest_body(&self) -> u64 {
        0
    }

    /// Whether the best chain can be undone as far as a stored block's branch leaves it.
    fn can_change_to(&self, _: &Entry) -> Result<bool, Self::Error> {
        Ok(true)
    }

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
    let with_body =
        |hash| Ok(view.entry(hash)?.filter(|entry| entry.height() >= view.earliest_body()));
    Ok(match request {
        Request::Status(_) => Response::Status(view.tip().into()),
        Request::Headers(locator) => {
            let mut headers = Vec::new();
            if let Some(fork) = first_on_best_chain(view, locator)? {
                for height in (fork + 1..=view.tip().height()).take(MAX_HEADERS) {
                    let Some(hash) = view.best_hash(height)? else { break };
                    headers.extend(view.entry(&hash)?.map(|entry| entry.header));
                }
            }
            Response::Headers(headers)
        }
        Request::Bodies(hashes) => {
            let (mut bodies, mut total) = (Vec::new(), 0);
            for hash in hashes {
                let Some(entry) = with_body(hash)? else { break };
                total += view.transaction_count(&entry)?;
                if total > BODIES_RESPONSE_TRANSACTIONS && !bodies.is_empty() {
                    break;
                }
                bodies.push(view.transactions(&entry, 0..usize::MAX)?);
            }
            Response::Bodies(bodies)
        }
        Request::Transactions(block, indexes) => {
            let mut found = None;
            if let (Some(entry), Some(&first), Some(&last)) =
                (with_body(block)?, indexes.first(), indexes.last())
            {
                let span = view.transactions(&entry, first.into()..usize::from(last) + 1)?;
                let pick = |index: &u16| span.get(usize::from(index.checked_sub(first)?)).cloned();
                found = indexes.iter().map(pick).collect();
            }
            Response::Transactions(found.unwrap_or_default())
        }
    })
}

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
