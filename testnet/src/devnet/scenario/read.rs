//! From a file to a checked scenario.

use std::{path::Path, time::Duration};

use anyhow::{Context, Error, Result};
use zpu_consensus::Params;
use zpu_support::{
    file::{self, MIB},
    text,
};

use super::{
    file::ScenarioFile,
    mistake::{Checked, Mistake, within},
    model::Scenario,
    nodes, timeline, topology,
};
use crate::devnet::chain;

const MAX_SECONDS: f64 = 86_400.0;

/// Reads a scenario, and checks all that can be checked without starting a node.
pub(crate) fn read(path: &Path) -> Result<Scenario> {
    let text =
        file::read_text(path, MIB).with_context(|| format!("cannot read {}", path.display()))?;
    parse(&text, path).map_err(Error::msg).with_context(|| path.display().to_string())
}

pub(super) fn parse(text: &str, path: &Path) -> Result<Scenario, String> {
    let file: ScenarioFile = text::from_toml(text)?;
    check(file, path).map_err(|mistake| text::locate(text, mistake.offset, &mistake.cause))
}

fn check(file: ScenarioFile, path: &Path) -> Checked<Scenario> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(&path);
    let seconds = within("seconds", &file.seconds, 1.0..=MAX_SECONDS)?;
    let params = match &file.chain {
        Some(name) => chain::read(name.get_ref(), folder)
            .map_err(|error| Mistake::at(name, format!("{error:#}")))?,
        None => Params::new(zpu_genesis::dev()).expect("the dev chain is valid"),
    };
    let nodes = nodes::plan(&file.nodes, &params, folder)?;
    let links = topology::plan(&file, &nodes)?;
    let events = timeline::plan(&file.events, &nodes, seconds)?;
    for table in file.nodes.get_ref() {
        nodes::try_settings(table, &nodes)?;
    }
    Ok(Scenario {
        name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
        description: file.description,
        duration: Duration::from_secs_f64(seconds),
        nodes,
        links,
        events,
    })
}
