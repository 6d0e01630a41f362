//! The mining flags as version 0.1 has them.
//!
//! Programs build [`MiningArgs`] field by field and match on [`Gemm`], so neither can grow. Each
//! converts to the type that can, and does all its work through that.

use std::{fmt, path::PathBuf};

use clap::{ArgMatches, Args, Command, FromArgMatches, ValueEnum, builder::PossibleValue};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    settings::{Backend, GpuPath, MiningSettings},
    size::ByteSize,
};

/// How a GPU multiplies: every [`GpuPath`] but those that came later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gemm {
    /// See [`GpuPath::Auto`].
    Auto,
    /// See [`GpuPath::FusedInt8`].
    FusedInt8,
    /// See [`GpuPath::BlasInt8`].
    #[serde(alias = "int8")]
    BlasInt8,
    /// See [`GpuPath::LtFp8`].
    #[serde(alias = "fp8")]
    LtFp8,
    /// See [`GpuPath::Naive`].
    Naive,
    /// See [`GpuPath::Wgpu`].
    Wgpu,
}

impl From<Gemm> for GpuPath {
    fn from(gemm: Gemm) -> Self {
        match gemm {
            Gemm::Auto => Self::Auto,
            Gemm::FusedInt8 => Self::FusedInt8,
            Gemm::BlasInt8 => Self::BlasInt8,
            Gemm::LtFp8 => Self::LtFp8,
            Gemm::Naive => Self::Naive,
            Gemm::Wgpu => Self::Wgpu,
        }
    }
}

impl TryFrom<GpuPath> for Gemm {
    type Error = Error;

    fn try_from(path: GpuPath) -> Result<Self> {
        let found = Self::value_variants().iter().find(|&&gemm| GpuPath::from(gemm) == path);
        found.copied().ok_or_else(|| {
            Error::Usage(format!("this program cannot name {path}; `--gemm auto` still tries it"))
        })
    }
}

impl ValueEnum for Gemm {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Auto, Self::FusedInt8, Self::BlasInt8, Self::LtFp8, Self::Naive, Self::Wgpu]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        GpuPath::from(*self).to_possible_value()
    }
}

impl fmt::Display for Gemm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        GpuPath::from(*self).fmt(f)
    }
}

/// The flags of [`MiningSettings`], in a struct that a program can build. Each field is the one of
/// the same name there.
#[allow(missing_docs)]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct MiningArgs {
    pub backend: Option<Backend>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exec: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<usize>,
    pub threads: Option<usize>,
    pub gemm: Option<Gemm>,
    pub tile: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub avoid_gemm: Vec<Gemm>,
    pub batch: Option<usize>,
    pub job_secs: Option<f64>,
    pub spot_check: Option<usize>,
    pub worker_timeout: Option<f64>,
    pub headroom: Option<ByteSize>,
    pub gpu_sms: Option<u32>,
    pub gpu_samples: Option<PathBuf>,
    pub allow_software: bool,
}

/// Builds one of the two structs from the other, given the fields whose types differ.
macro_rules! converted {
    ($from:ident, $($field:ident),*) => {
        Self {
            backend: $from.backend,
            exec: $from.exec,
            devices: $from.devices,
            threads: $from.threads,
            tile: $from.tile,
            batch: $from.batch,
            job_secs: $from.job_secs,
            spot_check: $from.spot_check,
            worker_timeout: $from.worker_timeout,
            headroom: $from.headroom,
            gpu_sms: $from.gpu_sms,
            gpu_samples: $from.gpu_samples,
            allow_software: $from.allow_software,
            $($field),*
        }
    };
}

impl From<MiningArgs> for MiningSettings {
    fn from(args: MiningArgs) -> Self {
        let gemm = args.gemm.map(GpuPath::from);
        let avoid_gemm = args.avoid_gemm.into_iter().map(GpuPath::from).collect();
        let (temp_stop, temp_start) = (None, None);
        converted!(args, gemm, avoid_gemm, temp_stop, temp_start)
    }
}

impl TryFrom<MiningSettings> for MiningArgs {
    type Error = Error;

    fn try_from(settings: MiningSettings) -> Result<Self> {
        if settings.temp_stop.or(settings.temp_start).is_some() {
            return Err(Error::Usage("this program cannot limit temperatures".into()));
        }
        let gemm = settings.gemm.map(Gemm::try_from).transpose()?;
        let avoid_gemm = settings.avoid_gemm.into_iter().map(Gemm::try_from);
        let avoid_gemm = avoid_gemm.collect::<Result<_>>()?;
        Ok(converted!(settings, gemm, avoid_gemm))
    }
}

impl MiningArgs {
    pub(crate) fn settings(&self) -> MiningSettings {
        self.clone().into()
    }

    /// These settings, with whatever they leave unset taken from `fallback`.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        let merged = MiningSettings::from(self).or(fallback.into());
        merged.try_into().expect("merging brings in no path that neither side named")
    }

    /// The flags that give a child process these same settings.
    pub fn to_args(&self) -> Vec<String> {
        self.settings().to_args()
    }

    /// Checks ranges and combinations, without touching a device. Starting a pool does too.
    pub fn validate(&self) -> Result<()> {
        self.settings().validate()
    }
}

impl FromArgMatches for MiningArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut args = Self::default();
        args.update_from_arg_matches(matches).map(|()| args)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        let mut settings = self.settings();
        settings.update_from_arg_matches(matches)?;
        let refuse = |error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error);
        *self = settings.try_into().map_err(refuse)?;
        Ok(())
    }
}

impl Args for MiningArgs {
    fn group_id() -> Option<clap::Id> {
        MiningSettings::group_id()
    }

    fn augment_args(command: Command) -> Command {
        MiningSettings::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        MiningSettings::augment_args_for_update(command)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::settings::tests::{EVERY_FLAG, parse};

    #[derive(Parser)]
    struct Program {
        #[command(flatten)]
        mining: MiningArgs,
    }

    fn parse_released(line: &str) -> Result<MiningArgs, clap::Error> {
        let words = shlex::split(&format!("test {line}")).unwrap();
        Program::try_parse_from(words).map(|program| program.mining)
    }

    #[test]
    fn it_reads_and_writes_what_the_settings_do() {
        let (args, settings) = (parse_released(EVERY_FLAG).unwrap(), parse(EVERY_FLAG));
        assert_eq!(args.avoid_gemm, [Gemm::LtFp8, Gemm::Naive]);
        assert_eq!(args.settings(), settings);
        let json = serde_json::to_value(&settings).unwrap();
        assert_eq!(serde_json::to_value(&args).unwrap(), json);
        assert_eq!(MiningArgs::default().or(serde_json::from_value(json).unwrap()), args);
    }

    #[test]
    fn a_later_path_is_refused_by_name() {
        let refusal = parse_released("--gemm fused-fp8").unwrap_err().to_string();
        assert!(refusal.contains("cannot name fused-fp8"), "{refusal}");
    }
}
