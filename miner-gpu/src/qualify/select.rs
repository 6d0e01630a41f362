//! Selects what will mine from the flags: the CPU, some GPUs, or outside workers.

use std::{cell::RefCell, path::Path};

use crate::{
    cpu::{CpuEngine, Priority},
    engine::{Engine, Progress, Status},
    error::{Error, Result},
    gpu::{Gpu, Survey},
    qualify::{
        choose::{self, Purpose},
        limiter::Limiter,
    },
    settings::{Backend, MiningSettings},
    worker::OutsideEngine,
};

/// One thing that mines: the CPU, a GPU or an outside worker.
#[derive(Debug, Clone)]
pub(crate) enum Unit {
    Cpu,
    Gpu(Box<Gpu>),
    /// An outside worker's program and arguments.
    Exec(Vec<String>),
}

/// What the flags select.
pub(crate) struct Selection {
    /// There is at least one.
    pub units: Vec<Unit>,
    /// Why each GPU that `--devices` names cannot be used, while others can.
    missing: Vec<Error>,
    /// Drivers that failed, and other cards that are left out.
    faults: Vec<String>,
    /// What `--backend auto` has chosen, for the log.
    auto_choice: Option<String>,
}

impl Selection {
    fn of(units: Vec<Unit>) -> Self {
        Self { units, missing: Vec::new(), faults: Vec::new(), auto_choice: None }
    }

    /// Every reason that a card does not mine, or not through its own driver.
    pub(crate) fn faults(&self) -> Vec<String> {
        let missing =
            self.missing.iter().map(|error| format!("mining without one of --devices: {error}"));
        self.faults.iter().cloned().chain(missing).collect()
    }

    pub(crate) fn log(&self) {
        for fault in self.faults() {
            tracing::warn!("{fault}");
        }
        if let Some(auto_choice) = &self.auto_choice {
            tracing::info!("{auto_choice}");
        }
    }
}

/// The units that the flags select, of which there is at least one. GPUs are looked for in this
/// process. A missing GPU is an error, because a check must cover every GPU that was named.
pub(crate) fn units(settings: &MiningSettings) -> Result<Vec<Unit>> {
    let selection = selection(settings, || Ok(Survey::take(settings)))?;
    if let Some(error) = selection.missing.first() {
        return Err(error.clone());
    }
    selection.log();
    Ok(selection.units)
}

/// Selects the units. `survey` finds the GPUs, and is called only if GPUs may be wanted.
pub(crate) fn selection(
    settings: &MiningSettings,
    survey: impl FnOnce() -> Result<Survey>,
) -> Result<Selection> {
    settings.validate()?;
    let backend = settings.backend();
    let survey = match backend {
        Backend::Cpu => return Ok(Selection::of(vec![Unit::Cpu])),
        Backend::Exec => {
            return Ok(Selection::of(settings.commands()?.into_iter().map(Unit::Exec).collect()));
        }
        Backend::Auto | Backend::Gpu => survey().unwrap_or_else(|error| {
            Survey::default().with_faults(vec![format!("the search for GPUs failed: {error}")])
        }),
    };
    let mut faults = survey.faults.clone();
    match survey.select(settings) {
        Ok(selected) => {
            if settings.devices.is_empty() {
                let refusals =
                    survey.devices.iter().filter_map(|gpu| gpu.candidates(settings).err());
                faults.extend(refusals.map(|error| format!("a GPU is left out: {error}")));
            }
            let titles: Vec<_> = selected.gpus.iter().map(Gpu::title).collect();
            let auto_choice = if backend == Backend::Auto {
                Some(format!("using {}", titles.join(", ")))
            } else {
                None
            };
            let units = selected.gpus.into_iter().map(|gpu| Unit::Gpu(Box::new(gpu))).collect();
            Ok(Selection { units, missing: selected.missing, faults, auto_choice })
        }
        Err(error @ Error::NoGpu(_)) if backend == Backend::Auto => {
            let auto_choice = Some(format!("using the CPU, as there is {error}"));
            Ok(Selection { faults, auto_choice, ..Selection::of(vec![Unit::Cpu]) })
        }
        Err(error) => Err(error),
    }
}

impl Unit {
    /// Gets it ready for use from this thread.
    pub(crate) fn open(
        &self,
        settings: &MiningSettings,
        purpose: Purpose,
        progress: Progress,
    ) -> Result<Box<dyn Engine>> {
        Ok(match self {
            Self::Cpu => Box::new(CpuEngine::new(settings, Priority::Normal)?),
            Self::Gpu(gpu) => Box::new(choose::open(gpu, settings, &[], purpose, progress)?),
            Self::Exec(words) => Box::new(OutsideEngine::start(words, settings.reply_timeout())?),
        })
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        match self {
            Self::Gpu(gpu) => Some(gpu),
            Self::Cpu | Self::Exec(_) => None,
        }
    }

    /// Puts its limits in force. `cards` is how many units the flags select.
    pub(crate) fn limit(&self, program: &Path, settings: &MiningSettings, cards: usize) -> Limiter {
        if let Self::Gpu(gpu) = self {
            return Limiter::start(program, settings, gpu, cards);
        }
        let refuse =
            |flag| format!("{flag} is not enforced, as it acts only on this program's GPUs");
        let mut limiter = Limiter::default();
        limiter.warnings.extend(settings.card_flags().into_iter().map(refuse));
        limiter
    }

    /// Its name in log lines.
    pub(crate) fn title(&self) -> String {
        match self {
            Self::Cpu => "CPU".into(),
            Self::Gpu(gpu) => gpu.title(),
            // Only the program: arguments may hold secrets, and the status is served over HTTP.
            Self::Exec(words) => words[0].rsplit(['/', '\\']).next().unwrap_or_default().into(),
        }
    }

    /// A [`Progress`] that logs what is new.
    pub(crate) fn logger(&self) -> impl Fn(Status) + use<> {
        let title = self.title();
        let last = RefCell::new(String::new());
        move |status| {
            if status.is_warning {
                tracing::warn!("{title}: {}", status.message);
            } else if *last.borrow() != status.message {
                tracing::info!("{title}: {}", status.message);
                *last.borrow_mut() = status.message;
            }
        }
    }
}
