//! The chain that a devnet runs, and who is paid on it.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};
use zpu_support::{
    file::{self, MIB},
    text::nearest,
};

const BUILT_IN: [&str; 3] = ["dev", "regtest", "testnet"];
const MAX_SPEC_SIZE: u64 = 64 * MIB;

/// The built-in chain `name`, or the spec in the file of that name, relative to `folder`.
///
/// The spec's bootnodes are left out, or the nodes would join the network that it was written for.
pub(super) fn read(name: &str, folder: &Path) -> Result<Params> {
    if let Some(params) = zpu_genesis::builtin(name) {
        return Ok(params);
    }
    let path = folder.join(file::expand_home(name.into()));
    let bytes = file::read(&path, MAX_SPEC_SIZE).map_err(|error| {
        let meant = nearest(name, BUILT_IN).map(|word| format!(". Did you mean `{word}`?"));
        anyhow!(
            "a chain is dev, regtest, testnet or a spec file, and {} cannot be read: {error}{}",
            path.display(),
            meant.unwrap_or_default()
        )
    })?;
    let params = zpu_genesis::from_toml(&bytes)
        .with_context(|| format!("cannot read the chain spec {}", path.display()))?;
    Ok(Params::new(ChainSpec { bootnodes: Vec::new(), ..ChainSpec::clone(&params) })?)
}

/// Whether the chain starts with the funded accounts of `dev`, and no others.
pub(super) fn has_dev_accounts(params: &Params) -> bool {
    let mut ours = params.allocations.clone();
    let mut dev = zpu_genesis::dev().allocations;
    ours.sort_unstable();
    dev.sort_unstable();
    ours == dev
}

/// Miners are paid to keys past the funded ones, so that only payments move those balances.
pub(super) fn coinbase(node: usize) -> Address {
    dev_key(DEV_ACCOUNTS + node as u32).address()
}
