//! From a file's bytes to rows of cells.

use super::{
    cell,
    error::{Complaint, SheetError},
    heading,
    purpose::Purpose,
};

/// A title may take up this many rows above the header.
const MAX_TITLE_ROWS: usize = 100;
const MAX_COLUMNS: usize = 256;
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// How the files of Excel, LibreOffice and Numbers start: as a ZIP archive, or in the older form.
const WORKBOOK_STARTS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// A row that is not empty.
pub(super) struct Record {
    /// As a spreadsheet numbers it.
    pub(super) number: usize,
    /// Without the empty ones at its end.
    pub(super) cells: Vec<String>,
    /// How many cells were written, including those.
    pub(super) width: usize,
    /// As it stands in the file.
    pub(super) text: String,
    /// The first cell that has run on past the end of its line, because its quote is not closed.
    runaway: Option<usize>,
}

impl Record {
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The columns in which it has something.
    pub(super) fn filled(&self) -> Vec<usize> {
        (0..self.cells.len()).filter(|&column| !self.cells[column].is_empty()).collect()
    }

    pub(super) fn has_address(&self) -> bool {
        self.cells.iter().any(|text| cell::has_address(text))
    }
}

pub(super) struct Table {
    pub(super) separator: char,
    pub(super) records: Vec<Record>,
}

impl Table {
    pub(super) fn parse(bytes: &[u8], purpose: Purpose) -> Result<Self, SheetError> {
        let text = decode(bytes)?;
        let separator = find_separator(&text);
        // There is room for a subtotal below every row.
        let max_records = 2 * purpose.max_rows() + MAX_TITLE_ROWS;
        let records: Vec<_> = records(&text, separator).take(max_records + 1).collect();
        if records.len() > max_records {
            return Err(purpose.too_many_rows());
        }
        for record in &records {
            if let Some(column) = record.runaway {
                let cause = "its quote is not closed on its line, and so would swallow rows: \
                             close the quote, or delete it";
                return Err(Complaint::of_cell(record.number, cell::letter(column), cause).into());
            }
            if record.cells.len() > MAX_COLUMNS {
                let cause = format!("it has over {MAX_COLUMNS} cells: put each payment in a row");
                return Err(Complaint::of_row(record.number, cause).into());
            }
        }
        Ok(Self { separator, records })
    }
}

/// Addresses and amounts are ASCII, so a name in another encoding may be lost without harm.
/// Every line of the result ends in `\n`.
fn decode(bytes: &[u8]) -> Result<String, SheetError> {
    let refuse = |cause: &str| Err(SheetError::Refused(cause.into()));
    if WORKBOOK_STARTS.iter().any(|start| bytes.starts_with(start)) {
        return refuse("it is a workbook, such as .xlsx or .ods: save the sheet as CSV");
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return refuse("it is not UTF-8 text, or UTF-16 with a byte order mark: save it as CSV");
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ") + "\n")
}

/// The separator that sets an address apart from the rest of its row. Where no row has more than an
/// address, it is the one that gives a header.
fn find_separator(text: &str) -> char {
    let top = |separator| records(text, separator).take(MAX_TITLE_ROWS + 2);
    let sets_the_address_apart = |&separator: &char| {
        let is_alone = |text: &String| cell::has_address(text) && !text.contains(SEPARATORS);
        top(separator).any(|record| record.filled().len() > 1 && record.cells.iter().any(is_alone))
    };
    let gives_a_header =
        |&separator: &char| top(separator).any(|record| heading::is_header(&record.cells));
    let found = SEPARATORS.into_iter().find(sets_the_address_apart);
    found.or_else(|| SEPARATORS.into_iter().find(gives_a_header)).unwrap_or(',')
}

fn records(text: &str, separator: char) -> impl Iterator<Item = Record> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator as u8)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut fields = csv::StringRecord::new();
    let mut number = 0;
    std::iter::from_fn(move || {
        loop {
            let start = reader.position().byte() as usize;
            let has_more = reader.read_record(&mut fields).expect("text in memory is readable");
            if !has_more {
                return None;
            }
            // The reader passes over blank lines, which a spreadsheet counts.
            let written = &text[start..reader.position().byte() as usize];
            let line = written.trim_start_matches('\n');
            number += 1 + written.len() - line.len();
            if !is_decoration(line) {
                let record = record(number, line, &fields);
                if !record.cells.is_empty() {
                    return Some(record);
                }
            }
        }
    })
}

/// A rule or a fence around a typed table, or the line that tells Excel the separator.
fn is_decoration(line: &str) -> bool {
    let line = cell::clean(line);
    let names_the_separator =
        line.len() <= 5 && line.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("sep="));
    let is_fence = line == "```" || line == "```csv";
    let is_rule = line.chars().all(|c| "-=+: ".contains(c) || SEPARATORS.contains(&c));
    names_the_separator || is_rule || is_fence
}

fn record(number: usize, line: &str, fields: &csv::StringRecord) -> Record {
    let empty_at_end = fields.iter().rev().take_while(|field| cell::clean(field).is_empty());
    let used = fields.len() - empty_at_end.count();
    let cells = fields.iter().take(used.min(MAX_COLUMNS + 1));

    // A second stray quote closes the first, and then only the swallowed address shows the fault.
    let is_unclosed = line.matches('"').count() % 2 == 1;
    let has_run_on = |field: &str| {
        let holds_rows = cell::clean(field).contains('\n') && cell::resembles_an_address(field);
        holds_rows || (is_unclosed && field.contains('\n'))
    };
    Record {
        number,
        cells: cells.map(|field| cell::clean(field).to_owned()).collect(),
        width: fields.len(),
        text: line.to_owned(),
        runaway: fields.iter().take(MAX_COLUMNS + 1).position(has_run_on),
    }
}
