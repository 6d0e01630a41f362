//! `genesis new`, `genesis show` and `genesis update`.

use std::io::Write;

use anyhow::Context;
use serde_json::json;
use zpu_consensus::Params;

use super::{
    Report,
    genesis_new::NewChain,
    update_spec::{self, OnChange},
};
use crate::{settings::Settings, shell::quote};

#[derive(clap::Subcommand)]
pub(crate) enum Genesis {
    /// Write the spec of a new chain that starts now, with the testnet's rules and any --bootnodes
    New(Box<NewChain>),
    /// Print the genesis hash and the spec of --chain
    Show,
    /// Show how the spec at the URL of --chain differs from the kept copy, and take it
    Update {
        /// Only show the difference
        #[arg(long)]
        dry_run: bool,
    },
}

impl Genesis {
    pub(crate) fn run(self, settings: &Settings) -> anyhow::Result<Report> {
        match self {
            Self::New(chain) => write_new(&chain, settings),
            Self::Show => {
                let params = settings.params()?;
                Ok(describe(&params, commented(&params)))
            }
            Self::Update { dry_run } => {
                let on_change = if dry_run { OnChange::OnlyShow } else { OnChange::ReplaceCopy };
                update_spec::run(settings, on_change)
            }
        }
    }
}

fn write_new(chain: &NewChain, settings: &Settings) -> anyhow::Result<Report> {
    let params = chain.params(settings)?;
    let out = &chain.out;
    let written = std::fs::File::create_new(out)
        .and_then(|mut file| file.write_all(commented(&params).as_bytes()));
    written.with_context(|| format!("cannot write {}", out.display()))?;
    let file = quote(&out.to_string_lossy());
    let hash = params.genesis().hash;
    let text = format!(
        "wrote {file}, with genesis {hash}\n\
         start it with: zpu-node --chain {file} --bootstrap --mine --coinbase ADDRESS"
    );
    Ok(describe(&params, text))
}

/// The spec as TOML, with its genesis hash in a comment on the first line.
fn commented(params: &Params) -> String {
    format!("# Genesis hash {}\n{}", params.genesis().hash, zpu_genesis::to_toml(params))
}

fn describe(params: &Params, text: String) -> Report {
    let genesis = params.genesis();
    let json = json!({
        "name": params.name,
        "genesis_hash": genesis.hash,
        "state_root": genesis.header.state_root,
        "header": hex::encode(zpu_consensus::encode(&genesis.header)),
        "spec": zpu_genesis::to_toml(params),
    });
    Report { text, json, passed: true }
}
