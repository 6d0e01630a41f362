//! Decides from its sensors when a card pauses: while it is too hot, and while another program
//! computes on it.

use std::{
    fmt,
    time::{Duration, Instant},
};

use crate::{engine::Sensors, settings::MiningSettings};

/// How many degrees below `--temp-stop` a card resumes, unless `--temp-start` is given.
const DEFAULT_COOLING: f64 = 10.0;

/// Another program must have left the card alone for this long, since most compute in bursts.
const QUIET_TIME: Duration = Duration::from_secs(5);

/// Why a card is paused.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Reason {
    Hot { resume_c: f64 },
    Busy,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hot { resume_c } => write!(f, "until it cools to {resume_c:.0} °C"),
            Self::Busy => write!(f, "while another program computes on it"),
        }
    }
}

#[derive(Clone, Copy)]
struct HeatLimits {
    stop_c: f64,
    resume_c: f64,
}

pub(super) struct CardPause {
    heat_limits: Option<HeatLimits>,
    pauses_when_busy: bool,
    is_hot: bool,
    /// When another program was last seen on the card, unless that is long ago.
    last_busy: Option<Instant>,
}

impl CardPause {
    pub(super) fn new(settings: &MiningSettings) -> Self {
        let heat_limits = settings.temp_stop.map(|stop_c| HeatLimits {
            stop_c,
            resume_c: settings.temp_start.unwrap_or(stop_c - DEFAULT_COOLING),
        });
        Self {
            heat_limits,
            pauses_when_busy: settings.pauses_when_busy(),
            is_hot: false,
            last_busy: None,
        }
    }

    pub(super) fn reason(&self) -> Option<Reason> {
        match self.heat_limits {
            Some(HeatLimits { resume_c, .. }) if self.is_hot => Some(Reason::Hot { resume_c }),
            _ => self.last_busy.map(|_| Reason::Busy),
        }
    }

    /// A hot card whose sensor fails stays paused.
    pub(super) fn read(&mut self, sensors: &Sensors, now: Instant) {
        if let Some(limits) = self.heat_limits
            && let Some(celsius) = sensors.temperature_c
        {
            self.is_hot =
                if self.is_hot { celsius > limits.resume_c } else { celsius >= limits.stop_c };
        }
        if self.pauses_when_busy && sensors.used_by_others == Some(true) {
            self.last_busy = Some(now);
        } else if self.last_busy.is_some_and(|seen| now - seen >= QUIET_TIME) {
            self.last_busy = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::tests::parse;

    /// The reason after each reading, a second apart, of a temperature and of another program.
    fn reasons(flags: &str, readings: &[(Option<f64>, bool)]) -> Vec<Option<Reason>> {
        let mut pause = CardPause::new(&parse(flags));
        let mut now = Instant::now();
        let mut reasons = Vec::new();
        for &(temperature_c, is_used) in readings {
            now += Duration::from_secs(1);
            let used_by_others = Some(is_used);
            pause.read(&Sensors { temperature_c, used_by_others, ..Sensors::default() }, now);
            reasons.push(pause.reason());
        }
        reasons
    }

    #[test]
    fn a_hot_card_stays_paused_until_it_is_known_to_have_cooled() {
        let readings = [Some(79.0), Some(80.0), Some(71.0), None, Some(70.0)].map(|it| (it, true));
        let hot = Some(Reason::Hot { resume_c: 70.0 });
        assert_eq!(reasons("--temp-stop 80", &readings), [None, hot, hot, hot, None]);
    }

    #[test]
    fn a_busy_card_resumes_after_five_quiet_seconds() {
        let used = [false, true, false, true, false, false, false, false, false];
        let reasons = reasons("--pause-when-busy", &used.map(|is_used| (None, is_used)));
        assert_eq!((reasons[0], reasons[8]), (None, None));
        assert_eq!(reasons[1..8], [Some(Reason::Busy); 7]);
    }
}
