//! Runs the programs that are measured, and generates chains for them.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use zpu_consensus::Params;
use zpu_testnet::{Launch, command};

pub(crate) struct Run {
    pub(crate) json: Value,
    /// From start to exit.
    pub(crate) seconds: f64,
    pub(crate) peak_mb: f64,
}

impl Run {
    pub(crate) fn number(&self, field: &str) -> Result<f64> {
        self.json[field].as_f64().with_context(|| format!("no {field} in {}", self.json))
    }
}

/// Runs a command that prints one line of JSON.
pub(crate) fn run(command: &mut Command) -> Result<Run> {
    let log = tempfile::NamedTempFile::new()?;
    let began = Instant::now();
    let mut child = command.stdout(Stdio::piped()).stderr(log.reopen()?).spawn()?;
    let mut peak_kb = 0.0;
    while child.try_wait()?.is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        peak_kb = peak.and_then(|it| it.parse().ok()).unwrap_or(peak_kb);
        std::thread::sleep(Duration::from_millis(10));
    }
    let seconds = began.elapsed().as_secs_f64();
    let output = child.wait_with_output()?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        std::fs::read_to_string(log.path())?
    );
    Ok(Run { json: serde_json::from_slice(&output.stdout)?, seconds, peak_mb: peak_kb * 1.024e-3 })
}

/// A chain from `zpu-devnet generate`.
pub(crate) struct Generated {
    pub(crate) params: Params,
    folder: TempDir,
}

impl Generated {
    pub(crate) fn new(profile: &str, blocks: u64, transactions: usize) -> Result<Self> {
        let folder = TempDir::with_prefix("zpu-bench-")?;
        let blocks = blocks.to_string();
        let transactions = transactions.to_string();
        let flags = [
            "generate",
            "--json",
            "--profile",
            profile,
            "--blocks",
            &blocks,
            "--transactions",
            &transactions,
        ];
        run(command("zpu-devnet").args(flags).arg("--out").arg(folder.path()))?;
        let params = zpu_genesis::from_toml(&std::fs::read(folder.path().join("spec.toml"))?)?;
        Ok(Self { params, folder })
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.folder.path().join("chain.bin")
    }

    /// A new node's folder with the chain imported.
    pub(crate) fn import(&self) -> Result<(Launch, Run)> {
        let launch = Launch::new(&self.params)?;
        let run = run(launch.command().args(["--json", "import"]).arg(self.file()))?;
        Ok((launch, run))
    }
}

pub(crate) fn bytes_in(folder: &Path) -> Result<u64> {
    std::fs::read_dir(folder)?.map(|file| Ok(file?.metadata()?.len())).sum()
}
