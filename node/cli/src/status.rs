//! `status`: the node's chain, sync, mining and peers, as rows of names and values. A row with no
//! name goes on from the one above it.

use anyhow::Result;
use zpu_api::{Client, Mining, Reach, Reachable, Status, SyncState};
use zpu_support::time::format_duration;

use crate::{
    mining,
    output::{Outcome, fields, rate},
};

/// Chance makes a gap this long less than once in a hundred blocks.
const OVERDUE_BLOCK_TIMES: f64 = 5.0;

type Rows = Vec<(&'static str, String)>;

pub(crate) fn run(client: &Client) -> Result<Outcome> {
    let status = client.status()?;
    // A public listener refuses this request.
    let mining = client.mining().ok();

    let mut rows = vec![("chain", format!("{} (genesis {})", status.chain, status.genesis_hash))];
    rows.extend(sync_rows(&status));
    rows.push(("height", status.height.to_string()));
    rows.push(("tip", format!("{}, {} old", status.best_hash, format_duration(status.tip_age_s))));
    rows.push(("difficulty", status.difficulty.to_string()));
    rows.extend(status.final_height.map(|height| ("final", format!("up to height {height}"))));
    rows.extend(status.steward.map(|steward| ("steward", steward.to_string())));
    rows.extend(rules(&status).map(|text| ("rules", text)));
    rows.extend(disk(&status).map(|text| ("disk", text)));
    rows.extend(status.network_attempts_per_s.map(|attempts| ("network", rate(attempts))));
    rows.extend(next_block(&status).map(|text| ("next block", text)));
    rows.push(("pool", format!("{} transactions", status.mempool)));
    rows.push(("mining", mining_state(&status, mining.as_ref()).into()));
    rows.extend(mining.iter().flat_map(mining::status_rows));
    rows.extend(peer_rows(&status));
    rows.extend(status.warnings.iter().map(|warning| ("warning", warning.message.clone())));
    Ok(Outcome::new(status, fields(rows)))
}

fn sync_rows(status: &Status) -> Rows {
    let mut state = match (status.sync, status.sync_target_height) {
        (SyncState::Synced, _) => "synced".into(),
        (SyncState::Waiting, _) => "waiting for a peer".into(),
        (SyncState::Syncing, Some(height)) => format!("syncing, towards height {height}"),
        (SyncState::Syncing, None) => "syncing".into(),
    };
    if let Some(seconds) = status.sync_seconds_left {
        state += &format!(", {} left", format_duration(seconds));
    }
    if !status.fully_verified {
        state += "; balances are not verified yet";
    }
    let mut rows = vec![("sync", state)];
    if let Some(phase) = &status.phase {
        rows.push(("", phase.summary()));
    }
    // If the node has no peer, the cause stands under the row of peers.
    if let Some(cause) = &status.waiting_for
        && status.no_peers.is_none()
    {
        rows.push(("", cause.message.clone()));
    }
    rows
}

/// There is nothing to say of a chain that has no upgrades.
fn rules(status: &Status) -> Option<String> {
    match (status.rules_version, status.next_upgrade) {
        (1, None) => None,
        (version, None) => Some(format!("version {version}")),
        (version, Some(height)) => {
            Some(format!("version {version}, until the upgrade at height {height}"))
        }
    }
}

fn disk(status: &Status) -> Option<String> {
    if status.disk_bytes == 0 {
        return None;
    }
    let kept = match (status.earliest_body, status.fully_verified) {
        (0, _) => "every block".into(),
        (earliest, true) => format!("blocks from {earliest}"),
        (earliest, false) => format!("blocks from {earliest}; the snapshot is not verified yet"),
    };
    Some(format!("{} MB, {kept}", status.disk_bytes.div_ceil(1_000_000)))
}

fn next_block(status: &Status) -> Option<String> {
    let expected_s = status.expected_next_block_s?;
    Some(if status.tip_age_s > OVERDUE_BLOCK_TIMES * status.block_time_s {
        format!("overdue by {}", format_duration(status.tip_age_s - status.block_time_s))
    } else {
        format!("in about {}", format_duration(expected_s))
    })
}

fn mining_state(status: &Status, mining: Option<&Mining>) -> &'static str {
    if status.mining {
        "yes"
    } else if mining.is_some_and(|mining| mining.paused) {
        "paused: `zpu-cli mining resume` resumes it"
    } else if status.warnings.iter().any(|warning| warning.code == "workers") {
        "stopped: no worker is running"
    } else if mining.is_some_and(|mining| !mining.rigs.is_empty()) {
        "by its rigs only"
    } else {
        "no"
    }
}

fn peer_rows(status: &Status) -> Rows {
    let reachable = match (status.reach, status.reachable) {
        (Reach::Relayed, _) => "only through relays",
        (Reach::Unreachable, _) => "no, and no relay has taken it",
        (Reach::Direct, _) | (_, Reachable::Internet) => "from the internet",
        (_, Reachable::LocalNetwork) => "from the local network",
        (_, Reachable::Unknown) => "not known: no other machine has dialled it",
    };
    let mut rows = vec![("peers", status.peers.to_string())];
    rows.extend(status.no_peers.iter().map(|cause| ("", cause.message.clone())));
    rows.push(("reachable", reachable.into()));
    rows.extend(status.reach_advice.clone().map(|advice| ("", advice)));
    rows.extend(status.listen_addrs.iter().map(|address| ("listening", address.clone())));
    rows
}
