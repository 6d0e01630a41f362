//! Where commas separate columns, an amount such as `1,500` that is typed without quotes becomes two
//! cells. A split adds a cell, but a row that leaves out its last one is then as long as any other.

use super::{cell, error::Complaint, layout::Layout, table::Record};

/// What the whole sheet shows of the column after the amounts.
pub(super) struct NextColumn {
    /// It is one of numbers, and every row is as long as the header.
    is_numeric: bool,
    /// Some amount has a decimal point, so a comma would be no decimal mark.
    has_decimal_point: bool,
}

impl NextColumn {
    pub(super) fn of(layout: &Layout, payments: &[&Record]) -> Self {
        let next = layout.amount + 1;
        let width = layout.header.unwrap_or(payments[0]).width;
        let has_point = |record: &&Record| record.cell(layout.amount).contains('.');
        let is_shown_by =
            |record: &&Record| has_point(record) && cell::is_number(record.cell(next));
        let has_code =
            |record: &&Record| record.cell(next).is_empty() || is_a_code(record.cell(next));
        let is_headed_so = layout.headings.get(next).is_some_and(|heading| {
            heading.is_numeric() || (!heading.is_free_text() && payments.iter().all(has_code))
        });
        let are_rows_whole = payments.iter().all(|record| record.width == width);
        Self {
            is_numeric: are_rows_whole && (is_headed_so || payments.iter().any(is_shown_by)),
            has_decimal_point: payments.iter().any(has_point),
        }
    }

    /// Refuses a row whose amount and next cell could be one number.
    pub(super) fn check(&self, record: &Record, layout: &Layout) -> Result<(), Complaint> {
        let whole = record.cell(layout.amount);
        let next = record.cell(layout.amount + 1);
        let joined = format!("{whole},{next}");
        let could_be_split = layout.separator == ','
            && !whole.contains(['.', ','])
            && is_the_end_of_a_number(next)
            && record.text.contains(&joined);
        let could_be_thousands =
            whole.len() <= 3 && next.split(['.', ' ']).next().map(str::len) == Some(3);
        let is_named = layout.is_amount_named && layout.header.is_some();
        let changes_nothing = ["0", "00"].contains(&next);
        let is_its_own =
            is_a_code(next) || changes_nothing || (self.has_decimal_point && !could_be_thousands);
        if !could_be_split || (self.is_numeric && (is_its_own || is_named)) {
            return Ok(());
        }
        let mut cause = format!(
            "{} could be one amount that its comma has split: write it with no comma, \
             or as {whole}.0 if that is all",
            cell::quote(&joined)
        );
        if self.is_numeric && layout.header.is_some() {
            cause +=
                ". If no amount has a comma, say so by naming this column with --amount-column";
        }
        Err(Complaint::of_cell(record.number, layout.name(layout.amount), cause))
    }
}

/// Codes and dates are longer than thousands, and than the decimals that people type.
fn is_a_code(text: &str) -> bool {
    text.len() > 3 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether it could follow the comma of `1,5`, `1,234.50` or `1,500 ZPU`.
fn is_the_end_of_a_number(text: &str) -> bool {
    let (number, unit) = text.split_at(text.find([' ', 'z', 'Z']).unwrap_or(text.len()));
    let (digits, fraction) = number.split_once('.').unwrap_or((number, ""));
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_number = !digits.is_empty() && is_digits(digits) && is_digits(fraction);
    let fits = fraction.is_empty() || digits.len() == 3;
    let is_small_power = text
        .to_ascii_lowercase()
        .split_once("e-")
        .is_some_and(|(digits, power)| !digits.is_empty() && is_digits(digits) && is_digits(power));
    is_small_power || (is_number && fits && (unit.is_empty() || cell::is_zpu(unit.trim())))
}
