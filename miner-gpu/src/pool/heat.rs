//! When a card is too hot to mine.

use crate::settings::MiningSettings;

const DEFAULT_COOLING: f64 = 10.0;

pub(super) struct Thermostat {
    stop: f64,
    pub start: f64,
    pub is_paused: bool,
    has_judged_sensor: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Turn {
    Pause(f64),
    Resume(f64),
    /// The first reading was none, so the limit cannot be enforced.
    NoSensor,
}

impl Thermostat {
    /// `None` if there is no limit.
    pub(super) fn new(settings: &MiningSettings) -> Option<Self> {
        let stop = settings.temp_stop?;
        let start = settings.temp_start.unwrap_or(stop - DEFAULT_COOLING);
        Some(Self { stop, start, is_paused: false, has_judged_sensor: false })
    }

    /// A paused card whose sensor fails stays paused.
    pub(super) fn read(&mut self, celsius: Option<f64>) -> Option<Turn> {
        let is_first = !std::mem::replace(&mut self.has_judged_sensor, true);
        let turn = match celsius {
            None => return is_first.then_some(Turn::NoSensor),
            Some(now) if !self.is_paused && now >= self.stop => Turn::Pause(now),
            Some(now) if self.is_paused && now <= self.start => Turn::Resume(now),
            Some(_) => return None,
        };
        self.is_paused = !self.is_paused;
        Some(turn)
    }
}
