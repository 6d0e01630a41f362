//! The rows below the header: payments, totals, and the header again.

use zpu_consensus::{Address, Hash, amount};

use super::{
    amount::Notation,
    cell,
    error::{Complaint, SheetError, refuse_any},
    layout::Layout,
    others,
    purpose::Purpose,
    table::Record,
    title::{self, Title},
};

/// A row with no address that starts or ends with one of these words is a total.
const TOTAL_WORDS: [&str; 8] =
    ["total", "totals", "subtotal", "sum", "summe", "gesamt", "totale", "итого"];

/// One payment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// As a spreadsheet numbers it.
    pub number: usize,
    /// Who is paid.
    pub to: Address,
    /// In units.
    pub amount: u64,
    /// A digest of the words in its other cells, whatever their columns, case and punctuation.
    pub other_cells: Hash,
    /// Whether a number or a month is among those words, such as an invoice's or a date.
    pub is_dated: bool,
}

pub(super) struct Body {
    pub(super) rows: Vec<Row>,
    pub(super) title: Title,
    pub(super) notes: Vec<String>,
}

pub(super) fn read(layout: &Layout, purpose: Purpose) -> Result<Body, SheetError> {
    let mut payments = Vec::new();
    let mut totals = Vec::new();
    let mut comments = Vec::new();
    for record in layout.body {
        if is_total(record, layout) {
            totals.push(record);
        } else if is_comment(record) {
            comments.push(record);
        } else if !layout.header.is_some_and(|header| repeats(record, header)) {
            payments.push(record);
        }
    }
    if payments.len() > purpose.max_rows() {
        return Err(purpose.too_many_rows());
    }
    if payments.is_empty() {
        return Err(SheetError::Refused("it has no payments".into()));
    }

    let amounts: Vec<_> = payments.iter().map(|record| record.cell(layout.amount)).collect();
    let notation = Notation::of(&amounts, layout.separator);
    let others = others::Checks::new(layout, &payments, notation);
    others.check_unit(&comments)?;
    others.check_columns(&payments)?;
    let title = title::read(layout, &comments);
    let mut rows = Vec::new();
    let mut complaints = Vec::new();
    for record in &payments {
        let row = read_payment(record, layout, notation, purpose);
        match row.and_then(|row| others.check(record, row.amount).map(|()| row)) {
            Ok(row) => rows.push(row),
            Err(complaint) => complaints.push(complaint),
        }
    }
    refuse_any(complaints)?;
    check_totals(&totals, &rows, layout, notation)?;

    let mut notes = Vec::new();
    notes.extend(note(&totals, "totals, which agree"));
    notes.extend(note(&comments, "comments"));
    Ok(Body { rows, title, notes })
}

fn read_payment(
    record: &Record,
    layout: &Layout,
    notation: Notation,
    purpose: Purpose,
) -> Result<Row, Complaint> {
    let refuse = |column: usize, cause: String| {
        let cause = match record.cell(column) {
            "" => cause,
            text => format!("{}: {cause}", cell::quote(text)),
        };
        Complaint::of_cell(record.number, layout.name(column), cause)
    };
    let columns = layout.headings.len();
    if record.cells.len() > columns {
        let cause = format!(
            "the row has {} cells, and the first has {columns}. If an amount has a comma, \
             write a point",
            record.cells.len()
        );
        return Err(refuse(record.cells.len() - 1, cause));
    }
    if let Some(column) = record.cells.iter().position(|text| is_total_label(text)) {
        let cause = "a total must not have an address: delete the address, or the row";
        return Err(refuse(column, cause.into()));
    }
    let address = record.cell(layout.address);
    if address.is_empty() {
        let cause = "the address is missing. If this row is a total, write `Total` in it";
        return Err(refuse(layout.address, cause.into()));
    }
    let to = purpose.parse_address(address).map_err(|cause| refuse(layout.address, cause))?;
    let amount = notation.parse(record.cell(layout.amount));
    let amount = amount.map_err(|cause| refuse(layout.amount, cause))?;
    let phrases = other_phrases(record, layout);
    let other_cells = title::digest(&phrases);
    Ok(Row { number: record.number, to, amount, other_cells, is_dated: title::are_dated(&phrases) })
}

fn other_phrases(record: &Record, layout: &Layout) -> Vec<String> {
    let phrases = layout.other_columns().map(|column| cell::phrase(record.cell(column)));
    let mut phrases: Vec<_> = phrases.filter(|phrase| !phrase.is_empty()).collect();
    phrases.sort_unstable();
    phrases
}

fn repeats(record: &Record, header: &Record) -> bool {
    let mut pairs = record.cells.iter().zip(&header.cells);
    record.cells.len() == header.cells.len() && pairs.all(|(a, b)| a.eq_ignore_ascii_case(b))
}

fn is_comment(record: &Record) -> bool {
    let is_marked = record.cell(0).starts_with("# ") || record.cell(0).starts_with("//");
    is_marked && !record.cells.iter().any(|text| cell::resembles_an_address(text))
}

fn is_total_label(text: &str) -> bool {
    ["total", "subtotal", "grand total"].contains(&cell::phrase(text).as_str())
}

fn is_total(record: &Record, layout: &Layout) -> bool {
    let is_label = |text: &String| {
        let phrase = cell::phrase(text);
        let ends = [phrase.split(' ').next(), phrase.split(' ').next_back()];
        ends.into_iter().flatten().any(|word| TOTAL_WORDS.contains(&word))
    };
    !cell::resembles_an_address(record.cell(layout.address))
        && !record.has_address()
        && record.cells.iter().any(is_label)
}

/// A total must be the sum of the whole sheet, of all rows above it, or of those since the last
/// total. Any other shows that a row was lost, added or misread.
fn check_totals(
    totals: &[&Record],
    rows: &[Row],
    layout: &Layout,
    notation: Notation,
) -> Result<(), SheetError> {
    let whole: u128 = rows.iter().map(|row| u128::from(row.amount)).sum();
    let mut remaining = rows.iter().peekable();
    let mut above = 0;
    let mut complaints = Vec::new();
    for total in totals {
        let mut section = 0;
        while let Some(row) = remaining.next_if(|row| row.number < total.number) {
            section += u128::from(row.amount);
        }
        above += section;
        let written = total.cell(layout.amount);
        let cause = match notation.parse(written) {
            Ok(units) if [whole, above, section].contains(&units.into()) => continue,
            Ok(_) => {
                let sum = if section == 0 { whole } else { section };
                let sum = amount::format(sum.try_into().unwrap_or(u64::MAX));
                format!("the total is {}, and its rows add up to {sum}", cell::quote(written))
            }
            Err(cause) => format!("the total is {}: {cause}", cell::quote(written)),
        };
        complaints.push(Complaint::of_cell(total.number, layout.name(layout.amount), cause));
    }
    refuse_any(complaints)
}

fn note(records: &[&Record], what: &str) -> Option<String> {
    let first = records.first()?.number;
    Some(match records.len() - 1 {
        0 => format!("passed over as {what}: row {first}"),
        more => format!("passed over as {what}: row {first} and {more} more"),
    })
}
