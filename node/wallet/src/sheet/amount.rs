//! Amounts as spreadsheets write them, in any country.

use zpu_consensus::amount;

use super::cell;

/// What may stand between the thousands.
const GROUP_MARKS: [char; 7] = ['.', ',', ' ', '\'', '’', '\u{202f}', '\u{2009}'];
/// A smaller power of ten leaves no digit within the 8 decimals.
const LEAST_EXPONENT: i32 = -30;

/// What a whole column shows about its decimal mark.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    /// Whether `1.500` is one and a half, and not fifteen hundred.
    is_point_decimal: bool,
}

impl Notation {
    /// For what needs no other cell to be read.
    const UNKNOWN: Self = Self { is_point_decimal: false };

    pub(super) fn of(cells: &[&str], separator: char) -> Self {
        let contradicts = |cell: &&str| cell.contains(',') || cell.matches('.').count() > 1;
        let proves = |cell: &&str| cell.contains('.') && Self::UNKNOWN.parse(cell).is_ok();
        // Where commas separate columns, decimals mostly have a point. But programs drop a decimal's
        // last zeros, and round thousands have them, so `2.500` leaves the doubt.
        let is_padded = |cell: &&str| {
            cell.contains('.')
                && cell.trim_end_matches(|c: char| !c.is_ascii_digit()).ends_with('0')
        };
        let looks_grouped = cells.iter().any(is_padded);
        let is_shown = cells.iter().any(proves) || (separator == ',' && !looks_grouped);
        Self { is_point_decimal: is_shown && !cells.iter().any(contradicts) }
    }

    /// The units in a cell, exactly, or why it is refused.
    pub(super) fn parse(self, cell: &str) -> Result<u64, String> {
        let lower = cell.to_ascii_lowercase();
        let text = without_unit(&lower);
        check_form(text)?;
        let decimal = match split_exponent(text) {
            Some((digits, exponent)) => apply_exponent(digits, exponent)?,
            None => self.without_groups(text)?,
        };
        match amount::parse(&decimal) {
            Ok(0) => Err("it pays nothing: delete the row".into()),
            Ok(units) => Ok(units),
            Err(error) => Err(error.to_string()),
        }
    }

    /// The number with a point for its decimal mark, and no marks between its thousands.
    fn without_groups(self, text: &str) -> Result<String, String> {
        let last_mark = text.rfind(['.', ',']);
        let decimal_mark = last_mark.filter(|&at| text.matches(&text[at..=at]).count() == 1);
        let (whole, fraction) =
            decimal_mark.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
        let groups: Vec<_> = whole.split(GROUP_MARKS).collect();
        if !groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit())) {
            return Err(amount::AmountError::Syntax.to_string());
        }
        let could_lead = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
        let are_thousands = could_lead && groups[1..].iter().all(|group| group.len() == 3);
        if groups.len() > 1 && !are_thousands {
            return Err("its marks do not group thousands".into());
        }
        let is_mark_in_doubt = text.contains(',') || !self.is_point_decimal;
        let has_three_digits = fraction.len() == 3 && fraction.parse::<u16>().is_ok();
        if groups.len() == 1 && could_lead && has_three_digits && is_mark_in_doubt {
            return Err(format!(
                "it could be {whole}{fraction}, or {whole} and a fraction: \
                 write {whole}{fraction} or {whole}.{fraction}0"
            ));
        }
        Ok(format!("{}.{fraction}", groups.concat()))
    }
}

fn without_unit(text: &str) -> &str {
    let mut text = text.strip_prefix('+').unwrap_or(text);
    for unit in ["tzpu", "zpu"] {
        text = text.strip_prefix(unit).or(text.strip_suffix(unit)).unwrap_or(text);
    }
    text.trim()
}

/// Names what is plainly not a sum of ZPU to pay.
fn check_form(text: &str) -> Result<(), String> {
    let cause = if text.is_empty() {
        "the amount is missing"
    } else if text.starts_with(['-', '−', '–', '(']) || text.ends_with('-') {
        "it is negative, and a payment cannot be"
    } else if text.starts_with(['=', '#']) {
        "it is a formula, or a formula's error: save the values"
    } else if cell::mentions_a_currency(text) {
        "it is in another currency, and amounts are in ZPU"
    } else if text.contains(char::REPLACEMENT_CHARACTER) {
        "it has a character that is not UTF-8: write only digits and a point"
    } else {
        return Ok(());
    };
    Err(cause.into())
}

fn split_exponent(text: &str) -> Option<(&str, i32)> {
    let (digits, exponent) = text.split_once('e')?;
    Some((digits, exponent.parse().ok()?))
}

/// Writes `1.5e-05` as `0.000015`.
fn apply_exponent(number: &str, exponent: i32) -> Result<String, String> {
    let (whole, fraction) = number.split_once(['.', ',']).unwrap_or((number, ""));
    let mut digits = format!("{whole}{fraction}");
    if whole.is_empty() || !digits.is_ascii() || exponent < LEAST_EXPONENT {
        return Err(amount::AmountError::Syntax.to_string());
    }
    let shift = exponent.unsigned_abs() as usize;
    if exponent < 0 {
        digits.insert_str(0, &"0".repeat(shift));
        digits.insert(whole.len(), '.');
    } else if shift <= fraction.len() {
        digits.insert(whole.len() + shift, '.');
    } else {
        // A spreadsheet writes a large number so in order to drop its last digits.
        let advice = "format the column as a number with 8 decimals";
        return Err(format!("it has an exponent, and may have lost digits: {advice}"));
    }
    Ok(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_read_exactly() {
        for (cell, expected) in [
            ("1.5", "1.5"),
            ("+1,5", "1.5"),
            ("0,125", "0.125"),
            ("1234.567", "1234.567"),
            ("1,234.5", "1234.5"),
            ("1.234,500", "1234.5"),
            ("1 234,5 ZPU", "1234.5"),
            ("tZPU 1'234", "1234"),
            ("1,234,567", "1234567"),
            ("1E-05", "0.00001"),
            ("1,500E-05", "0.000015"),
            ("2.375E+00", "2.375"),
            ("3.0005E+03", "3000.5"),
            ("125e-2", "1.25"),
            ("1.00E-08", "0.00000001"),
        ] {
            let read = Notation::UNKNOWN.parse(cell).map(amount::format);
            assert_eq!(read.as_deref(), Ok(expected), "{cell}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_the_cause() {
        for (cell, cause) in [
            ("1,500", "could be 1500"),
            ("1.500", "could be 1500"),
            ("1.2.3", "thousands"),
            ("1 5", "thousands"),
            ("1.23457E+11", "lost digits"),
            ("1E-09", "8 decimals"),
            ("1E-2000000000", "digits"),
            ("é1E-1", "digits"),
            ("-1", "negative"),
            ("(1.50)", "negative"),
            ("1.50-", "negative"),
            ("$5", "another currency"),
            ("5 USD", "another currency"),
            ("5 mZPU", "digits"),
            ("5k", "digits"),
            ("5%", "digits"),
            ("=B2*2", "formula"),
            ("0,0", "nothing"),
        ] {
            let error = Notation::UNKNOWN.parse(cell).unwrap_err();
            assert!(error.contains(cause), "{cell}: {error}");
        }
    }

    #[test]
    fn three_decimals_need_a_column_that_shows_the_point_to_be_the_decimal_mark() {
        let read = |others: &[&str], separator| Notation::of(others, separator).parse("1.500").ok();
        assert_eq!(read(&["1.500", "0.250"], ','), Some(150_000_000));
        assert_eq!(read(&["0.5"], ';'), Some(150_000_000));
        assert_eq!(read(&["7"], ';'), None);
        assert_eq!(read(&["1.500", "2.250"], ','), None);
        assert_eq!(read(&["1.500 ZPU"], ','), None);
        assert_eq!(Notation::of(&["1.125", "7"], ',').parse("1.125"), Ok(112_500_000));
        assert_eq!(read(&["1.500", "750"], ','), None);
        assert_eq!(read(&["0,5"], ','), None);
        assert_eq!(read(&["1.234.567"], ','), None);
    }
}
