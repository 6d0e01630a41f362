//! Picks, from the GPUs that a survey found, those that the flags ask for.

use super::Survey;
use crate::{
    error::{Error, Result},
    gpu::Gpu,
    settings::MiningSettings,
};

#[derive(Debug)]
pub(crate) struct SelectedGpus {
    /// There is at least one, and each has a path that the flags allow.
    pub gpus: Vec<Gpu>,
    /// Why each of the others that `--devices` names cannot be used.
    pub missing: Vec<Error>,
}

impl Survey {
    /// Fails if no GPU that the flags ask for can be used.
    pub(crate) fn select(&self, settings: &MiningSettings) -> Result<SelectedGpus> {
        if self.devices.is_empty() {
            return Err(Error::NoGpu(self.notes.join("; ")));
        }
        let all: Vec<usize> = self.devices.iter().map(|gpu| gpu.index).collect();
        let wanted = if settings.devices.is_empty() { &all } else { &settings.devices };
        let mut gpus = Vec::new();
        let mut missing = Vec::new();
        for &index in wanted {
            match self.usable_gpu(index, settings) {
                Ok(gpu) => gpus.push(gpu.clone()),
                Err(error) => missing.push(error),
            }
        }
        if gpus.is_empty() {
            return Err(missing.swap_remove(0));
        }
        // A GPU that lacks the path that was asked for is missing only if it was named too.
        if settings.devices.is_empty() {
            missing.clear();
        }
        Ok(SelectedGpus { gpus, missing })
    }

    /// The GPU of this number, if there is one and it has a path that the flags allow.
    fn usable_gpu(&self, index: usize, settings: &MiningSettings) -> Result<&Gpu> {
        let Some(gpu) = self.devices.iter().find(|gpu| gpu.index == index) else {
            let numbers: Vec<_> = self.devices.iter().map(|gpu| gpu.index.to_string()).collect();
            return Err(Error::NoGpu(format!(
                "there is no GPU {index}; `zpu-miner devices` lists {}",
                numbers.join(", ")
            )));
        };
        gpu.candidates(settings)?;
        Ok(gpu)
    }
}
