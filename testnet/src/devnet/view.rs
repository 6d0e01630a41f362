//! What `zpu-devnet up` and `run` show while the nodes run.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    time::{Duration, Instant},
};

use zpu_api::{Mining, SyncState};
use zpu_consensus::{Params, amount};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};
use zpu_support::output::Format;

use super::{
    chain,
    network::{Network, State},
    output::log,
};
use crate::{Node, binary};

const LINE_INTERVAL: Duration = Duration::from_secs(1);
const HEADING: &str = "API port  state    height  tip       peers  pool  attempts/s  found";
const BOLD: &str = "\x1b[1m";
const GREEN: &str = "\x1b[32m";
const YELLOW: &str = "\x1b[33m";
const RED: &str = "\x1b[31m";

/// The addresses, the funded accounts and a payment to try.
pub(super) fn welcome(params: &Params, folder: &Path, nodes: &[Node]) -> String {
    let mut lines = vec![format!(
        "Chain {}, proof of work {}. Data and logs are in {}\n",
        params.name,
        params.pow_profile.name(),
        folder.display()
    )];
    lines.push("API and web page of each node:".into());
    for (index, node) in nodes.iter().enumerate() {
        lines.push(format!("  {index}  {}  (process {})", node.api().url(), node.pid()));
    }
    if chain::has_dev_accounts(params) {
        lines.extend(how_to_pay(params, nodes));
    } else {
        lines.push(String::new());
    }
    lines.push(format!(
        "Ctrl-C stops the network. To stop, add or cut off nodes, see `zpu-devnet help`, and give --dir {}\n",
        shell_word(&folder.to_string_lossy())
    ));
    lines.join("\n")
}

fn how_to_pay(params: &Params, nodes: &[Node]) -> Vec<String> {
    let funds = amount::format(params.allocations.first().map_or(0, |(_, units)| *units));
    let mut lines = vec![format!("\nDev accounts, which start with {funds} ZPU each:")];
    lines.extend((0..DEV_ACCOUNTS).map(|i| format!("  {i}  {}", dev_key(i).address())));
    if let Some(node) = nodes.last() {
        lines.push(format!(
            "\nPay someone, from another terminal:\n  \
             {} send --node {} --dev-account 0 --to {} --amount 1.5 --wait\n",
            shell_word(&binary("zpu-cli").to_string_lossy()),
            node.api().url(),
            dev_key(1).address()
        ));
    }
    lines
}

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// What a node's miner does.
pub(super) struct MinerFigures {
    pub(super) attempts_per_s: f64,
    pub(super) found: u64,
}

/// The figures of each node that has workers of its own.
pub(super) fn miner_figures(nodes: &[Option<Mining>]) -> Vec<Option<MinerFigures>> {
    let figures = |mining: &Mining| MinerFigures {
        attempts_per_s: mining.attempts_per_s,
        found: mining.accepted,
    };
    nodes.iter().map(|mining| mining.as_ref().map(figures)).collect()
}

/// What each node that answers says of its own workers, if it has any.
pub(super) fn own_mining(network: &Network, states: &[State]) -> Vec<Option<Mining>> {
    let ask = |(node, state): (&Node, &State)| {
        state.status()?;
        node.api().mining().ok().filter(|mining| mining.enabled)
    };
    network.nodes.iter().zip(states).map(ask).collect()
}

/// The nodes' state: a table redrawn in place on a terminal, else a log line for each change.
pub(super) enum View {
    Table { drawn_lines: usize, colour: bool },
    Lines { last: String, at: Option<Instant> },
}

impl View {
    pub(super) fn new(format: Format) -> Self {
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        if io::stdout().is_terminal() && format == Format::Text && !dumb {
            Self::Table { drawn_lines: 0, colour: std::env::var_os("NO_COLOR").is_none() }
        } else {
            Self::Lines { last: String::new(), at: None }
        }
    }

    /// Logs a line. The table goes on below it.
    pub(super) fn say(&mut self, line: &str) {
        if let Self::Table { drawn_lines, colour } = self {
            *drawn_lines = redraw(&[], *drawn_lines, *colour);
        }
        log(line);
    }

    /// `progress` goes before the line that sums the nodes up.
    pub(super) fn show(
        &mut self,
        network: &Network,
        states: &[State],
        miner_figures: &[Option<MinerFigures>],
        progress: &str,
    ) {
        match self {
            Self::Table { drawn_lines, colour } => {
                *drawn_lines =
                    redraw(&table(network, states, miner_figures, progress), *drawn_lines, *colour);
            }
            Self::Lines { last, at } => {
                let height = |state: &State| match state {
                    State::Answered(status) => status.height.to_string(),
                    State::Silent => "silent".into(),
                    State::Ended(_) => "ended".into(),
                };
                let heights: Vec<_> = states.iter().map(height).collect();
                let line = format!("heights {}: {}", heights.join(" "), agreement(states));
                if line != *last && at.is_none_or(|at| at.elapsed() >= LINE_INTERVAL) {
                    log(&format!("{progress}{line}"));
                    *last = line;
                    *at = Some(Instant::now());
                }
            }
        }
    }
}

/// How many of the running nodes have the heaviest tip. One that does not answer is still running.
fn agreement(states: &[State]) -> String {
    let statuses = || states.iter().filter_map(State::status);
    let Some(best) = statuses().max_by_key(|status| status.total_work) else {
        return "no node answers".into();
    };
    let agreeing = statuses().filter(|status| status.best_hash == best.best_hash).count();
    let running = states.iter().filter(|state| !matches!(state, State::Ended(_))).count();
    let tip = best.best_hash;
    let difficulty = best.difficulty;
    format!("{agreeing} of {running} at {tip:.8}, difficulty {difficulty}")
}

/// Each line with its style.
pub(super) fn table(
    network: &Network,
    states: &[State],
    miner_figures: &[Option<MinerFigures>],
    progress: &str,
) -> Vec<(&'static str, String)> {
    let width = network.names.iter().map(String::len).fold("node".len(), usize::max);
    let mut lines = vec![(BOLD, format!("{:>width$}  {HEADING}", "node"))];
    for (index, (node, state)) in network.nodes.iter().zip(states).enumerate() {
        let (style, cells) = match state {
            State::Silent => (RED, "does not answer".into()),
            State::Ended(_) if network.stopped.contains(&index) => (YELLOW, "stopped".into()),
            State::Ended(ending) => (RED, format!("ended with {ending}")),
            State::Answered(status) => {
                let (style, word) = match status.sync {
                    _ if status.mining => (GREEN, "mining"),
                    SyncState::Synced if miner_figures[index].is_some() => (GREEN, "mining"),
                    SyncState::Synced => ("", "synced"),
                    SyncState::Syncing => (YELLOW, "syncing"),
                    SyncState::Waiting => (YELLOW, "waiting"),
                };
                let miner_figures =
                    miner_figures[index].as_ref().map_or(String::new(), |miner_figures| {
                        format!(
                            "  {:>10.0}  {:>5}",
                            miner_figures.attempts_per_s, miner_figures.found
                        )
                    });
                let height = status.height;
                let tip = status.best_hash;
                let peers = status.peers;
                let pool = status.mempool;
                (
                    style,
                    format!("{word:<7} {height:>7}  {tip:.8}  {peers:>5} {pool:>5}{miner_figures}"),
                )
            }
        };
        let port = node.api().url().rsplit(':').next().unwrap_or_default();
        let name = &network.names[index];
        lines.push((style, format!("{name:>width$}  {port:>8}  {cells}")));
    }
    lines.push(("", format!("{progress}{}.", agreement(states))));
    lines
}

/// Draws `lines` over the `drawn` ones before, and returns how many there are now. They are cut
/// to the window, because the cursor cannot go back over lines that wrapped or scrolled away.
fn redraw(lines: &[(&str, String)], drawn: usize, colour: bool) -> usize {
    let window = rustix::termios::tcgetwinsize(io::stdout()).ok();
    let window = window.filter(|size| size.ws_col > 1 && size.ws_row > 1);
    let width = window.map_or(80, |size| usize::from(size.ws_col));
    let rows = window.map_or(24, |size| usize::from(size.ws_row));
    let mut lines = lines.to_vec();
    if lines.len() >= rows {
        // The last line sums all the nodes up, so it stays.
        lines.drain(rows - 2..lines.len() - 1);
    }
    let mut frame = if drawn == 0 { String::new() } else { format!("\x1b[{drawn}F") };
    for (style, text) in &lines {
        let style = if colour { *style } else { "" };
        frame += &format!("{style}{text:.width$}\x1b[0m\x1b[K\n");
    }
    // A closed terminal also sends the SIGHUP that stops the network.
    let _ = write!(io::stdout(), "{frame}\x1b[J").and_then(|()| io::stdout().flush());
    lines.len()
}

#[cfg(test)]
mod tests {
    use std::process::ExitStatus;

    use serde_json::json;
    use zpu_consensus::Hash;

    use super::*;

    fn answered() -> State {
        let hash = Hash([0xab; 32]);
        let status = json!({
            "version": "", "chain": "dev", "genesis_hash": hash, "pow_profile": "dev",
            "block_time_s": 1.0, "height": 1, "best_hash": hash, "state_root": hash,
            "total_work": "20", "difficulty": "10", "tip_age_s": 0.0, "sync": "synced", "peers": 1,
            "peer_id": "", "listen_addrs": [], "reachable": "unknown", "mining": false, "mempool": 0,
        });
        State::Answered(serde_json::from_str(&status.to_string()).unwrap())
    }

    #[test]
    fn a_node_that_has_ended_is_not_counted_and_a_silent_one_is() {
        let ended = State::Ended(ExitStatus::default());
        assert_eq!(
            agreement(&[answered(), answered(), ended]),
            "2 of 2 at abababab, difficulty 10"
        );
        assert_eq!(agreement(&[answered(), State::Silent]), "1 of 2 at abababab, difficulty 10");
    }
}
