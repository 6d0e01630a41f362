//! Every benchmark of the node beside its baseline. `scripts/bench` runs it; `docs/benchmarks.md`
//! gives the methods. Arguments choose groups by name.
//!
//! The exit status is 1 if a target is missed or a group cannot run, but the rest run first.

mod api;
mod archive;
mod explorer;
mod farm;
mod filters;
mod links;
mod mining;
mod payments;
mod results;
mod state;
mod statistics;
mod support;
mod sync;
mod tip;

use anyhow::{Result, ensure};

type Group = (&'static str, fn() -> Result<()>);

const GROUPS: &[Group] = &[
    ("attempts", mining::attempts),
    ("resync", sync::resync),
    ("minimum-work", sync::minimum_work),
    ("import", sync::import),
    ("relay", tip::relay),
    ("work", tip::new_work),
    ("pool", mining::pool),
    ("payments", api::payments),
    ("farm", farm::thousand_rigs),
    ("explorer", explorer::open_pages),
    ("devnet-links", links::links),
    ("start-up", sync::start_up),
    ("long-resync", sync::long_resync),
    ("large-state", state::large_state),
    ("filters", filters::outgrown_cache),
    ("statistics", statistics::replies),
    ("statistics-import", statistics::import_cost),
    ("pruned-disk", archive::pruned_disk),
    ("snapshot", archive::join_a_month),
    ("snapshot-year", archive::join_a_year),
];

fn main() -> Result<()> {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names = GROUPS.iter().map(|(name, _)| *name).collect::<Vec<_>>();
    ensure!(chosen.iter().all(|it| names.contains(&it.as_str())), "the groups are {names:?}");
    let wanted = |name: &str| chosen.is_empty() || chosen.iter().any(|it| it == name);
    let file = results::open_file()?;
    let mut failed = Vec::new();
    for &(name, run) in GROUPS {
        if !wanted(name) {
            continue;
        }
        let ran = run();
        if let Err(error) = &ran {
            println!("{name}: FAILED: {error:#}");
        }
        let figures = results::finish_group(name, file.as_ref())?;
        if ran.is_err() || figures.iter().any(|figure| !figure.met) {
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "these missed a target or could not run: {}", failed.join(", "));
    Ok(())
}
