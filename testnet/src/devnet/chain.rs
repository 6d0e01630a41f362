//! The chain that a devnet runs, and who is paid on it.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use zpu_api::{MAX_SPEC_SIZE, SpecUrl, Trust};
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};
use zpu_support::{file, secret::hide_password, text::nearest};

const BUILT_IN: [&str; 3] = ["dev", "regtest", "testnet"];

/// The built-in chain `name`, or the spec at that URL, or in that file relative to `folder`.
///
/// The spec's bootnodes are left out, or the nodes would join the network that it was written for.
pub(super) fn read(name: &str, folder: &Path) -> Result<Params> {
    if let Some(params) = zpu_genesis::builtin(name) {
        return Ok(params);
    }
    let bytes = if name.contains("://") { fetch(name)? } else { read_file(name, folder)? };
    let params = zpu_genesis::from_toml(&bytes)
        .with_context(|| format!("cannot read the chain spec {}", hide_password(name)))?;
    Ok(Params::new(ChainSpec { bootnodes: Vec::new(), ..ChainSpec::clone(&params) })?)
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    let url: SpecUrl = url.parse()?;
    url.fetch(&Trust::default()).with_context(|| format!("cannot fetch a spec from {url}"))
}

fn read_file(name: &str, folder: &Path) -> Result<Vec<u8>> {
    let path = folder.join(file::expand_home(name.into()));
    file::read(&path, MAX_SPEC_SIZE).map_err(|error| {
        let meant = nearest(name, BUILT_IN).map(|word| format!(". Did you mean `{word}`?"));
        anyhow!(
            "a chain is dev, regtest, testnet, a URL or a spec file, and {} cannot be read: {error}{}",
            path.display(),
            meant.unwrap_or_default()
        )
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_that_is_too_large_for_a_node_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let spec = std::fs::File::create(folder.path().join("spec.toml")).unwrap();
        spec.set_len(MAX_SPEC_SIZE + 1).unwrap();
        let error = read("spec.toml", folder.path()).err().unwrap().to_string();
        assert!(error.contains("too large, above 16 MiB"), "{error}");
    }
}
