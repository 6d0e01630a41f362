//! `genesis update`: takes the changed spec of a chain that was given by URL.

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::report::Report;
use crate::settings::{Settings, Usage};

/// What to do if the spec at the URL differs from the kept copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnChange {
    OnlyShow,
    ReplaceCopy,
}

pub(super) fn run(settings: &Settings, on_change: OnChange) -> Result<Report> {
    let Some(remote) = settings.remote_spec()? else {
        let message = format!(
            "`genesis update` is for a chain that was joined by URL, and --chain is {}: give the \
             URL, or edit the spec file",
            settings.chain_name()
        );
        bail!(Usage(message));
    };
    let data_dir = settings.data_dir()?;
    let kept = remote.kept_in(&data_dir)?.with_context(|| {
        format!(
            "no node has joined by {} in {}: give the --chain and --data-dir that it runs with",
            remote.url,
            data_dir.display()
        )
    })?;
    let fetched = remote.fetch()?;
    remote.check_same_chain(&kept.params, &fetched)?;
    // A node could not start by a copy with a mistyped bootnode.
    settings.bootnodes_for(&fetched)?;

    let differences = zpu_genesis::differences(&kept.params, &fetched);
    let changes: Vec<String> = differences.iter().map(ToString::to_string).collect();
    let is_updated = !changes.is_empty() && on_change == OnChange::ReplaceCopy;
    let ending = if changes.is_empty() {
        format!("the copy is the same as the spec at {}", remote.url)
    } else if on_change == OnChange::OnlyShow {
        "nothing was changed: leave out --dry-run to take this".into()
    } else {
        let previous = kept.replace(&fetched)?;
        format!("updated: restart the node to run by it. The old spec is in {}", previous.display())
    };
    let json = json!({ "updated": is_updated, "changes": changes });
    let text = [changes, vec![ending]].concat().join("\n");
    Ok(Report { text, json, passed: true })
}
