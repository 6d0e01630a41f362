//! Has a worker process look for GPUs, so that no driver is loaded into the pool's own process.

use std::path::Path;

use super::{
    WorkerOptions,
    link::{Link, hung, out_of_turn},
    protocol::{Reply, Request},
};
use crate::{engine::Api, error::Result, gpu::Survey, settings::MiningSettings};

/// If one vendor's driver hangs or crashes, another worker looks through the other interfaces.
pub(crate) fn survey_in_worker(program: &Path, settings: &MiningSettings) -> Result<Survey> {
    let mut options = WorkerOptions::default();
    let mut faults = Vec::new();
    loop {
        let link = Link::to_own_worker(program, settings, &options)?;
        let mut searching = None;
        let error = match ask_for_devices(link, settings, &mut searching) {
            Ok(survey) => return Ok(survey.with_faults(faults)),
            Err(error) => error,
        };
        // Another worker can do better only if there is a new interface for it to leave out.
        let Some(api) = searching.filter(|api| !options.skip.contains(api)) else {
            return Err(error);
        };
        faults.push(format!("{}: the search for GPUs failed: {error}", api.title()));
        options.skip.push(api);
    }
}

/// Each interface gets the time that a driver has to start. `searching` is left at the last
/// interface that the worker named.
fn ask_for_devices(
    mut link: Link,
    settings: &MiningSettings,
    searching: &mut Option<Api>,
) -> Result<Survey> {
    let timeout = settings.driver_start_timeout();
    link.send(Request::Devices)?;
    loop {
        match link.receive(timeout)? {
            None => return Err(hung(timeout)),
            Some(Reply::Status(status)) => *searching = status.searching,
            Some(Reply::Devices(survey)) => return Ok(survey),
            Some(other) => return Err(out_of_turn(&other)),
        }
    }
}
