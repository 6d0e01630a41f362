//! An amount that is accepted loses no digit.

#![no_main]

use zpu_consensus::amount;

/// The whole and the decimal digits, without the zeroes that carry no value.
fn digits(text: &str) -> (&str, &str) {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    (whole.trim_start_matches('0'), fraction.trim_end_matches('0'))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(units) = amount::parse(&text) {
        assert_eq!(digits(&amount::format(units)), digits(text.trim()));
    }
    if let Some(units) = bytes.first_chunk().copied().map(u64::from_le_bytes) {
        assert_eq!(amount::parse(&amount::format(units)), Ok(units));
    }
});
