//! Gives the warnings to the API, and logs each as it comes and goes.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use tokio::sync::watch;
use zpu_api::Warning;

use super::{clock::tip_in_future, kinds::KINDS, sources::Sources};
use crate::{
    clock::unix_ms,
    mining::workers::Miner,
    services::start::Handles,
    supervisor::{Supervisor, blocking},
};

const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// The warnings of a running node.
pub(crate) struct Warnings {
    sources: Sources,
}

impl Warnings {
    pub(crate) fn start(
        handles: &Handles,
        miner: Option<Arc<Miner>>,
        database: PathBuf,
        spec_change: watch::Receiver<Option<String>>,
        supervisor: &Supervisor,
    ) -> Arc<Self> {
        let sources = Sources {
            chain: handles.chain.clone(),
            network: handles.network.clone(),
            sync: handles.sync.clone(),
            miner,
            spec_change,
            database,
            started_ms: unix_ms(),
        };
        let warnings = Arc::new(Self { sources });
        supervisor.task("warnings", warnings.clone().log());
        warnings
    }

    /// Those that hold now. It may block.
    pub(crate) fn now(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for kind in KINDS {
            for message in kind.messages(&self.sources) {
                warnings.push(Warning { code: kind.code.into(), message });
            }
        }
        warnings
    }

    /// Why no block can follow the tip, if the clock does not allow one.
    pub(crate) fn tip_in_future(&self) -> Option<String> {
        tip_in_future(&self.sources)
    }

    async fn log(self: Arc<Self>) {
        let mut raised = BTreeSet::new();
        loop {
            let warnings = self.clone();
            raised = blocking(move || warnings.log_changes(&raised)).await;
            tokio::time::sleep(LOG_INTERVAL).await;
        }
    }

    /// Logs what differs from the codes that were raised `before`, and gives those raised now.
    fn log_changes(&self, before: &BTreeSet<&'static str>) -> BTreeSet<&'static str> {
        let mut raised = BTreeSet::new();
        for kind in KINDS {
            let code = kind.code;
            let messages = kind.messages(&self.sources);
            if !messages.is_empty() {
                raised.insert(code);
            }
            if !before.contains(code) && !kind.is_logged_by_its_cause {
                for message in messages {
                    tracing::warn!(%code, "{message}");
                }
            }
        }
        for code in before.difference(&raised) {
            tracing::info!(%code, "a warning has cleared");
        }
        raised
    }
}
