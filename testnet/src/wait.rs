//! Waiting for a condition.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long to wait for what takes seconds on an idle machine.
pub const PATIENCE: Duration = Duration::from_secs(180);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Calls `probe` until it gives a value or an error. `what` ends the sentence "waited for …".
pub fn wait_for<T>(
    what: &str,
    limit: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        let last_try = start.elapsed() >= limit;
        match probe()? {
            Some(value) => return Ok(value),
            None if last_try => bail!("waited {} s for {what}", limit.as_secs()),
            None => std::thread::sleep(pause),
        }
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}

/// Like [`wait_for`], for a condition that gives no value.
pub fn wait_for_condition(
    what: &str,
    limit: Duration,
    mut holds: impl FnMut() -> Result<bool>,
) -> Result<()> {
    wait_for(what, limit, || Ok(if holds()? { Some(()) } else { None }))
}

/// Waits, for [`PATIENCE`] at most, until `holds` does.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) -> Result<()> {
    wait_for_condition(what, PATIENCE, || Ok(holds()))
}
