//! `mining`: the node's own workers and its rigs, and how their figures are worded.

use anyhow::{Result, bail};
use clap::Subcommand;
use serde_json::json;
use zpu_api::{Client, Mining, Rig, RigState};
use zpu_consensus::amount::UNITS_PER_ZPU;
use zpu_support::time::{format_duration, unix_ms};

use crate::output::{Outcome, headed_table, rate, short_number, zpu};

#[derive(Subcommand)]
pub(crate) enum MiningCommand {
    /// Let the workers rest, until `resume` or a restart of the node. Its rigs go on
    Pause,
    /// Let them mine again
    Resume,
    /// List the rigs that mine for the node
    Rigs,
    /// Make the node forget a rig that is offline
    Remove {
        /// Its name or its id, as `mining rigs` shows them
        rig: String,
    },
}

pub(crate) fn run(client: &Client, command: &MiningCommand) -> Result<Outcome> {
    match command {
        MiningCommand::Pause => {
            let line =
                "mining is paused; `zpu-cli mining resume` or a restart of the node resumes it";
            Ok(Outcome::new(client.pause_mining()?, vec![line.into()]))
        }
        MiningCommand::Resume => {
            Ok(Outcome::new(client.resume_mining()?, vec!["mining is resumed".into()]))
        }
        MiningCommand::Rigs => list_rigs(client),
        MiningCommand::Remove { rig } => remove_rig(client, rig),
    }
}

fn list_rigs(client: &Client) -> Result<Outcome> {
    let rigs = client.mining()?.rigs;
    let head = ["rig", "id", "attempts/s", "blocks", "earned", "state"];
    let lines = if rigs.is_empty() {
        vec!["no rig has mined for this node".into()]
    } else {
        headed_table(head, rigs.iter().map(rig_row))
    };
    Ok(Outcome::new(json!({ "rigs": rigs }), lines))
}

fn rig_row(rig: &Rig) -> [String; 6] {
    let state = match rig.state {
        RigState::Mining => "mining",
        RigState::Starting => "starting",
        RigState::NoWork => "no work",
        RigState::Silent => "silent",
        RigState::Offline => "offline",
        RigState::Retired => "retired",
    };
    [
        rig.name.clone(),
        rig.id.clone(),
        short_number(rig.attempts_per_s),
        rig.blocks.to_string(),
        earnings_of(rig),
        rig.reason.as_ref().map_or(state.into(), |reason| format!("{state}: {reason}")),
    ]
}

/// What a rig's blocks have paid, as far as the node has recorded that.
fn earnings_of(rig: &Rig) -> String {
    if rig.blocks_without_amount == 0 {
        zpu(rig.earned)
    } else if rig.earned == 0 {
        "not recorded".into()
    } else {
        format!("at least {}", zpu(rig.earned))
    }
}

fn remove_rig(client: &Client, given: &str) -> Result<Outcome> {
    let given = given.trim();
    let mut rigs = client.mining()?.rigs;
    rigs.retain(|rig| rig.name == given || rig.id == given);
    let rig = match &rigs[..] {
        [rig] => rig,
        [] => bail!("the node knows no rig {given:?}: `zpu-cli mining rigs` lists them"),
        _ => bail!("several rigs are named {given:?}: give an id from `zpu-cli mining rigs`"),
    };
    let reply = client.remove_rig(&rig.id)?;
    Ok(Outcome::new(reply, vec![format!("the rig {:?} is removed", rig.name)]))
}

/// A rate, with the wait for a block and the ZPU a day that it brings on average.
pub(crate) fn pace(attempts_per_s: f64, block_s: Option<f64>, per_day: Option<u64>) -> String {
    let mut text = rate(attempts_per_s);
    if let Some(seconds) = block_s {
        text += &format!(", a block every {}", format_duration(seconds));
    }
    if let Some(units) = per_day {
        text += &format!(", about {} a day", zpu(roughly(units)));
    }
    text
}

/// Cuts an estimate to whole ZPU, or to three digits if that keeps more.
fn roughly(units: u64) -> u64 {
    let digits = units.checked_ilog10().unwrap_or(0) + 1;
    let step = 10u64.pow(digits.saturating_sub(3)).min(UNITS_PER_ZPU);
    units / step * step
}

/// The rows of `status` that tell of the rigs, the rate and the earnings.
pub(crate) fn status_rows(mining: &Mining) -> Vec<(&'static str, String)> {
    let farm = &mining.farm;
    let mut rows = Vec::new();
    if !mining.enabled && mining.rigs.is_empty() && farm.blocks == 0 {
        return rows;
    }
    if !mining.rigs.is_empty() {
        let at_work = mining.rigs.iter().filter(|rig| rig.state == RigState::Mining).count();
        rows.push(("rigs", format!("{at_work} at work, of {}", mining.rigs.len())));
    }
    rows.push(match &farm.no_work {
        Some(reason) => ("rate", format!("no work: {reason}")),
        None => ("rate", pace(farm.attempts_per_s, farm.expected_block_s, farm.expected_per_day)),
    });
    let period = format_duration(unix_ms().saturating_sub(farm.since_ms) as f64 / 1e3);
    let blocks = format!("blocks: {} found, {} orphaned", farm.blocks, farm.orphaned);
    rows.push(("earned", format!("{} in the last {period}; {blocks}", zpu(farm.earned))));
    rows
}
