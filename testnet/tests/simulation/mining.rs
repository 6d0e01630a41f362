//! Honest blocks from a host's own templates, and forks that are wrong in their state.

use zpu_consensus::{Address, Block, Branch, Entry, Hash, Header, RuleError, target};
use zpu_node::{ChainError, Placement};
use zpu_pow::{Attempt, Epoch};

use crate::world::World;

const ATTEMPTS_AT_ONCE: u64 = 8;

impl World {
    /// Mines a block on a host's tip. Returns it if the host has stored it.
    pub(crate) fn mine(&mut self, host: usize) -> Option<Entry> {
        let process = self.hosts[host].process.as_ref()?;
        let work = process.templates.work(
            &process.chain,
            Address([(host % 255) as u8 + 1; 32]),
            self.now(host),
        );
        let work = work.expect("the mempool always makes a valid block");
        let nonce = self.winning_nonce(&work.header, work.epoch_seed, 0);
        let block = process.templates.solve(&process.chain, work.id, nonce).unwrap();
        match self.submit(host, block) {
            Ok(placement) => assert_eq!(placement, Placement::Tip),
            Err(ChainError::Store(_) | ChainError::Rule(RuleError::TooEarly { .. })) => {
                return None;
            }
            Err(error) => panic!("host {host} refuses its own block: {error}"),
        }
        self.tally.blocks += 1;
        Some(self.hosts[host].tip())
    }

    /// Gives a host a heavier copy of its last blocks, in which one has a wrong state root, and
    /// checks that nothing changes.
    pub(crate) fn offer_invalid_fork(&mut self, host: usize) {
        let Some(process) = &self.hosts[host].process else { return };
        let before = process.chain.snapshot();
        let tip = *before.tip();
        if tip.height() == 0 {
            return;
        }
        let first = tip.height() - self.random.u64(..tip.height().min(8));
        let wrong = self.random.u64(first..=tip.height());
        let copy = |height| before.block(&before.best_entry(height).unwrap()).unwrap();
        let mut blocks: Vec<_> = (first..=tip.height()).map(copy).collect();
        let timestamp_ms = tip.header.timestamp_ms + 1;
        let header =
            Header { height: tip.height() + 1, timestamp_ms, tx_root: Hash::ZERO, ..tip.header };
        blocks.push(Block { header, transactions: Vec::new() });

        let mut branch =
            Branch::at(&self.params, &before, &blocks[0].header.parent).unwrap().unwrap();
        let mut result = Ok(Placement::Side);
        for mut block in blocks {
            let header = &mut block.header;
            header.parent = branch.last().hash;
            header.difficulty = self.params.difficulty(branch.last(), header.timestamp_ms);
            if header.height == wrong {
                header.state_root.0[0] ^= 1;
            }
            let seed = self.params.epoch_seed(&branch.next_anchors(&self.params).0);
            let from = self.random.u64(1 << 32..1 << 63);
            header.nonce = self.winning_nonce(header, seed, from);
            branch.extend(&self.params, header, u64::MAX).unwrap();
            result = self.submit(host, block);
            if result != Ok(Placement::Side) {
                break;
            }
        }
        match result {
            Err(ChainError::Rule(RuleError::BadStateRoot { .. })) => self.tally.invalid_forks += 1,
            Err(ChainError::Store(_) | ChainError::Rule(RuleError::TooEarly { .. })) => return,
            other => panic!("host {host} answers an invalid fork with {other:?}"),
        }
        let after = self.hosts[host].chain().snapshot();
        assert_eq!(after.tip(), &tip, "host {host}");
        assert_eq!(after.audit(), before.audit(), "host {host}");
    }

    /// The lowest nonce that wins, starting at `from`.
    pub(crate) fn winning_nonce(&self, header: &Header, seed: [u8; 32], from: u64) -> u64 {
        let epoch = Epoch::shared(self.params.pow_profile, seed);
        let challenge = header.attempt().challenge;
        let target = target(header.difficulty);
        for first in (from..from + (1 << 24)).step_by(ATTEMPTS_AT_ONCE as usize) {
            let nonces = first..first + ATTEMPTS_AT_ONCE;
            let attempts: Vec<_> = nonces.map(|nonce| Attempt { challenge, nonce }).collect();
            if let Some(index) = epoch.digests(&attempts).iter().position(|digest| *digest < target)
            {
                return first + index as u64;
            }
        }
        panic!("no nonce wins at difficulty {}", header.difficulty)
    }
}
