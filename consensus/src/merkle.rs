//! The Merkle tree over transaction ids.
//!
//! The rule splits a list after the largest power of two below its length. Pairing neighbours
//! level by level, and carrying an odd one up unchanged, builds the same tree.

use crate::Hash;

const NODE_TAG: &str = "zpu/node/";

/// One step from a transaction's id towards the root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sibling {
    /// This hash goes before ours.
    Left(Hash),
    /// This hash goes after ours.
    Right(Hash),
}

/// The `tx_root` of a block with these ids.
pub fn root(ids: &[Hash]) -> Hash {
    match ids {
        [] => Hash::ZERO,
        [only] => *only,
        _ => root(&parents(ids)),
    }
}

/// The root that the siblings of `path`, lowest first, lead to from `id`.
pub fn climb(id: Hash, path: impl IntoIterator<Item = Sibling>) -> Hash {
    path.into_iter().fold(id, |ours, sibling| match sibling {
        Sibling::Left(hash) => Hash::tagged(NODE_TAG, &[&hash.0, &ours.0]),
        Sibling::Right(hash) => Hash::tagged(NODE_TAG, &[&ours.0, &hash.0]),
    })
}

/// The hashes of a whole tree, from which a proof is read with no further hashing.
pub struct Tree {
    /// From the ids up, without the root.
    levels: Vec<Vec<Hash>>,
}

impl Tree {
    /// The tree over these ids.
    pub fn new(ids: Vec<Hash>) -> Self {
        let mut levels = Vec::new();
        let mut level = ids;
        while level.len() > 1 {
            let above = parents(&level);
            levels.push(level);
            level = above;
        }
        Self { levels }
    }

    /// The siblings on the way from the id at `index` to the root, lowest first.
    pub fn proof(&self, mut index: usize) -> Vec<Sibling> {
        let mut path = Vec::new();
        for level in &self.levels {
            let side = if index.is_multiple_of(2) { Sibling::Right } else { Sibling::Left };
            path.extend(level.get(index ^ 1).copied().map(side));
            index /= 2;
        }
        path
    }
}

fn parents(level: &[Hash]) -> Vec<Hash> {
    let (pairs, odd) = level.as_chunks::<2>();
    let mut parents = Hash::tagged_each(NODE_TAG, pairs, |[left, right]| {
        let mut bytes = [0; 64];
        bytes[..32].copy_from_slice(&left.0);
        bytes[32..].copy_from_slice(&right.0);
        bytes
    });
    parents.extend(odd);
    parents
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(left: Hash, right: Hash) -> Hash {
        Hash::tagged("zpu/node/", &[&left.0, &right.0])
    }

    fn root_by_splitting(ids: &[Hash]) -> Hash {
        if let [only] = ids {
            return *only;
        }
        let (left, right) = ids.split_at(ids.len().next_power_of_two() / 2);
        node(root_by_splitting(left), root_by_splitting(right))
    }

    #[test]
    fn a_tree_that_several_threads_hash_has_the_same_root() {
        let ids: Vec<_> = (0..2501u32).map(|it| Hash::tagged("", &[&it.to_le_bytes()])).collect();
        assert_eq!(root(&ids), root_by_splitting(&ids));
    }

    #[test]
    fn roots_and_proofs_follow_the_splitting_rule() {
        assert_eq!(root(&[]), Hash::ZERO);
        for count in 1..=40 {
            let ids: Vec<Hash> = (0..count).map(|byte| Hash([byte; 32])).collect();
            let expected = root_by_splitting(&ids);
            assert_eq!(root(&ids), expected, "{count} ids");
            let tree = Tree::new(ids.clone());
            for (index, id) in ids.iter().enumerate() {
                let climbed = climb(*id, tree.proof(index));
                assert_eq!(climbed, expected, "id {index} of {count}");
            }
        }
    }
}
