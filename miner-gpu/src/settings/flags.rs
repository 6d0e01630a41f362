//! Declares the mining flags, layers them over a configuration, and passes them to a child process.

use std::{fmt, path::PathBuf};

use clap::Args;
use serde::{Deserialize, Serialize};

use super::choices::{Backend, GpuPath};
use crate::size::ByteSize;

// A field is unset unless the user gave it, so that flags can be layered over a configuration.
// The doc comment is a plain `allow` because clap would print one as the command's description.
#[allow(missing_docs)]
#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct MiningSettings {
    /// What mines [default: exec when --exec is given, else auto]
    #[arg(long, env = "ZPU_BACKEND", help_heading = HEADING)]
    pub backend: Option<Backend>,
    /// An outside worker that speaks the line protocol; repeat for several
    #[arg(long, env = "ZPU_EXEC", value_name = "COMMAND", help_heading = HEADING)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exec: Vec<String>,
    /// GPUs to use, numbered as `zpu-miner devices` lists them [default: all]
    #[arg(long, env = "ZPU_DEVICES", help_heading = HEADING)]
    #[arg(value_name = "N,…", value_delimiter = ',', value_parser = device_number)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<usize>,
    /// Threads of the CPU back end [default: one a core]
    #[arg(long, env = "ZPU_THREADS", value_name = "N", help_heading = HEADING)]
    pub threads: Option<usize>,
    /// How GPUs multiply [default: auto]
    #[arg(long, env = "ZPU_GEMM", value_name = "PATH", help_heading = HEADING)]
    pub gemm: Option<GpuPath>,
    /// Tile shape of a fused path, as `zpu-miner devices` lists them [default: calibrated]
    #[arg(long, env = "ZPU_TILE", value_name = "SHAPE", help_heading = HEADING)]
    pub tile: Option<String>,
    /// Paths that `--gemm auto` takes only if no other works
    #[arg(long, env = "ZPU_AVOID_GEMM", help_heading = HEADING)]
    #[arg(value_name = "PATH,…", value_delimiter = ',', hide_possible_values = true)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub avoid_gemm: Vec<GpuPath>,
    /// Attempts multiplied together [default: chosen for the device]
    #[arg(long, env = "ZPU_BATCH", value_name = "N", help_heading = HEADING)]
    pub batch: Option<usize>,
    /// How long a worker's job should last [default: 0.5]
    #[arg(long, env = "ZPU_JOB_SECS", value_name = "SECONDS", help_heading = HEADING)]
    pub job_secs: Option<f64>,
    /// Random nonces of each job to recompute on the CPU [default: 2]
    #[arg(long, env = "ZPU_SPOT_CHECK", value_name = "N", help_heading = HEADING)]
    pub spot_check: Option<usize>,
    /// How long a worker may be overdue before it is restarted [default: 20]
    #[arg(long, env = "ZPU_WORKER_TIMEOUT", value_name = "SECONDS", help_heading = HEADING)]
    pub worker_timeout: Option<f64>,
    /// GPU memory to leave free for other programs [default: 2GiB]
    #[arg(long, env = "ZPU_HEADROOM", value_name = "SIZE", help_heading = HEADING)]
    pub headroom: Option<ByteSize>,
    /// Mine on only this many multiprocessors of each NVIDIA GPU
    #[arg(long, env = "ZPU_GPU_SMS", value_name = "N", help_heading = HEADING)]
    pub gpu_sms: Option<u32>,
    /// Append a JSON line of sensor readings a second for each GPU
    #[arg(long, env = "ZPU_GPU_SAMPLES", value_name = "FILE", help_heading = HEADING)]
    pub gpu_samples: Option<PathBuf>,
    /// Pause a card that reaches this temperature, in °C
    #[arg(long, env = "ZPU_TEMP_STOP", value_name = "C", help_heading = HEADING)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temp_stop: Option<f64>,
    /// Resume it once it has cooled to this [default: 10 below --temp-stop]
    #[arg(long, env = "ZPU_TEMP_START", value_name = "C", help_heading = HEADING)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temp_start: Option<f64>,
    /// The most attempts a second, for all workers together
    #[arg(long, env = "ZPU_MAX_RATE", value_name = "N", help_heading = HEADING)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rate: Option<f64>,
    /// Pause an NVIDIA card while another program computes on it
    #[arg(long, env = "ZPU_PAUSE_WHEN_BUSY", value_name = "BOOL", help_heading = HEADING)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_when_busy: Option<bool>,
    /// Limit NVIDIA cards' power while this runs: one value, or one for each card
    #[arg(long, env = "ZPU_POWER_LIMIT", help_heading = HEADING)]
    #[arg(value_name = "W,…", value_delimiter = ',', value_parser = limit_value)]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub power_limit: Vec<u32>,
    /// Lock NVIDIA cards' core clock while this runs: one value, or one for each card
    #[arg(long, env = "ZPU_CORE_CLOCK", help_heading = HEADING)]
    #[arg(value_name = "MHZ,…", value_delimiter = ',', value_parser = limit_value)]
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub core_clock: Vec<u32>,
    /// Count a software Vulkan adapter as a GPU
    #[arg(long, env = "ZPU_ALLOW_SOFTWARE", help_heading = HEADING)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_software: bool,
}

const HEADING: &str = "Mining";

fn device_number(text: &str) -> Result<usize, String> {
    text.trim().parse().map_err(|_| "expected numbers such as 0,1".into())
}

fn limit_value(text: &str) -> Result<u32, String> {
    text.trim().parse().map_err(|_| "expected whole numbers with no unit, such as 250,300".into())
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<u32>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a whole number such as 250, or a list such as [250, 300]"
    )]
    enum Values {
        One(u32),
        Many(Vec<u32>),
    }
    Ok(match Values::deserialize(deserializer)? {
        Values::One(value) => vec![value],
        Values::Many(values) => values,
    })
}

impl MiningSettings {
    /// These settings, with whatever they leave unset taken from `fallback`.
    #[must_use]
    pub fn or(mut self, fallback: Self) -> Self {
        let keeps_exec = matches!(self.backend, None | Some(Backend::Exec));
        // Layering takes only Unicode text, which a path need not be, so this one is set apart.
        let gpu_samples = self.gpu_samples.take().or(fallback.gpu_samples);
        let fallback = Self {
            // `--exec` chooses a back end too, and so beats one that the fallback names.
            backend: if self.exec.is_empty() { fallback.backend } else { None },
            exec: if keeps_exec { fallback.exec } else { Vec::new() },
            gpu_samples: None,
            ..fallback
        };
        let is_given = |name: &str| name != "allow-software" || self.allow_software;
        let layered = zpu_support::flags::layer(&self, &fallback, is_given);
        Self { gpu_samples, ..layered.expect("every other field reads back as it is written") }
    }

    /// The flags that give a child process these same settings.
    pub fn to_args(&self) -> Vec<String> {
        fn flag<T: fmt::Display>(name: &str, values: impl IntoIterator<Item = T>) -> Vec<String> {
            values.into_iter().map(|value| format!("--{name}={value}")).collect()
        }
        let mut words = [
            flag("backend", self.backend),
            flag("exec", &self.exec),
            flag("devices", &self.devices),
            flag("threads", self.threads),
            flag("gemm", self.gemm),
            flag("tile", &self.tile),
            flag("avoid-gemm", &self.avoid_gemm),
            flag("batch", self.batch),
            flag("job-secs", self.job_secs),
            flag("spot-check", self.spot_check),
            flag("worker-timeout", self.worker_timeout),
            flag("headroom", self.headroom),
            flag("gpu-sms", self.gpu_sms),
            flag("gpu-samples", self.gpu_samples.as_ref().map(|path| path.display())),
            flag("temp-stop", self.temp_stop),
            flag("temp-start", self.temp_start),
            flag("max-rate", self.max_rate),
            flag("pause-when-busy", self.pause_when_busy),
            flag("power-limit", &self.power_limit),
            flag("core-clock", &self.core_clock),
        ]
        .concat();
        if self.allow_software {
            words.push("--allow-software".into());
        }
        words
    }
}
