//! Recognises a built-in chain by its genesis hash, for commands that have no node to ask.

use zpu_consensus::Hash;

/// The name of the built-in chain with this genesis hash, if there is one.
pub(crate) fn name_of(genesis: &Hash) -> Option<&'static str> {
    let has_genesis = |name: &&str| {
        zpu_genesis::builtin(name).is_some_and(|chain| chain.genesis().hash == *genesis)
    };
    ["testnet", "dev", "regtest"].into_iter().find(has_genesis)
}
