//! The census for a terminal.

use std::cmp::Reverse;

use zpu_support::{output::table, time::format_duration};

use super::{rows::Row, summary::Summary};

const HEADINGS: [&str; 9] =
    ["peer", "address", "reach", "version", "height", "tip", "blocks", "upgrade", "note"];
/// Enough of a hash to tell tips apart by eye.
const TIP_DIGITS: usize = 8;

pub(super) fn to_text(rows: &[Row], summary: &Summary) -> String {
    let headings = HEADINGS.map(String::from);
    let mut lines = table([headings].into_iter().chain(rows.iter().map(cells)));
    lines.push(String::new());
    lines.extend(table(figures(summary)));
    lines.join("\n")
}

fn cells(row: &Row) -> [String; HEADINGS.len()] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let blocks = row.earliest_body.map(|earliest| match earliest {
        0 => "all".into(),
        _ => format!("from {earliest}"),
    });
    let upgrade = row.knows_next_upgrade.map(|knows| if knows { "known" } else { "MISSING" });
    let note = match &row.error {
        Some(error) => error,
        None if row.full => "no free slot",
        None if row.caught_up == Some(false) => "has not caught up",
        None => "",
    };
    [
        row.peer_id.clone(),
        or_dash(row.addresses.first().map(ToString::to_string)),
        row.reach.name().into(),
        or_dash(row.version.clone()),
        or_dash(row.height.map(|height| height.to_string())),
        or_dash(row.best_hash.map(|hash| hash.to_string()[..TIP_DIGITS].into())),
        or_dash(blocks),
        or_dash(upgrade.map(String::from)),
        note.into(),
    ]
}

fn figures(summary: &Summary) -> Vec<[String; 2]> {
    let Summary { nodes, direct, relayed, unreachable, at_tip, archives, .. } = summary;
    let elapsed = format_duration(summary.elapsed_s);
    let mut figures = vec![[
        "nodes".into(),
        format!(
            "{nodes} in {elapsed}: {direct} direct, {relayed} relayed, {unreachable} unreachable"
        ),
    ]];
    let height = match summary.height {
        Some(height) => {
            format!("{height}: {at_tip} at the tip, {archives} of them with every block")
        }
        None => "not known, as no node has caught up".into(),
    };
    figures.push(["height".into(), height]);
    let mut versions = Vec::from_iter(&summary.versions);
    versions.sort_by_key(|(_, count)| Reverse(**count));
    for (version, count) in versions {
        figures.push(["version".into(), format!("{version}: {count}")]);
    }
    if let Some(height) = summary.next_upgrade {
        let known = summary.know_next_upgrade;
        let missing = summary.miss_next_upgrade;
        let counts = format!("at height {height}: known to {known}, missing on {missing}");
        figures.push(["upgrade".into(), counts]);
    }
    figures
}
