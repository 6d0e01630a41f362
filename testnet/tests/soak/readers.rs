//! Reads what wallets, pages and monitors do, from all over the chain, while blocks arrive.

use std::sync::mpsc::Receiver;

use anyhow::{Context, Result};
use zpu_api::{Client, ClientError, ErrorCode, MempoolQuery};
use zpu_consensus::{Address, Hash};

const RECENT_BLOCKS: u64 = 1000;

/// What a reader is told of each block.
pub(crate) struct News {
    pub(crate) height: u64,
    pub(crate) payment: Hash,
    pub(crate) payee: Address,
}

/// Makes one request of each node for each block.
pub(crate) fn read(nodes: &[Client], news: Receiver<News>) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for News { height, payment, payee } in news {
        // Most readers look at the last hours, and one in ten at any time.
        let first = if random.u8(..10) == 0 { 1 } else { height - RECENT_BLOCKS };
        let earlier = random.u64(first..=height);
        for api in nodes {
            let outcome = match height % 10 {
                0 => api.status().map(drop),
                1 => api.block(earlier).map(drop),
                2 => api.raw_block(earlier).map(drop),
                3 => api.blocks(Some(earlier), 20).map(drop),
                4 => api.account(&payee).map(drop),
                5 => api.history(&payee, None, 10).map(drop),
                6 => api.transaction(&payment).map(drop),
                7 => api.mempool(MempoolQuery::default()).map(drop),
                8 => api.mining().map(drop),
                _ => api.peers().map(drop),
            };
            allow_absence(outcome).with_context(|| format!("a reader at height {height}"))?;
            if height % 20 == 0 {
                let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
                agent.get(format!("{}/metrics", api.url())).call()?.body_mut().read_to_vec()?;
            }
        }
    }
    Ok(())
}

/// A block may have been pruned, and a payment may not have reached this node yet.
fn allow_absence(outcome: Result<(), ClientError>) -> Result<(), ClientError> {
    match outcome {
        Err(error) if matches!(error.code(), Some(ErrorCode::Pruned | ErrorCode::NotFound)) => {
            Ok(())
        }
        outcome => outcome,
    }
}
