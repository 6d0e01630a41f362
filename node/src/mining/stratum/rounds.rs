//! Each second's work, cast once for each address.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};
use zpu_api::stratum::About;
use zpu_consensus::{Address, Block, Hash, Header, Params, Transaction, target};

use crate::{
    clock,
    ledger::ChainError,
    mining::templates::{Mould, Work, describe},
    services::Node,
    supervisor::blocking,
};

/// The wait when there is no work.
const RETRY_MS: u64 = 200;

pub(super) struct Round {
    mould: Mould,
    templates: Mutex<HashMap<Address, Arc<Template>>>,
}

/// A block that lacks only its nonce. It holds no snapshot, and so may outlive its round.
pub(super) struct Template {
    pub(super) work: Work,
    pub(super) challenge: [u8; 32],
    pub(super) about: About,
    transactions: Arc<[Transaction]>,
}

impl Template {
    pub(super) fn block(&self, nonce: u64) -> Block {
        let header = Header { nonce, ..self.work.header };
        Block { header, transactions: self.transactions.to_vec() }
    }
}

impl Round {
    pub(super) fn template(
        &self,
        params: &Params,
        miner: Address,
    ) -> Result<Arc<Template>, ChainError> {
        if let Some(known) = self.templates.lock().get(&miner) {
            return Ok(known.clone());
        }
        let work = self.mould.cast(params, miner)?;
        let about = About {
            profile: describe(params.pow_profile),
            height: work.header.height,
            parent: work.header.parent,
            next_epoch_seed: work.next_epoch_seed.map(Hash),
            genesis: params.genesis().hash,
            total_work: self.mould.parent().total_work,
            block_target: Hash(target(work.header.difficulty)),
            header_without_nonce: work.header.without_nonce(),
        };
        let challenge = work.header.attempt().challenge;
        let transactions = self.mould.transactions().clone();
        let template = Arc::new(Template { work, challenge, about, transactions });
        self.templates.lock().insert(miner, template.clone());
        Ok(template)
    }
}

/// Starts a round each second, and at each new tip.
pub(super) async fn run(node: Arc<Node>, rounds: watch::Sender<Option<Arc<Round>>>) {
    let (mut tips, mut last) = (node.chain.ledger.follow_latest(), None);
    loop {
        tips.mark_unchanged();
        let is_caught_up = node.progress.borrow().caught_up;
        let node = node.clone();
        let build = move || {
            let mould = node.templates.mould(&node.chain, clock::now());
            node.chain.ledger.stop_on_failure(mould).ok()
        };
        let mould = if is_caught_up { blocking(build).await } else { None };
        let mark = mould.as_ref().map(|mould| (mould.parent().hash, mould.fresh_until_ms));
        if std::mem::replace(&mut last, mark) != mark {
            rounds.send_replace(
                mould.map(|mould| Round { mould, templates: Mutex::default() }.into()),
            );
        }
        let Some((_, until_ms)) = mark else {
            tokio::time::sleep(Duration::from_millis(RETRY_MS)).await;
            continue;
        };
        let fresh_ms = until_ms.saturating_sub(clock::now().steady_ms);
        timeout(Duration::from_millis(fresh_ms), tips.changed()).await.ok();
    }
}
