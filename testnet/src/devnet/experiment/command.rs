//! The command's flags, its folder of results, and what it prints.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use zpu_support::output::Format;

use super::{miners, runner::Runner, set_up::STEWARD_LOG_FILE};
use crate::devnet::{
    interrupt::Interrupts,
    output::{Report, log},
    report,
    scenario::{self, Scenario},
    view::View,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The scenario, in TOML
    file: PathBuf,
    /// Where to write report.html, summary.json, blocks.csv and the nodes' logs
    #[arg(long, value_name = "DIR", required_unless_present = "check")]
    out: Option<PathBuf>,
    /// Replace the results of an earlier run in that folder
    #[arg(long)]
    force: bool,
    /// Only check the scenario, and show its nodes, links and events
    #[arg(long)]
    check: bool,
}

/// A command whose scenario and folder have passed their checks.
pub(crate) struct Prepared {
    scenario: Scenario,
    /// None if the scenario is only checked.
    out: Option<PathBuf>,
}

impl Prepared {
    /// Every error here is one of usage.
    pub(crate) fn new(args: &Args) -> Result<Self> {
        let scenario = scenario::read(&args.file)?;
        let out = args.out.clone().filter(|_| !args.check);
        if let Some(out) = &out {
            let has_results = report::FILES.iter().any(|name| out.join(name).exists());
            ensure!(
                args.force || !has_results,
                "{} holds the results of an earlier run: name another folder, or add --force",
                out.display()
            );
        }
        Ok(Self { scenario, out })
    }

    pub(crate) fn run(&self, format: Format) -> Result<Report> {
        let scenario = &self.scenario;
        let Some(out) = &self.out else { return Ok(report::outline(scenario)) };
        let interrupts = Interrupts::catch()?;
        let logs = out.join("logs");
        let cannot_write = || format!("cannot write to {}", out.display());
        // A folder that cannot be written must not show itself only after an hour's run.
        fs::create_dir_all(&logs).with_context(cannot_write)?;
        tempfile::tempfile_in(out).with_context(cannot_write)?;
        let data = TempDir::with_prefix("zpu-devnet-").context("cannot make a temporary folder")?;

        log(&format!("starting {} nodes on {} links", scenario.nodes.len(), scenario.links.len()));
        let record = Runner::new(scenario, &interrupts, View::new(format))?.run(data.path());

        let summary = report::write_files(out, scenario, &record).with_context(cannot_write)?;
        keep_logs(scenario, data.path(), &logs).with_context(cannot_write)?;
        let mut lines = summary.findings();
        lines.push(format!("The report is {}", out.join(report::PAGE).display()));
        Ok(Report {
            text: lines.join("\n"),
            json: serde_json::to_value(&summary)?,
            failure: summary.why_it_failed(),
        })
    }
}

fn keep_logs(scenario: &Scenario, data: &Path, logs: &Path) -> io::Result<()> {
    for node in &scenario.nodes {
        for file in ["node.log", miners::LOG_FILE, STEWARD_LOG_FILE] {
            let log = data.join(&node.name).join(file);
            if log.exists() {
                fs::copy(log, logs.join(format!("{}.{file}", node.name)))?;
            }
        }
    }
    Ok(())
}
