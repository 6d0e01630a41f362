//! Gives a chain the pins of the settings, and the exclusions of its folder.
//!
//! The exclusions are the operator's decision and no part of the database, so they outlast a reset
//! and a restored backup.

use std::sync::Arc;

use anyhow::Context;
use zpu_consensus::Params;

use super::files::Folder;
use crate::{
    chain::{Chain, PinSettings, PinsError},
    settings::{Settings, Usage},
    stop::Stop,
};

const EXCLUSIONS: &str = "exclusions.txt";

impl Folder {
    /// Like [`Folder::open`], and moves the chain to the best under the pins.
    pub(crate) fn open_with_pins(
        &self,
        params: Params,
        settings: &Settings,
        stop: &Stop,
    ) -> anyhow::Result<Arc<Chain>> {
        let chain = self.open(params, settings, stop)?;
        self.apply_pins(&chain, settings)?;
        Ok(chain)
    }

    /// All come into force at once, or the chain could first move to a branch that one rules out.
    fn apply_pins(&self, chain: &Chain, settings: &Settings) -> anyhow::Result<()> {
        let file = self.path.join(EXCLUSIONS);
        let excluded = PinSettings::read_exclusions(&file)
            .with_context(|| format!("cannot read {}", file.display()))?;
        let steward = self.steward(chain.params(), settings);
        let pin_settings = PinSettings {
            checkpoints: settings.checkpoints()?,
            excluded,
            exclusions_file: Some(file.clone()),
            steward: steward.and_then(|steward| steward.latest()).map(|latest| latest.pin),
        };
        chain.set_pin_settings(pin_settings).map_err(|error| match error {
            PinsError::Chain(error) => self.explain(error),
            PinsError::Contradiction(what) => {
                let file = file.display();
                Usage(format!("{what}. Take out what is wrong; exclusions are in {file}")).into()
            }
            other => Usage(format!("{}: {other}", file.display())).into(),
        })
    }
}
