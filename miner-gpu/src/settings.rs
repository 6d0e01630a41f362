//! The mining flags that every program shares, and their defaults.

use std::{fmt, ops::RangeInclusive, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    size::ByteSize,
};

/// What does the mining.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// The GPUs if there are any, else the CPU
    Auto,
    /// The CPU
    Cpu,
    /// The GPUs; having none is an error
    Gpu,
    /// The outside workers named by --exec
    Exec,
}

/// How a GPU multiplies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GpuPath {
    /// The fastest path that is exact on the device
    Auto,
    /// Tensor-core kernel with requantization fused in; needs only the driver
    FusedInt8,
    /// The same on FP8 tensor cores, for cards whose int8 is cut down
    FusedFp8,
    /// cuBLAS or hipBLAS, int8
    #[value(alias = "int8")]
    #[serde(alias = "int8")]
    BlasInt8,
    /// cuBLASLt or hipBLASLt, FP8
    #[value(alias = "fp8")]
    #[serde(alias = "fp8")]
    LtFp8,
    /// Cooperative matrices on Vulkan, with requantization fused in
    VulkanInt8,
    /// Plain integer kernel; needs only the driver
    Naive,
    /// Compute shaders on Metal, Vulkan or DX12
    Wgpu,
}

impl GpuPath {
    /// Whether it is one of our tensor-core kernels, which come in several shapes.
    pub(crate) fn is_fused(self) -> bool {
        matches!(self, Self::FusedInt8 | Self::FusedFp8 | Self::VulkanInt8)
    }
}

fn write_value(value: &impl ValueEnum, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    value.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_value(self, f)
    }
}

impl fmt::Display for GpuPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_value(self, f)
    }
}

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

const WORKER_TIMEOUT: f64 = 20.0;

/// A driver or a library gets this many timeouts to start, which is 120 s by default. Without
/// persistence mode, NVIDIA's driver starts every card of the machine for each new process.
const TIMEOUTS_TO_START: u32 = 6;

/// The largest batch: its widest buffer, of 4096 sums an attempt, has under 2^31 bytes.
pub(crate) const MAX_BATCH: usize = 130_816;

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

fn within<T: PartialOrd + fmt::Display>(
    flag: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<()> {
    match value {
        Some(value) if !range.contains(&value) => Err(Error::Usage(format!(
            "--{flag} is {value}, and must be from {} to {}",
            range.start(),
            range.end()
        ))),
        _ => Ok(()),
    }
}

impl MiningSettings {
    /// These settings, with whatever they leave unset taken from `fallback`.
    #[must_use]
    pub fn or(mut self, fallback: Self) -> Self {
        let keeps_exec = matches!(self.backend, None | Some(Backend::Exec));
        // A path need not be Unicode, as what is layered must be.
        let gpu_samples = self.gpu_samples.take().or(fallback.gpu_samples);
        let fallback = Self {
            // `--exec` chooses a back end too, and so beats one that the fallback names.
            backend: fallback.backend.filter(|_| self.exec.is_empty()),
            exec: if keeps_exec { fallback.exec } else { Vec::new() },
            gpu_samples: None,
            ..fallback
        };
        let is_given = |name: &str| name != "allow-software" || self.allow_software;
        let layered = zpu_plumbing::flags::layer(&self, &fallback, is_given);
        Self { gpu_samples, ..layered.expect("every other field reads back as it is written") }
    }

    /// The flags that give a child process these same settings.
    pub fn to_args(&self) -> Vec<String> {
        fn flag<T: fmt::Display>(name: &str, values: impl IntoIterator<Item = T>) -> Vec<String> {
            values.into_iter().map(|value| format!("--{name}={value}")).collect()
        }
        [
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
            self.allow_software.then(|| "--allow-software".to_owned()).into_iter().collect(),
        ]
        .concat()
    }

    /// Checks ranges and combinations, without touching a device. Starting a pool does too.
    pub fn validate(&self) -> Result<()> {
        within("threads", self.threads, 1..=4096)?;
        within("batch", self.batch, 1..=MAX_BATCH)?;
        within("job-secs", self.job_secs, 0.01..=60.0)?;
        within("spot-check", self.spot_check, 0..=256)?;
        within("worker-timeout", self.worker_timeout, 0.1..=3600.0)?;
        within("gpu-sms", self.gpu_sms, 1..=4096)?;
        within("temp-stop", self.temp_stop, 30.0..=120.0)?;
        within("temp-start", self.temp_start, 20.0..=120.0)?;
        within("max-rate", self.max_rate, 0.1..=1e12)?;
        let usage = |message: String| Err(Error::Usage(message));
        for (flag, values, range) in [
            ("power-limit", &self.power_limit, 10..=5000),
            ("core-clock", &self.core_clock, 100..=10_000),
        ] {
            values.iter().try_for_each(|&value| within(flag, Some(value), range.clone()))?;
            let cards = self.devices.len();
            if values.len() > 1 && cards > 0 && values.len() != cards {
                let count = values.len();
                return usage(format!("--{flag} has {count} values, and --devices names {cards}"));
            }
        }
        if self.temp_start.is_some() && self.temp_start >= self.temp_stop {
            return usage("--temp-start needs a higher --temp-stop".into());
        }
        if let Some(device) =
            self.devices.iter().find(|&d| self.devices.iter().filter(|&e| e == d).count() > 1)
        {
            return usage(format!("--devices names GPU {device} twice"));
        }
        if self.tile.is_some() && !self.gemm().is_fused() {
            return usage("--tile needs --gemm fused-int8, fused-fp8 or vulkan-int8".into());
        }
        match (self.backend(), self.commands()?.is_empty()) {
            (Backend::Exec, true) => usage("--backend exec needs --exec \"COMMAND\"".into()),
            (Backend::Exec, false) | (_, true) => Ok(()),
            (other, false) => usage(format!("--exec cannot be used with --backend {other}")),
        }
    }

    /// The back end. Naming workers, GPUs or a GPU path settles what `auto` means.
    pub(crate) fn backend(&self) -> Backend {
        match self.backend.unwrap_or(Backend::Auto) {
            Backend::Auto if !self.exec.is_empty() => Backend::Exec,
            Backend::Auto if !self.devices.is_empty() || self.gemm() != GpuPath::Auto => {
                Backend::Gpu
            }
            backend => backend,
        }
    }

    /// Each `--exec`, split into words.
    pub(crate) fn commands(&self) -> Result<Vec<Vec<String>>> {
        // On Windows a backslash is part of a path, and escapes nothing.
        let backslash = if cfg!(windows) { "/" } else { "\\" };
        let split = |command: &String| match shlex::split(&command.replace('\\', backslash)) {
            None => Err(Error::Usage(format!("--exec `{command}` has an unclosed quote"))),
            Some(words) if words.is_empty() => Err(Error::Usage("--exec is empty".into())),
            Some(mut words) => {
                let program = zpu_plumbing::file::expand_home(words[0].clone().into());
                words[0] = program.to_string_lossy().into();
                Ok(words)
            }
        };
        self.exec.iter().map(split).collect()
    }

    /// The settings of the worker for the GPU with this number.
    pub(crate) fn for_gpu(&self, index: usize, is_software: bool) -> Self {
        // A software adapter is a thousand times slower than a card, and shares the CPU.
        let slow_timeout = is_software.then_some(10.0 * WORKER_TIMEOUT);
        Self {
            backend: Some(Backend::Gpu),
            devices: vec![index],
            worker_timeout: self.worker_timeout.or(slow_timeout),
            // Another process keeps these in force.
            power_limit: Vec::new(),
            core_clock: Vec::new(),
            ..self.clone()
        }
    }

    /// Those of the flags that act only on a card that have been given.
    pub(crate) fn card_flags(&self) -> Vec<&'static str> {
        let flags = [
            ("--pause-when-busy", self.pauses_when_busy()),
            ("--power-limit", !self.power_limit.is_empty()),
            ("--core-clock", !self.core_clock.is_empty()),
        ];
        flags.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag).collect()
    }

    pub(crate) fn pauses_when_busy(&self) -> bool {
        self.pause_when_busy == Some(true)
    }

    pub(crate) fn headroom(&self) -> ByteSize {
        self.headroom.unwrap_or(ByteSize(2 << 30))
    }

    pub(crate) fn gemm(&self) -> GpuPath {
        self.gemm.unwrap_or(GpuPath::Auto)
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub(crate) fn job_time(&self) -> Duration {
        Duration::from_secs_f64(self.job_secs.unwrap_or(0.5))
    }

    pub(crate) fn spot_check(&self) -> usize {
        self.spot_check.unwrap_or(2)
    }

    /// How long a reply may take when jobs last as long as was asked for.
    pub(crate) fn patience(&self) -> Duration {
        self.patience_for(self.job_time())
    }

    /// How long a reply may take: the timeout, after a job four times as slow as planned.
    pub(crate) fn patience_for(&self, job_time: Duration) -> Duration {
        self.worker_timeout() + 4 * job_time
    }

    /// How long a worker may be silent in a step that starts a driver or a library, or in another.
    pub(crate) fn patience_in_step(&self, is_starting: bool) -> Duration {
        if is_starting {
            self.patience().max(TIMEOUTS_TO_START * self.worker_timeout())
        } else {
            self.patience()
        }
    }

    fn worker_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.worker_timeout.unwrap_or(WORKER_TIMEOUT))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        mining: MiningSettings,
    }

    pub(crate) fn parse(line: &str) -> MiningSettings {
        Command::parse_from(shlex::split(&format!("test {line}")).unwrap()).mining
    }

    const EVERY_FLAG: &str = "--backend exec --exec 'a \"b c\"' --exec d --devices '1, 3' \
        --threads 3 --gemm int8 --tile 1x2 --avoid-gemm fp8,naive --batch 7 --job-secs 0.25 \
        --spot-check 0 --worker-timeout 5 --headroom 1.5GiB --gpu-sms 8 --gpu-samples 'a b' \
        --allow-software --temp-stop 85 --temp-start 70 --max-rate 1e6 --pause-when-busy \
        --power-limit '250, 300' --core-clock 1500";

    #[test]
    fn every_flag_survives_a_child_a_config_and_layering() {
        let args = parse(EVERY_FLAG);
        let json = serde_json::to_value(&args).unwrap();
        let set = json.as_object().unwrap().values().filter(|value| !value.is_null()).count();
        let command = MiningSettings::augment_args(clap::Command::new("mining"));
        let variables = command.get_arguments().filter(|flag| flag.get_env().is_some()).count();
        assert_eq!(set, variables, "a flag lacks a variable or a test");

        let child = Command::parse_from(["test".to_owned()].into_iter().chain(args.to_args()));
        assert_eq!(child.mining, args);
        assert_eq!(serde_json::from_value::<MiningSettings>(json).unwrap(), args);
        assert_eq!(MiningSettings::default().or(args.clone()), args);
        assert_eq!(args.clone().or(parse("--threads 9 --exec z")), args);
    }

    #[test]
    fn a_config_gives_a_limit_as_one_number_or_as_a_list() {
        let read = |text| serde_json::from_str::<MiningSettings>(text);
        let settings = read(r#"{"power-limit": 250, "core-clock": [1500, 1600]}"#).unwrap();
        assert_eq!(settings, parse("--power-limit 250 --core-clock 1500,1600"));
        let refusal = read(r#"{"power-limit": "250W"}"#).unwrap_err().to_string();
        assert!(refusal.contains("a whole number such as 250"), "{refusal}");
    }

    #[test]
    fn a_back_end_chosen_by_flags_beats_the_config() {
        let cpu = parse("--backend cpu").or(parse("--backend exec --exec a"));
        assert_eq!((cpu.validate(), cpu.backend()), (Ok(()), Backend::Cpu));
        let exec = parse("--exec a").or(parse("--backend gpu"));
        assert_eq!((exec.validate(), exec.backend()), (Ok(()), Backend::Exec));
    }

    #[test]
    fn a_no_beats_the_yes_of_a_config() {
        assert!(!parse("--pause-when-busy=no").or(parse("--pause-when-busy")).pauses_when_busy());
    }

    #[test]
    fn nonsense_is_refused_by_name() {
        for (line, cause) in [
            ("--threads 0", "--threads is 0"),
            ("--batch 999999999", "--batch is 999999999"),
            ("--job-secs NaN", "--job-secs is NaN"),
            ("--worker-timeout=-1", "--worker-timeout is -1"),
            ("--max-rate 0", "--max-rate is 0"),
            ("--power-limit 250000", "--power-limit is 250000"),
            ("--core-clock 1500,1600 --devices 0,1,2", "has 2 values, and --devices names 3"),
            ("--devices 0,1,0", "GPU 0 twice"),
            ("--tile 128x256x128", "--gemm fused-int8"),
            ("--temp-stop 185", "--temp-stop is 185"),
            ("--temp-start 60", "higher --temp-stop"),
            ("--temp-start 80 --temp-stop 80", "higher --temp-stop"),
            ("--backend exec", "needs --exec"),
            ("--backend cpu --exec a", "--backend cpu"),
            ("--exec ' '", "is empty"),
            ("--exec 'a \"b'", "unclosed quote"),
        ] {
            let error = parse(line).validate().unwrap_err();
            assert!(
                matches!(&error, Error::Usage(text) if text.contains(cause)),
                "{line}: {error}"
            );
        }
        let misspelt = serde_json::from_str::<MiningSettings>(r#"{"job_secs": 1}"#).unwrap_err();
        assert!(misspelt.to_string().contains("job-secs"));
    }
}
