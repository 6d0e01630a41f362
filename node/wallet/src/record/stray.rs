//! Records that a sheet may have left behind, when it was renamed or paid through a link.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use zpu_consensus::{Address, Hash, Transaction};

use super::format::{MAX_SIZE, check_heading};
use crate::sheet::Row;

/// A record of this payer that holds one of `rows`, and whose own sheet is gone or is a link to
/// `sheet`. It is looked for in the sheet's folder and the current one, and only while the
/// sheet's `own` record has no payment.
pub fn find_stray(
    sheet: &Path,
    own: &Path,
    genesis: Hash,
    from: Address,
    rows: &[Row],
) -> io::Result<Option<PathBuf>> {
    if !recorded_terms(own, genesis, from).is_empty() {
        return Ok(None);
    }
    let real = fs::canonicalize(sheet)?;
    let folders = [real.parent(), sheet.parent(), Some(Path::new("."))];
    // A folder that may not be listed shows no record.
    let listings = folders.into_iter().flatten().filter_map(|folder| fs::read_dir(folder).ok());
    for entry in listings.flatten() {
        let record = entry?.path();
        if record.extension().is_none_or(|extension| extension != "paid") || !record.is_file() {
            continue;
        }
        if fs::canonicalize(record.with_extension("")).is_ok_and(|its_sheet| its_sheet != real) {
            continue;
        }
        let terms = recorded_terms(&record, genesis, from);
        if rows.iter().any(|row| terms.contains(&(row.to, row.amount))) {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// The payees and amounts in whichever lines of this payer's record can be read.
fn recorded_terms(path: &Path, genesis: Hash, from: Address) -> HashSet<(Address, u64)> {
    let bytes = zpu_support::file::read(path, MAX_SIZE).unwrap_or_default();
    let mut lines = bytes.split(|byte| *byte == b'\n').filter_map(zpu_support::text::decode);
    let heading = lines.next().unwrap_or_default();
    let heading: Vec<_> = heading.split_whitespace().collect();
    if check_heading(&heading, genesis, from).is_err() {
        return HashSet::new();
    }
    let terms = |line: String| {
        let raw = hex::decode(line.split_whitespace().nth(1)?).ok()?;
        let payment = Transaction::decode(&raw).ok()?;
        Some((payment.to, payment.amount))
    };
    lines.filter_map(terms).collect()
}
