//! What a run owns from the opening of its folder to its end, whichever step of its start fails.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    chain::Chain,
    folder::{CatchUp, Folder},
    mining::{farm::Farm, workers::Miner},
    settings::Settings,
    supervisor::Supervisor,
};

pub(super) struct Parts<'a> {
    pub(super) settings: &'a Settings,
    pub(super) folder: Arc<Folder>,
    pub(super) chain: Arc<Chain>,
    pub(super) farm: Arc<Mutex<Farm>>,
    pub(super) supervisor: Supervisor,
    /// The node starts a network, and so has nobody to catch up with.
    pub(super) is_bootstrap: bool,
    /// Whether it counts as having caught up before this run.
    pub(super) catch_up: CatchUp,
    /// The node's own workers, from their start until they are stopped.
    pub(super) miner: Option<Arc<Miner>>,
}

impl<'a> Parts<'a> {
    /// Reads what earlier runs have left in the folder beside the database.
    pub(super) fn load(
        settings: &'a Settings,
        folder: Arc<Folder>,
        chain: Arc<Chain>,
    ) -> anyhow::Result<Self> {
        let params = chain.params();
        let height = chain.snapshot().tip().height();
        tracing::info!(
            chain = %params.name,
            genesis = %params.genesis().hash,
            height,
            data = %folder.path.display(),
            "zpu-node {}",
            env!("CARGO_PKG_VERSION")
        );
        chain.keep_reorganisations_in(folder.reorganisations_file());
        chain.keep_mempool_in(folder.mempool_file()).map_err(|error| folder.explain(error))?;

        let is_bootstrap = settings.bootstrap || zpu_genesis::is_regtest(params);
        let catch_up = if is_bootstrap { CatchUp::Done } else { folder.catch_up(height) };
        let farm = Arc::new(Mutex::new(folder.farm(&chain)?));
        // This comes before any block is stored, or a first sync that is cut short would count as done.
        folder.save_catch_up(catch_up);

        let supervisor = Supervisor::new(settings.test_hooks.kill_task.clone());
        Ok(Self { settings, folder, chain, farm, supervisor, is_bootstrap, catch_up, miner: None })
    }

    /// Ends the node's own workers, if they run, and waits for them.
    pub(super) fn stop_miner(&mut self) {
        if let Some(miner) = self.miner.take() {
            miner.stop();
        }
    }
}
