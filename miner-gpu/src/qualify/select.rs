//! From flags to the things that will mine.

use crate::{
    cpu::{CpuEngine, Priority},
    engine::{Engine, Progress},
    error::{Error, Result},
    gpu::{Gpu, Survey},
    qualify::choose::{self, Purpose},
    settings::{Backend, MiningSettings},
    worker::OutsideEngine,
};

/// Something that mines.
#[derive(Debug, Clone)]
pub(crate) enum Unit {
    Cpu,
    Gpu(Gpu),
    /// An outside worker's program and arguments.
    Exec(Vec<String>),
}

/// What the flags select, with the GPUs looked for in this process: never nothing. A
/// check must cover every GPU that it was asked to.
pub(crate) fn units(args: &MiningSettings) -> Result<Vec<Unit>> {
    units_by(args, || Ok(Survey::take(args.allow_software)), Err)
}

/// What the flags select: never nothing. `survey` is called only if GPUs may be wanted.
/// `on_missing` is told of each GPU that was named and cannot be used, while others can.
pub(crate) fn units_by(
    args: &MiningSettings,
    survey: impl FnOnce() -> Result<Survey>,
    on_missing: impl Fn(Error) -> Result<()>,
) -> Result<Vec<Unit>> {
    args.validate()?;
    let backend = args.backend();
    let survey = match backend {
        Backend::Cpu => return Ok(vec![Unit::Cpu]),
        Backend::Exec => return Ok(args.commands()?.into_iter().map(Unit::Exec).collect()),
        Backend::Auto | Backend::Gpu => {
            survey().map_err(|error| Error::NoGpu(format!("the search for GPUs failed: {error}")))
        }
    };
    match survey.and_then(|survey| survey.select(args)) {
        Ok((gpus, missing)) => {
            missing.into_iter().try_for_each(on_missing)?;
            if backend == Backend::Auto {
                let titles: Vec<_> = gpus.iter().map(Gpu::title).collect();
                tracing::info!("using {}", titles.join(", "));
            }
            Ok(gpus.into_iter().map(Unit::Gpu).collect())
        }
        Err(error @ Error::NoGpu(_)) if backend == Backend::Auto => {
            tracing::info!("using the CPU, as there is {error}");
            Ok(vec![Unit::Cpu])
        }
        Err(error) => Err(error),
    }
}

impl Unit {
    /// Gets it ready for use from this thread.
    pub(crate) fn open(
        &self,
        args: &MiningSettings,
        purpose: Purpose,
        progress: Progress,
    ) -> Result<Box<dyn Engine>> {
        Ok(match self {
            Self::Cpu => Box::new(CpuEngine::new(args, Priority::Normal)?),
            Self::Gpu(gpu) => Box::new(choose::open(gpu, args, &[], purpose, progress)?),
            Self::Exec(words) => Box::new(OutsideEngine::start(words, args.patience())?),
        })
    }

    /// For log lines.
    pub(crate) fn title(&self) -> String {
        match self {
            Self::Cpu => "CPU".into(),
            Self::Gpu(gpu) => gpu.title(),
            // Only the program: arguments may hold secrets, and the status is served over HTTP.
            Self::Exec(words) => words[0].rsplit(['/', '\\']).next().unwrap_or_default().into(),
        }
    }

    /// A [`Progress`] that logs what is new.
    pub(crate) fn logger(&self) -> impl Fn(crate::engine::Status) + use<> {
        let (title, last) = (self.title(), std::cell::RefCell::new(String::new()));
        move |status| {
            if status.is_warning {
                tracing::warn!("{title}: {}", status.message);
            } else if last.replace(status.message.clone()) != status.message {
                tracing::info!("{title}: {}", status.message);
            }
        }
    }
}
