//! Which two columns of a header say who is paid, and how much.

use super::{
    cell,
    error::{Complaint, SheetError},
    heading::Heading,
    table::Record,
};

/// The columns that the user has named, each by its heading or its letter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    /// `--address-column`.
    pub address: Option<String>,
    /// `--amount-column`.
    pub amount: Option<String>,
}

/// A header, and the rows below it.
pub(super) struct Choice<'a> {
    pub(super) header: &'a Record,
    pub(super) headings: &'a [Heading],
    pub(super) body: &'a [Record],
}

impl Choice<'_> {
    /// The one column that is headed as the payee's, among those that hold addresses.
    pub(super) fn address(&self, named: Option<&str>) -> Result<usize, SheetError> {
        if let Some(name) = named {
            return find_named(self.header, name, "--address-column");
        }
        let holds_addresses =
            |&column: &usize| self.body.iter().any(|record| cell::has_address(record.cell(column)));
        let headed = self.columns(Heading::names_the_payee);
        let holding: Vec<_> = (0..self.headings.len()).filter(holds_addresses).collect();
        let both: Vec<_> = headed.iter().copied().filter(|it| holding.contains(it)).collect();
        let advice = "name the column to pay with --address-column";
        match (&both[..], &holding[..], &headed[..]) {
            ([column], ..) | ([], [], [column, ..]) => Ok(*column),
            ([_, second, ..], ..) => {
                let first = self.name(both[0]);
                Err(self.refuse(*second, format!("it holds addresses, as {first} does: {advice}")))
            }
            ([], [column, ..], _) => {
                let cause = format!("its heading does not say that these are the payees: {advice}");
                Err(self.refuse(*column, cause))
            }
            ([], [], []) => {
                let cause = format!("no column is headed `address` or `recipient`: {advice}");
                Err(Complaint::of_row(self.header.number, cause).into())
            }
        }
    }

    /// The column that is headed as an amount in ZPU. Its rivals are looked at row by row.
    pub(super) fn amount(&self, named: Option<&str>, address: usize) -> Result<usize, SheetError> {
        let column = match named {
            Some(name) => find_named(self.header, name, "--amount-column")?,
            None => self.amount_by_heading(address)?,
        };
        if self.headings.get(column).is_some_and(Heading::has_another_unit) {
            let cause = "its amounts are not in ZPU, and would be paid as if they were: \
                         add a column `ZPU` with what to pay";
            return Err(self.refuse(column, cause.into()));
        }
        Ok(column)
    }

    fn amount_by_heading(&self, address: usize) -> Result<usize, SheetError> {
        let beside_the_address = |mut columns: Vec<usize>| {
            columns.retain(|&column| column != address);
            columns
        };
        let mentioning = beside_the_address(self.columns(Heading::mentions_an_amount));
        let mut plain = beside_the_address(self.columns(Heading::is_plain_amount));
        // A `Total` beside an `Amount (USD)` is no amount in ZPU.
        plain.retain(|column| mentioning.is_empty() || mentioning.contains(column));
        let in_zpu = plain.iter().find(|&&column| self.headings[column].says_zpu());
        if let Some(&column) = in_zpu.or(plain.first()) {
            return Ok(column);
        }
        let advice = "name the column of amounts in ZPU with --amount-column";
        match mentioning.first() {
            Some(&column) if self.headings[column].has_another_unit() => Ok(column),
            Some(&column) => {
                let cause = format!("its heading may not mean the ZPU to pay: {advice}");
                Err(self.refuse(column, cause))
            }
            None => {
                let cause = format!("no column is headed `amount`: {advice}");
                Err(Complaint::of_row(self.header.number, cause).into())
            }
        }
    }

    fn columns(&self, is_wanted: fn(&Heading) -> bool) -> Vec<usize> {
        (0..self.headings.len()).filter(|&column| is_wanted(&self.headings[column])).collect()
    }

    fn name(&self, column: usize) -> String {
        column_name(Some(self.header), column)
    }

    fn refuse(&self, column: usize, cause: String) -> SheetError {
        Complaint::of_cell(self.header.number, self.name(column), cause).into()
    }
}

/// The column with this heading, or else with this letter.
pub(super) fn find_named(record: &Record, name: &str, flag: &str) -> Result<usize, SheetError> {
    let name = name.trim();
    let headed: Vec<_> =
        (0..record.cells.len()).filter(|&column| is_named(record.cell(column), name)).collect();
    let lettered = (0..record.width).find(|&it| cell::letter(it).eq_ignore_ascii_case(name));
    let cause = match (&headed[..], lettered) {
        (&[column], _) | (&[], Some(column)) => return Ok(column),
        ([], None) => format!("no column has the heading or the letter {name:?} of {flag}"),
        _ => format!("several columns are headed {name:?}: give {flag} the letter of one"),
    };
    Err(Complaint::of_row(record.number, cause).into())
}

pub(super) fn is_named(heading: &str, name: &str) -> bool {
    !heading.is_empty() && heading.to_lowercase() == name.trim().to_lowercase()
}

/// A column's letter, and its heading if it has one.
pub(super) fn column_name(header: Option<&Record>, column: usize) -> String {
    match header.map_or("", |header| header.cell(column)) {
        "" => cell::letter(column),
        heading => format!("{} ({})", cell::letter(column), cell::quote(heading)),
    }
}
