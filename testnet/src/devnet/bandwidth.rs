//! A link's speed, as people write it.

use std::{fmt, str::FromStr, time::Duration};

use zpu_support::text::quote;

/// Below this, a node's handshake and its requests time out.
const LEAST_BITS_PER_S: f64 = 32e3;
const MOST_BITS_PER_S: f64 = 100e9;

/// What a link carries in each direction.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Bandwidth {
    bits_per_s: f64,
}

impl Bandwidth {
    /// How long so many bytes take to send.
    pub(super) fn time_of(self, bytes: usize) -> Duration {
        Duration::from_secs_f64(bytes as f64 * 8.0 / self.bits_per_s)
    }

    /// How many bytes are sent in this time.
    pub(super) fn bytes_in(self, time: Duration) -> usize {
        (self.bits_per_s / 8.0 * time.as_secs_f64()) as usize
    }
}

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let unit_start = text.find(char::is_alphabetic).unwrap_or(text.len());
        let (number, unit) = text.split_at(unit_start);
        let (Ok(number), Some(bits)) = (number.trim().parse::<f64>(), bits_of(unit)) else {
            return Err(format!(
                "{:?} is no bandwidth: write bits a second as in 500kbit, 10Mbit or 1.5Gbit, or \
                 bytes as in 2MB/s",
                quote(text)
            ));
        };
        let bits_per_s = number * bits;
        if !(LEAST_BITS_PER_S..=MOST_BITS_PER_S).contains(&bits_per_s) {
            return Err(format!("a bandwidth is from 32kbit to 100Gbit, not {}", quote(text)));
        }
        Ok(Self { bits_per_s })
    }
}

/// The bits a second in one of `unit`. There are none where it may mean bits or bytes, as `mb` may.
fn bits_of(unit: &str) -> Option<f64> {
    let scale = match unit.chars().next()?.to_ascii_lowercase() {
        'k' => 1e3,
        'm' => 1e6,
        'g' => 1e9,
        _ => return None,
    };
    let counted = &unit[1..];
    let is_bits = matches!(&*counted.to_lowercase(), "bit" | "bits" | "bit/s" | "bits/s");
    match counted {
        "B/s" => Some(8.0 * scale),
        "b/s" | "bps" => Some(scale),
        _ if is_bits => Some(scale),
        _ => None,
    }
}

impl TryFrom<String> for Bandwidth {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} Mbit/s", self.bits_per_s / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_speed() {
        let spellings = [
            "10Mbit",
            "10 mbit",
            "10 Mbit/s",
            "10Mbps",
            "10Mb/s",
            "1.25MB/s",
            "10000kbit",
            "10MBIT",
        ];
        for text in spellings {
            assert_eq!(text.parse(), Ok(Bandwidth { bits_per_s: 1e7 }), "{text}");
        }
    }

    #[test]
    fn what_may_be_bits_or_bytes_is_refused() {
        for text in ["10", "10M", "10mb", "10MB", "10MBps", "1,5Mbit", "Mbit", "10é", ""] {
            assert!(text.parse::<Bandwidth>().unwrap_err().contains("no bandwidth"), "{text}");
        }
        for text in ["0Mbit", "-1Mbit", "31kbit", "101Gbit"] {
            assert!(text.parse::<Bandwidth>().unwrap_err().contains("from 32kbit"), "{text}");
        }
    }
}
