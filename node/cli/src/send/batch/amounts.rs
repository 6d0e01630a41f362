//! Amounts as spreadsheets write them, in any country.

use anyhow::{Result, bail, ensure};
use zpu_consensus::amount;

/// Reads a cell. With `point_is_decimal`, the file has shown that `1.500` is not a thousand and a half.
pub(super) fn parse(cell: &str, point_is_decimal: bool) -> Result<u64> {
    let lower = cell.to_ascii_lowercase();
    let text = lower.trim_start_matches("zpu").trim_end_matches("zpu").trim();
    ensure!(!text.is_empty(), "the amount is missing");
    let power = text.split_once('e').and_then(|(_, power)| power.parse::<i32>().ok());
    ensure!(
        power.is_none(),
        "it has an exponent, and may have lost digits: format the column as a number with 8 decimals"
    );
    let decimal = text.rfind(['.', ',']).filter(|&at| text.matches(&text[at..=at]).count() == 1);
    let (whole, fraction) = decimal.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    let groups: Vec<_> = whole.split(['.', ',', ' ', '\'', '’', '\u{202f}']).collect();
    let could_lead = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
    if groups.len() > 1 {
        ensure!(
            could_lead && groups[1..].iter().all(|group| group.len() == 3),
            "its marks do not group thousands"
        );
    } else if could_lead && fraction.len() == 3 && (text.contains(',') || !point_is_decimal) {
        bail!(
            "it could be {whole}{fraction}, or {whole} and a fraction: write {whole}{fraction} or {whole}.{fraction}0"
        );
    }
    let units = amount::parse(&format!("{}.{fraction}", groups.concat()))?;
    ensure!(units > 0, "it pays nothing");
    Ok(units)
}

/// Whether a cell can only be read with a decimal point.
pub(super) fn proves_point(cell: &str) -> bool {
    cell.matches('.').count() == 1 && !cell.contains(',') && parse(cell, false).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_exact_or_refused() {
        for (cell, expected) in [
            ("1.5", "1.5"),
            ("1,5", "1.5"),
            ("0,125", "0.125"),
            ("1234.567", "1234.567"),
            ("1,234.5", "1234.5"),
            ("1.234,500", "1234.5"),
            ("1 234,5 ZPU", "1234.5"),
            ("1'234", "1234"),
            ("1,234,567", "1234567"),
        ] {
            assert_eq!(parse(cell, false).map(amount::format).unwrap(), expected, "{cell}");
        }
        for (cell, cause) in [
            ("1,500", "could be 1500"),
            ("1.500", "could be 1500"),
            ("1.2.3", "thousands"),
            ("1 5", "thousands"),
            ("1E-05", "exponent"),
            ("-1", "negative"),
            ("$5", "digits"),
            ("0,0", "nothing"),
        ] {
            assert!(parse(cell, false).unwrap_err().to_string().contains(cause), "{cell}");
        }
        assert_eq!(
            (parse("1.500", true).ok(), parse("1,500", true).ok()),
            (Some(150_000_000), None)
        );
    }
}
