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
    /// Puts the limits in force on `gpu`. `cards` is how many cards the flags select, and `program`
    /// is what runs the process that holds the limits.
    pub(crate) fn start(
        program: &Path,
        settings: &MiningSettings,
        gpu: &Gpu,
        cards: usize,
    ) -> Self {
        let mut limiter = Self::default();
        let card = Card { index: gpu.index, devices: &settings.devices, selected: cards };
        let limits = Limits {
            power_w: limiter.value_or_lowest("power-limit", &settings.power_limit, card),
            core_mhz: limiter.value_or_lowest("core-clock", &settings.core_clock, card),
        };
        if limits != Limits::default() {
            let refusals = match limiter.impose(program, settings, gpu, limits) {
                Ok(refusals) => refusals,
                Err(error) => limits.refused(&error.to_string()),
            };
            limiter.warnings.extend(refusals);
        }
        limiter
    }

    /// A flag's value for a card. `None` if the flag was not given.
    fn value_or_lowest(&mut self, flag: &str, values: &[u32], card: Card) -> Option<u32> {
        if let Some(value) = card.value_among(values) {
            return Some(value);
        }
        // A card may have gone and moved the numbers. The lowest is safe for any of them.
        let lowest = values.iter().copied().min()?;
        self.warnings.push(format!(
            "--{flag} has {} values for {} cards, so each gets the lowest, {lowest}",
            values.len(),
            card.selected
        ));
        Some(lowest)
    }

    /// Starts the process, and returns a warning for each limit that it could not set.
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
        let link = self.link.insert(Link::to_own_worker(program, settings, &options)?);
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

/// A card's place among those that the flags select.
#[derive(Clone, Copy)]
struct Card<'a> {
    /// Its own number.
    index: usize,
    /// The numbers that `--devices` lists, if it was given.
    devices: &'a [usize],
    /// How many cards are selected.
    selected: usize,
}

impl Card<'_> {
    /// Its value of a flag. A flag has one value for all cards, or one for each card, in the order
    /// of `--devices` or else of their numbers. `None` if it has no value, or a wrong count of
    /// them.
    fn value_among(self, values: &[u32]) -> Option<u32> {
        if let [only] = values {
            return Some(*only);
        }
        if !self.devices.is_empty() {
            let place = self.devices.iter().position(|&device| device == self.index)?;
            return values.get(place).copied();
        }
        if values.len() != self.selected {
            return None;
        }
        values.get(self.index).copied()
    }
}

/// The whole of the process that a [`Limiter`] starts.
pub(crate) fn hold(gpu: &Gpu, limits: Limits) -> Result<()> {
    let (stop, stopped) = mpsc::channel();
    let on_signal = stop.clone();
    zpu_support::signals::on_stop(move |_| {
        let _ = on_signal.send(());
    })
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
        assert_eq!(Card { index: 3, devices: &[], selected: 4 }.value_among(&[250]), Some(250));
        assert_eq!(
            Card { index: 1, devices: &[], selected: 2 }.value_among(&[250, 300]),
            Some(300)
        );
        assert_eq!(
            Card { index: 1, devices: &[4, 1], selected: 1 }.value_among(&[250, 300]),
            Some(300)
        );
        assert_eq!(
            Card { index: 4, devices: &[4, 1], selected: 2 }.value_among(&[250, 300]),
            Some(250)
        );
        assert_eq!(
            Card { index: 1, devices: &[], selected: 2 }.value_among(&[250, 300, 350]),
            None
        );
        assert_eq!(Card { index: 0, devices: &[0], selected: 1 }.value_among(&[]), None);
    }
}
