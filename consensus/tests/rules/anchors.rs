//! Which ancestor seeds a block's weights.

use std::{collections::HashMap, convert::Infallible};

use zpu_consensus::*;

use crate::support::{Chain, LATE, child, spec};

const LENGTH: usize = 45;

#[derive(Default)]
struct Tree {
    entries: HashMap<Hash, Entry>,
    best: Vec<Hash>,
}

impl ChainIndex for Tree {
    type Error = Infallible;

    fn entry(&self, hash: &Hash) -> Result<Option<Entry>, Infallible> {
        Ok(self.entries.get(hash).copied())
    }

    fn best_hash(&self, height: u64) -> Result<Option<Hash>, Infallible> {
        Ok(self.best.get(height as usize).copied())
    }
}

/// Extends `line`, the hashes from genesis on, and checks each anchor against the formula. With
/// `resume`, the branch is read back from the tree before every block.
fn grow(params: &Params, tree: &mut Tree, line: &mut Vec<Hash>, nonce: u64, resume: bool) {
    let length = params.epoch_length as usize;
    let lag = params.epoch_lag as usize;
    let at = |tree: &Tree, hash| Branch::at(params, tree, &hash).unwrap().unwrap();
    let mut branch = at(tree, line[line.len() - 1]);
    for height in line.len()..=LENGTH {
        let case = format!("height {height}, length {length}, lag {lag}");
        let anchor = (height - 1).saturating_sub(lag) / length * length;
        let expected = (line[anchor], line.get(anchor + length).copied());
        assert_eq!(branch.next_anchors(params), expected, "{case}");

        let parent = branch.last();
        let header = Header { nonce, ..child(params, parent, parent.header.timestamp_ms + 1) };
        let entry = *branch.extend(params, &header, LATE).unwrap();
        assert_eq!(entry.anchor, line[anchor], "{case}");
        tree.entries.insert(entry.hash, entry);
        line.push(entry.hash);
        if resume {
            branch = at(tree, entry.hash);
        }
    }
}

#[test]
fn anchors_follow_the_formula_on_the_best_chain_and_on_side_branches() {
    for epoch_length in [1, 2, 3, 4, 7, 16, 45, u32::MAX] {
        for epoch_lag in [0, 1, 2, 3, 4, 6, 7, 8, 15, 16, 17, 33, u32::MAX] {
            let params = Params::new(ChainSpec { epoch_length, epoch_lag, ..spec() }).unwrap();
            let genesis = *params.genesis();
            let mut tree = Tree { entries: [(genesis.hash, genesis)].into(), ..Tree::default() };
            let mut best = vec![genesis.hash];
            tree.best = best.clone();
            grow(&params, &mut tree, &mut best, 0, false);
            // The side branches also reach past the best chain's tip.
            tree.best = best[..30].to_vec();
            for fork in [0, 1, 3, 4, 15, 16, 17, 29, 36] {
                grow(&params, &mut tree, &mut best[..=fork].to_vec(), 1, true);
                grow(&params, &mut tree, &mut best[..=fork].to_vec(), 2, false);
            }
            assert!(Branch::at(&params, &tree, &Hash::ZERO).unwrap().is_none());
        }
    }
}

#[test]
fn a_proof_counts_only_with_the_weights_of_its_own_epoch() {
    let mut chain = Chain::new(ChainSpec { epoch_length: 2, epoch_lag: 1, ..spec() });
    for _ in 0..3 {
        chain.mine(Vec::new());
    }
    let (next_anchor, _) = chain.branch.next_anchors(&chain.params);
    let old = chain.epoch(&chain.branch.last().anchor);
    let new = chain.epoch(&next_anchor);
    let wins = |epoch: &zpu_pow::Epoch, it: &Header| epoch.digests(&[it.attempt()])[0] < target(2);
    let block = chain.block(Vec::new());
    for (in_old, expected) in [(true, "bad_pow"), (false, "ok")] {
        let mut headers = (0..1000).map(|nonce| Header { nonce, ..block.header });
        let header = headers.find(|it| wins(&old, it) == in_old && wins(&new, it) != in_old);
        assert_eq!(chain.verdict(&Block { header: header.unwrap(), ..block.clone() }), expected);
    }
}
