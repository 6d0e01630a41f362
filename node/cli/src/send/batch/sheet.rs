//! The payments of a CSV file, as spreadsheets really save it.

use anyhow::{Context, Result, bail, ensure};
use zpu_consensus::Address;
use zpu_plumbing::text::quote;

use super::amounts;
use crate::args::payee;

const MAX_ROWS: usize = 10_000;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// A title may take up this many rows above the header.
const MAX_TITLE_ROWS: usize = 100;
const MAX_COMPLAINTS: usize = 10;
/// Words that name each of the two columns.
const ADDRESS_NAMES: [&str; 4] = ["address", "to", "recipient", "payee"];
const AMOUNT_NAMES: [&str; 3] = ["amount", "zpu", "value"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Payment {
    /// As a spreadsheet numbers it.
    pub(super) row: usize,
    pub(super) to: Address,
    pub(super) amount: u64,
}

struct Row {
    number: usize,
    cells: Vec<String>,
}

struct Layout {
    separator: u8,
    first_row: usize,
    address: usize,
    amount: usize,
    columns: usize,
}

/// Every payment, or an error that names the rows that are wrong.
pub(super) fn parse(text: &str) -> Result<Vec<Payment>> {
    let mut layouts = SEPARATORS.into_iter().filter_map(|it| find_layout(text, it).transpose());
    let layout = layouts.next().context("no row names the columns `address` and `amount`")??;
    let data = rows(text, layout.separator).filter(|row| row.number >= layout.first_row);
    let data: Vec<_> = data.take(MAX_ROWS + 1).collect();
    ensure!(data.len() <= MAX_ROWS, "it has over {MAX_ROWS} payments: split it");
    ensure!(!data.is_empty(), "it has no payments");

    let cells = || data.iter().filter_map(|row| row.cells.get(layout.amount));
    // Where commas separate columns, decimals have a point.
    let point_is_decimal = cells().all(|cell| !cell.contains(','))
        && (layout.separator == b',' || cells().any(|cell| amounts::proves_point(cell)));
    let (mut payments, mut complaints) = (Vec::new(), Vec::new());
    for row in &data {
        match layout.read(row, point_is_decimal) {
            Ok(payment) => payments.push(payment),
            Err(error) => complaints.push(format!("row {}: {error:#}", row.number)),
        }
    }
    if complaints.len() > MAX_COMPLAINTS {
        let more = format!("and {} more rows", complaints.len() - MAX_COMPLAINTS);
        complaints.splice(MAX_COMPLAINTS.., [more]);
    }
    ensure!(complaints.is_empty(), complaints.join("\n"));
    Ok(payments)
}

/// Those that are not empty. `text` has only `\n` for line ends.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    let reader =
        builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut number = 0;
    let numbered = reader.into_records().map_while(Result::ok).map(move |record| {
        // The reader passes over blank lines, and counts them to the record that follows.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        number += 1 + text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count();
        let clean = |cell: &str| cell.trim().trim_matches('"').to_owned();
        let used =
            record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
        Row { number, cells: record.iter().take(used).map(clean).collect() }
    });
    numbered.filter(|row| !row.cells.is_empty())
}

/// The layout, if the file has one with this separator.
fn find_layout(text: &str, separator: u8) -> Result<Option<Layout>> {
    for Row { number, cells } in rows(text, separator).take(MAX_TITLE_ROWS) {
        let columns = cells.len();
        let filled: Vec<_> = (0..columns).filter(|&column| !cells[column].is_empty()).collect();
        let is_address = |cell: &str| cell.to_ascii_lowercase().contains("tzpu1");
        // A row with an address is no title, and so no header follows.
        if let Some(address) = cells.iter().position(|cell| is_address(cell)) {
            if cells[address].contains(SEPARATORS.map(char::from)) {
                return Ok(None);
            }
            let [first, second] = filled[..] else {
                bail!(
                    "row {number} has {} cells, and no row above it names the columns `address` and `amount`",
                    filled.len()
                );
            };
            let amount = if first == address { second } else { first };
            return Ok(Some(Layout { separator, first_row: number, address, amount, columns }));
        }
        if let (Some(address), Some(amount)) =
            (column(&cells, &ADDRESS_NAMES), column(&cells, &AMOUNT_NAMES))
            && address != amount
        {
            let ([address], [amount]) = (&address[..], &amount[..]) else {
                bail!(
                    "row {number} names more than one column of addresses or of amounts: rename the others"
                );
            };
            return Ok(Some(Layout {
                separator,
                first_row: number + 1,
                address: *address,
                amount: *amount,
                columns,
            }));
        }
    }
    Ok(None)
}

/// The columns whose heading has the first of `names` that any has.
fn column(headings: &[String], names: &[&str]) -> Option<Vec<usize>> {
    let has = |column: usize, name: &str| {
        let words: Vec<_> = headings[column]
            .split(|c: char| !c.is_alphabetic())
            .filter(|it| !it.is_empty())
            .collect();
        // A longer text is part of a title.
        words.len() <= 3 && words.iter().any(|word| word.eq_ignore_ascii_case(name))
    };
    let matching =
        |name: &&str| (0..headings.len()).filter(|&it| has(it, name)).collect::<Vec<_>>();
    names.iter().map(matching).find(|found| !found.is_empty())
}

impl Layout {
    fn read(&self, row: &Row, point_is_decimal: bool) -> Result<Payment> {
        let cell = |column: usize| row.cells.get(column).map_or("", String::as_str);
        ensure!(
            row.cells.len() <= self.columns,
            "it has {} cells, and the first row {}. If an amount has a comma, write a point",
            row.cells.len(),
            self.columns
        );
        let (address, amount) = (cell(self.address), cell(self.amount));
        ensure!(!address.is_empty(), "the address is missing. If this is a total, delete the row");
        let to = payee(address).with_context(|| format!("the address is {:?}", quote(address)))?;
        let amount = amounts::parse(amount, point_is_decimal)
            .with_context(|| format!("the amount is {:?}", quote(amount)))?;
        Ok(Payment { row: row.number, to, amount })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<(usize, u64)>> {
        let address = Address([7; 32]).to_string();
        let text = text.replace('@', &address).replace('^', &address.to_uppercase());
        Ok(parse(&text)?.iter().map(|payment| (payment.row, payment.amount / 1_000_000)).collect())
    }

    #[test]
    fn every_ordinary_layout_gives_the_same_payments_with_their_own_row_numbers() {
        for (text, first, second) in [
            ("address,amount\n@,1.5\n@,1000\n", 2, 3),
            ("@,1.5\n@,1000", 1, 2),
            ("1,5;@\n1000;^", 1, 2),
            ("sep=;\nADDRESS;AMOUNT\n@;1,5\n@;1.000,00\n", 3, 4),
            (
                "Pay to our own staff, amount due in May,,\n\n,,\nName,To,Amount (ZPU)\n\"A,\nB\",@,1.5\n\n\nC,@,\"1,000.00\"\n,,\n",
                5,
                8,
            ),
            ("\tAmount\tWallet address\t\n\t 1.5 \t @ \t\n\t1000\t@\t\n", 2, 3),
            ("\"address\"|\"amount\"\n\"@\"|\"1.5\"\n@|1 000", 2, 3),
        ] {
            assert_eq!(read(text).unwrap(), [(first, 150), (second, 100_000)], "{text}");
        }
    }

    #[test]
    fn what_could_pay_wrongly_is_refused_with_its_row() {
        for (text, cause) in [
            ("address,amount\n@,1\n@,1,5", "row 3: it has 3 cells"),
            ("@,1,5", "row 1 has 3 cells"),
            ("address;amount\n\n@;1.500", "row 3: the amount is \"1.500\": it could be 1500"),
            ("address,amount\n@,\"1,500\"", "row 2: the amount"),
            ("address,amount\n@,1\n,1", "row 3: the address is missing"),
            ("address,amount\n@x,1", "row 2: the address is"),
            ("address,amount,amount paid\n@,1,2", "more than one column"),
            ("address,amount\n", "no payments"),
            ("hello", "no row names"),
        ] {
            let error = format!("{:#}", read(text).unwrap_err());
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
