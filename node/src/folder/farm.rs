//! The two files of the farm's accounts.

use anyhow::Context;
use parking_lot::Mutex;
use zpu_support::file::{MIB, read};

use super::files::Folder;
use crate::{
    chain::Chain,
    mining::farm::{Farm, Saved},
};

const FARM: &str = "farm.json";
/// A file with as many rigs as the node remembers takes 10 MB.
const MAX_FARM_SIZE: u64 = 16 * MIB;
/// The journal of every block that the node's workers and rigs have found.
const FOUND: &str = "found.jsonl";

impl Folder {
    pub(crate) fn farm(&self, chain: &Chain) -> anyhow::Result<Farm> {
        let saved = self.load(FARM, |path| Ok(Saved::decode(&read(path, MAX_FARM_SIZE)?)?));
        let journal = self.path.join(FOUND);
        let genesis = chain.params().genesis().hash;
        Farm::open(saved.unwrap_or_default(), journal.clone(), genesis, &chain.snapshot())
            .with_context(|| {
                let path = journal.display();
                format!("cannot read the found blocks in {path} (move it away to do without them)")
            })
    }

    pub(crate) fn save_farm(&self, farm: &Mutex<Farm>) {
        let _saving = self.saving.lock();
        let farm = farm.lock().clone();
        match farm.encode() {
            Ok(Some(bytes)) => {
                self.save(FARM, &bytes);
            }
            Ok(None) => {}
            Err(error) => {
                tracing::warn!("cannot write {FOUND} in {}: {error}", self.path.display())
            }
        }
    }
}
