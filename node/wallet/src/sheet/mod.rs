//! Sheets of payments, as people and other programs save them.
//!
//! Every cell that could change who is paid, or how much, is either understood or refused by its
//! row and column. `docs/sheets.md` gives the rules.
//!
//! ```
//! use zpu_wallet::sheet::{self, Columns};
//!
//! let to = zpu_consensus::Address([7; 32]);
//! let text = format!("Name;Wallet address;Amount (ZPU)\nAda;{to};1,5\nTotal;;1,5\n");
//! let sheet = sheet::parse(text.as_bytes(), &Columns::default())?;
//! assert_eq!(sheet.rows.len(), 1);
//! assert_eq!((sheet.rows[0].to, sheet.rows[0].amount), (to, 150_000_000));
//! # Ok::<(), sheet::SheetError>(())
//! ```

mod amount;
mod cell;
mod choice;
mod error;
mod heading;
mod languages;
mod layout;
mod others;
mod phrases;
mod purpose;
mod role;
mod rows;
mod split;
mod table;
#[cfg(test)]
mod tests;
mod title;

use std::path::Path;

pub use self::{
    choice::Columns, error::SheetError, purpose::MAX_BALANCES, rows::Row, title::Title,
};
use self::{layout::Layout, purpose::Purpose, table::Table};

/// The payments of a sheet, and how they were read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sheet {
    /// In the sheet's order. There is at least one.
    pub rows: Vec<Row>,
    /// What it says of itself.
    pub title: Title,
    /// The column that says who is paid, as in `B ("Recipient")`.
    pub address_column: String,
    /// The column that says how much.
    pub amount_column: String,
    /// What was passed over, in lines for a preview.
    pub notes: Vec<String>,
}

/// Reads a file of up to 4 MiB.
pub fn read(path: &Path, columns: &Columns) -> Result<Sheet, SheetError> {
    parse(&zpu_support::file::read(path, Purpose::Payments.max_size())?, columns)
}

/// Reads the balances with which a chain starts, by the same rules, from a file of up to 32 MiB.
pub fn read_balances(path: &Path, columns: &Columns) -> Result<Sheet, SheetError> {
    let purpose = Purpose::Balances;
    parse_for(purpose, &zpu_support::file::read(path, purpose.max_size())?, columns)
}

/// Reads a file's bytes. An error names the cells that are wrong.
pub fn parse(bytes: &[u8], columns: &Columns) -> Result<Sheet, SheetError> {
    parse_for(Purpose::Payments, bytes, columns)
}

fn parse_for(purpose: Purpose, bytes: &[u8], columns: &Columns) -> Result<Sheet, SheetError> {
    let table = Table::parse(bytes, purpose)?;
    let layout = Layout::find(&table, columns)?;
    let body = rows::read(&layout, purpose)?;
    Ok(Sheet {
        rows: body.rows,
        title: body.title,
        address_column: layout.name(layout.address),
        amount_column: layout.name(layout.amount),
        notes: [layout.notes(), body.notes].concat(),
    })
}
