//! Looks from time to time whether the URL that gave the spec has another by now.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::sync::watch;
use zpu_consensus::Params;

use crate::{
    pace,
    settings::RemoteSpec,
    supervisor::{Supervisor, blocking},
};

const INTERVAL: Duration = Duration::from_secs(600);

/// Gives the text of the warning while the URL's spec differs from ours. `flags` name the node's
/// folder in the command that the warning suggests.
pub(crate) fn watch_spec(
    remote: Option<RemoteSpec>,
    flags: String,
    params: Arc<Params>,
    supervisor: &Supervisor,
) -> watch::Receiver<Option<String>> {
    let (warning, receiver) = watch::channel(None);
    let Some(remote) = remote else { return receiver };
    supervisor.task("spec", async move {
        let mut has_failed = false;
        loop {
            let source = remote.clone();
            let fetched = blocking(move || source.fetch()).await;
            match &fetched {
                Ok(theirs) => {
                    warning.send_replace(describe_change(&remote, &flags, &params, theirs));
                }
                Err(error) if !has_failed => {
                    tracing::warn!("{error:#}. The node runs by its copy of the spec meanwhile");
                }
                Err(_) => {}
            }
            has_failed = fetched.is_err();
            pace::sleep(INTERVAL).await;
        }
    });
    receiver
}

fn describe_change(
    remote: &RemoteSpec,
    flags: &str,
    ours: &Params,
    theirs: &Params,
) -> Option<String> {
    if let Err(error) = remote.check_same_chain(ours, theirs) {
        return Some(error.to_string());
    }
    let differences = zpu_genesis::differences(ours, theirs);
    let keys: BTreeSet<_> =
        differences.iter().filter(|each| each.is_of_rules()).map(|each| each.key).collect();
    if keys.is_empty() {
        return None;
    }
    Some(format!(
        "the spec at {} differs from the copy that this node runs by, in its {}. If you trust the \
         change, take it with `zpu-node {flags} genesis update`, and restart the node",
        remote.url,
        Vec::from_iter(keys).join(" and ")
    ))
}
