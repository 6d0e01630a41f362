//! The settings that choose the chain: its spec and the operator's pins.

use anyhow::{Context, bail};
use zpu_api::{MAX_SPEC_SIZE, SpecUrl, Trust};
use zpu_consensus::{Params, Pin};
use zpu_support::file::{MIB, expand_home, read, read_text};

use super::{
    remote_spec::RemoteSpec,
    values::{Settings, Usage, entries},
};

impl Settings {
    /// The value of `--chain`.
    pub(crate) fn chain_name(&self) -> &str {
        self.chain.as_deref().unwrap_or(if self.dev { "dev" } else { "testnet" })
    }

    /// The value of `--chain` for a message, without any password.
    pub(crate) fn shown_chain(&self) -> String {
        let name = self.chain_name();
        name.parse::<SpecUrl>().map_or_else(|_| name.into(), |url| url.to_string())
    }

    pub(crate) fn params(&self) -> anyhow::Result<Params> {
        let name = self.chain_name();
        if self.dev && name != "dev" {
            bail!(Usage(format!("--dev runs the dev chain, and --chain says {name}: drop one")));
        }
        if let Some(params) = zpu_genesis::builtin(name) {
            return Ok(params);
        }
        if let Some(remote) = self.remote_spec()? {
            return remote.params(&self.data_dir()?);
        }
        let bytes = read(&expand_home(name.into()), MAX_SPEC_SIZE).with_context(|| {
            Usage(format!(
                "--chain is testnet, dev, regtest, a URL or a spec file, and {name} cannot be read"
            ))
        })?;
        zpu_genesis::from_toml(&bytes)
            .with_context(|| Usage(format!("cannot read the chain spec {name}")))
    }

    /// The pins of `--checkpoint`.
    pub(crate) fn checkpoints(&self) -> Result<Vec<Pin>, Usage> {
        let parse = |entry: &str| {
            entry.parse().map_err(|error| Usage(format!("--checkpoint is {entry:?}: {error}")))
        };
        entries(&self.checkpoint).map(parse).collect()
    }

    /// Where the spec comes from, if `--chain` is a URL.
    pub(crate) fn remote_spec(&self) -> anyhow::Result<Option<RemoteSpec>> {
        let name = self.chain_name();
        if !name.contains("://") {
            return Ok(None);
        }
        let url = name.parse().map_err(|error| Usage(format!("--chain is {name:?}: {error}")))?;
        Ok(Some(RemoteSpec { url, trust: self.trust()? }))
    }

    /// The certificates that count for an `https://` URL.
    pub(super) fn trust(&self) -> anyhow::Result<Trust> {
        let Some(path) = &self.ca_file else { return Ok(Trust::default()) };
        let read = || Trust::from_pem(&read_text(path, MIB)?).map_err(anyhow::Error::msg);
        read().with_context(|| format!("cannot read the certificates in {}", path.display()))
    }
}
