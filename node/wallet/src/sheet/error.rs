//! Why a sheet is refused.

use std::{fmt, io};

/// An error lists this many rows at most.
const MAX_COMPLAINTS: usize = 10;

/// Why a sheet is refused.
#[derive(Debug, thiserror::Error)]
pub enum SheetError {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Its contents are wrong or ambiguous. There is a line for each row at fault.
    #[error("{0}")]
    Refused(String),
}

/// What is wrong with a row, or with one of its cells.
pub(super) struct Complaint {
    row: usize,
    column: Option<String>,
    cause: String,
}

impl Complaint {
    pub(super) fn of_row(row: usize, cause: impl Into<String>) -> Self {
        Self { row, column: None, cause: cause.into() }
    }

    pub(super) fn of_cell(row: usize, column: String, cause: impl Into<String>) -> Self {
        Self { row, column: Some(column), cause: cause.into() }
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.column {
            Some(column) => write!(f, "row {}, column {column}: {}", self.row, self.cause),
            None => write!(f, "row {}: {}", self.row, self.cause),
        }
    }
}

impl From<Complaint> for SheetError {
    fn from(complaint: Complaint) -> Self {
        Self::Refused(complaint.to_string())
    }
}

/// Fails if there is any complaint, and lists the first ones by row.
pub(super) fn refuse_any(mut complaints: Vec<Complaint>) -> Result<(), SheetError> {
    if complaints.is_empty() {
        return Ok(());
    }
    complaints.sort_by_key(|complaint| complaint.row);
    let mut lines: Vec<_> =
        complaints.iter().take(MAX_COMPLAINTS).map(Complaint::to_string).collect();
    if complaints.len() > MAX_COMPLAINTS {
        lines.push(format!("and {} more rows", complaints.len() - MAX_COMPLAINTS));
    }
    Err(SheetError::Refused(lines.join("\n")))
}
