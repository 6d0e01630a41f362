//! The census as CSV.

use super::rows::Row;

const HEADINGS: [&str; 14] = [
    "peer_id",
    "reach",
    "addresses",
    "version",
    "height",
    "best_hash",
    "total_work",
    "caught_up",
    "services",
    "earliest_body",
    "next_upgrade",
    "knows_next_upgrade",
    "full",
    "error",
];

pub(super) fn to_csv(rows: &[Row]) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADINGS)?;
    for row in rows {
        writer.write_record(cells(row))?;
    }
    Ok(writer.into_inner()?)
}

fn cells(row: &Row) -> [String; HEADINGS.len()] {
    let addresses: Vec<String> = row.addresses.iter().map(ToString::to_string).collect();
    [
        row.peer_id.clone(),
        row.reach.name().into(),
        addresses.join(" "),
        as_text(row.version.as_deref()),
        or_empty(row.height),
        or_empty(row.best_hash),
        or_empty(row.total_work.as_ref()),
        or_empty(row.caught_up),
        row.services.join(" "),
        or_empty(row.earliest_body),
        or_empty(row.next_upgrade),
        or_empty(row.knows_next_upgrade),
        row.full.to_string(),
        as_text(row.error.as_deref()),
    ]
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Keeps a spreadsheet from taking a peer's words for a formula. One that splits lines at
/// semicolons would begin a new cell there, so those go too.
fn as_text(words: Option<&str>) -> String {
    let words = words.unwrap_or_default().replace(';', ",");
    if words.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{words}") } else { words }
}
