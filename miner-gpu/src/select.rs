//! From flags to the things that will mine.

use crate::{
    args::{Backend, MiningArgs},
    cpu::{CpuEngine, Priority},
    engine::Engine,
    error::{Error, Result},
    worker::OutsideEngine,
};

/// Something that mines.
#[derive(Debug, Clone)]
pub(crate) enum Unit {
    Cpu,
    /// An outside worker's program and arguments.
    Exec(Vec<String>),
}

/// What the flags select: never nothing.
pub(crate) fn units(args: &MiningArgs) -> Result<Vec<Unit>> {
    args.validate()?;
    match args.backend() {
        Backend::Cpu | Backend::Auto => Ok(vec![Unit::Cpu]),
        Backend::Exec => Ok(args.commands()?.into_iter().map(Unit::Exec).collect()),
        Backend::Gpu => Err(Error::NoGpu("this build has no GPU paths".into())),
    }
}

impl Unit {
    /// Gets it ready to mine from this thread.
    pub(crate) fn open(&self, args: &MiningArgs) -> Result<Box<dyn Engine>> {
        Ok(match self {
            Self::Cpu => Box::new(CpuEngine::new(args, Priority::Normal)?),
            Self::Exec(words) => Box::new(OutsideEngine::start(words, args.patience())?),
        })
    }
}
