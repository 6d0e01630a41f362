//! Amounts as people write them: decimal ZPU, converted without floating point.

/// Units in one ZPU.
pub const UNITS_PER_ZPU: u64 = 100_000_000;
const DECIMALS: usize = 8;

/// Why text is not an amount.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    /// It has a minus sign.
    #[error("an amount cannot be negative")]
    Negative,
    /// It has a comma, which is a decimal mark to some and a thousands mark to others.
    #[error("a comma is ambiguous: use a point for decimals, as in 1.5, and no thousands mark")]
    Comma,
    /// It has something other than digits and one point.
    #[error("an amount is digits with at most one point, as in 1000 or 1.5")]
    Syntax,
    /// It is finer than one unit.
    #[error("an amount has at most {DECIMALS} decimals: the smallest is 0.00000001")]
    TooFine,
    /// It does not fit 64 bits.
    #[error("an amount is at most 184467440737.09551615")]
    TooLarge,
}

/// Reads decimal ZPU as units.
pub fn parse(text: &str) -> Result<u64, AmountError> {
    let text = text.trim();
    if text.starts_with('-') {
        return Err(AmountError::Negative);
    }
    if text.contains(',') {
        return Err(AmountError::Comma);
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_empty = whole.is_empty() && fraction.is_empty();
    let has_only_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    if is_empty || !has_only_digits {
        return Err(AmountError::Syntax);
    }
    let fraction = fraction.trim_end_matches('0');
    if fraction.len() > DECIMALS {
        return Err(AmountError::TooFine);
    }
    // Without the point, and with all its decimals, it is the number of units.
    format!("{whole}{fraction:0<DECIMALS$}").parse().map_err(|_| AmountError::TooLarge)
}

/// Writes units as decimal ZPU, with no trailing zeroes.
pub fn format(units: u64) -> String {
    format_sum(units.into())
}

/// Like [`format()`], for a sum of amounts, which may pass 64 bits.
pub fn format_sum(units: u128) -> String {
    let units_per_zpu = u128::from(UNITS_PER_ZPU);
    let text = format!("{}.{:0DECIMALS$}", units / units_per_zpu, units % units_per_zpu);
    text.trim_end_matches('0').trim_end_matches('.').to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact_or_refused_with_the_cause() {
        let cases = [
            ("1.5", Ok(150_000_000)),
            (" .00000001 ", Ok(1)),
            ("10.", Ok(1_000_000_000)),
            ("0.1000000000", Ok(10_000_000)),
            ("184467440737.09551615", Ok(u64::MAX)),
            ("184467440737.09551616", Err(AmountError::TooLarge)),
            ("1,5", Err(AmountError::Comma)),
            ("1e3", Err(AmountError::Syntax)),
            ("+1", Err(AmountError::Syntax)),
            ("1.2.3", Err(AmountError::Syntax)),
            (".", Err(AmountError::Syntax)),
            ("0.000000001", Err(AmountError::TooFine)),
            ("-1", Err(AmountError::Negative)),
        ];
        for (text, expected) in cases {
            assert_eq!(parse(text), expected, "{text}");
        }
    }

    #[test]
    fn formatting_drops_only_decimal_zeroes() {
        assert_eq!(
            [0, 1, 150_000_000, 1_000_000_000].map(format),
            ["0", "0.00000001", "1.5", "10"]
        );
    }
}
