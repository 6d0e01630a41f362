//! Keeps `--power-limit` and `--core-clock` in force on one card, from a process of its own.
//!
//! That process sets the limits, waits until its stdin closes, and puts them back. So they go back
//! however the program ends, by a kill too, and no worker's crash disturbs them.

use std::{io, path::Path, sync::mpsc, time::Duration};

use crate::{
    error::{Error, Result, spawn},
    gpu::{Gpu, sensors::limits::Limits},
    line,
    settings::MiningSettings,
    worker::{
        WorkerOptions,
        link::{Link, out_of_turn},
        protocol::{Reply, Request},
    },
};

/// How long the program's exit waits for the limits to be put back.
const RESTORE_TIME: Duration = Duration::from_secs(10);

/// The limits go back when this is dropped.
#[derive(Default)]
pub(crate) struct Limiter {
    link: Option<Link>,
    /// A sentence about the card for each limit that is not as it was asked for.
    pub warnings: Vec<String>,
}

impl Limiter {
    /// `cards` is how many the flags select. `program` answers `worker`.
    pub(crate) fn start(
        program: &Path,
        settings: &MiningSettings,
        gpu: &Gpu,
        cards: usize,
    ) -> Self {
        let mut limiter = Self::default();
        let mut pick = |flag: &str, values: &[u32]| {
            if let Some(value) = value_for(values, gpu.index, &settings.devices, cards) {
                return Some(value);
            }
            // A card may have gone and moved the numbers. The lowest is safe for any of them.
            let lowest = values.iter().copied().min()?;
            limiter.warnings.push(format!(
                "--{flag} has {} values for {cards} cards, so each gets the lowest, {lowest}",
                values.len()
            ));
            Some(lowest)
        };
        let limits = Limits {
            power_w: pick("power-limit", &settings.power_limit),
            core_mhz: pick("core-clock", &settings.core_clock),
        };
        if limits != Limits::default() {
            let refusals = limiter.impose(program, settings, gpu, limits);
            let failed = |error: Error| limits.refused(&error.to_string());
            limiter.warnings.extend(refusals.unwrap_or_else(failed));
        }
        limiter
    }

    fn impose(
        &mut self,
        program: &Path,
        settings: &MiningSettings,
        gpu: &Gpu,
        limits: Limits,
    ) -> Result<Vec<String>> {
        let options = WorkerOptions {
            gpu: Some(gpu.clone()),
            limits: Some(limits),
            ..WorkerOptions::default()
        };
        let link = self.link.insert(Link::own(program, settings, &options)?);
        match link.reply(settings.driver_start_timeout())? {
            Reply::Limited { refusals } => Ok(refusals),
            other => Err(out_of_turn(&other)),
        }
    }
}

impl Drop for Limiter {
    fn drop(&mut self) {
        let Some(link) = &mut self.link else { return };
        if link.send(Request::Quit).is_ok() {
            // It answers by ending, and only one that has not by then is killed.
            let _ = link.reply(RESTORE_TIME);
        }
    }
}

/// The value of a flag that has one for all cards, or one for each in the order of `--devices` or
/// else of their numbers. `None` if it has no value, or a wrong count of them.
fn value_for(values: &[u32], index: usize, devices: &[usize], cards: usize) -> Option<u32> {
    let place = match values {
        [only] => return Some(*only),
        _ if !devices.is_empty() => devices.iter().position(|&device| device == index)?,
        _ if values.len() == cards => index,
        _ => return None,
    };
    values.get(place).copied()
}

/// The process that a [`Limiter`] starts.
pub(crate) fn hold(gpu: &Gpu, limits: Limits) -> Result<()> {
    let (stop, stopped) = mpsc::channel();
    let on_signal = stop.clone();
    zpu_support::signals::on_stop(move |_| _ = on_signal.send(()))
        .map_err(Error::system("catch signals"))?;
    spawn("requests", move || {
        // The only request is to quit, and the end of the input means the same.
        let _ = line::read::<Request>(&mut io::stdin().lock());
        let _ = stop.send(());
    })?;

    let (applied, refusals) = limits.apply(gpu);
    // If the parent has stopped reading, stdin is about to close.
    let _ = line::write(&mut io::stdout().lock(), &Reply::Limited { refusals });
    let _ = stopped.recv();
    drop(applied);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_follows_the_order_of_devices_and_must_cover_every_card() {
        assert_eq!(value_for(&[250], 3, &[], 4), Some(250));
        assert_eq!(value_for(&[250, 300], 1, &[], 2), Some(300));
        assert_eq!(value_for(&[250, 300], 1, &[4, 1], 1), Some(300));
        assert_eq!(value_for(&[250, 300], 4, &[4, 1], 2), Some(250));
        assert_eq!(value_for(&[250, 300, 350], 1, &[], 2), None);
        assert_eq!(value_for(&[], 0, &[0], 1), None);
    }
}
