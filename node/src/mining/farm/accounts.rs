//! The rigs that the node remembers and the last day of blocks, as `farm.json` holds them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    rig::{Rig, RigId},
    takings::Takings,
};

/// Rigs that are remembered. The one that has been gone longest makes room.
pub(crate) const MAX_RIGS: usize = 4096;

#[derive(Clone, Default)]
pub(crate) struct Farm {
    rigs: BTreeMap<RigId, Rig>,
    pub(crate) takings: Takings,
}

/// The form on disk.
#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
enum Saved {
    #[serde(rename = "zpu-farm-1")]
    First { rigs: Vec<(RigId, Rig)>, takings: Takings },
}

impl Farm {
    pub(crate) fn decode(bytes: &[u8]) -> serde_json::Result<Self> {
        let Saved::First { rigs, takings } = serde_json::from_slice(bytes)?;
        Ok(Self { rigs: rigs.into_iter().take(MAX_RIGS).collect(), takings })
    }

    pub(crate) fn encode(self) -> Vec<u8> {
        let saved = Saved::First { rigs: self.rigs.into_iter().collect(), takings: self.takings };
        serde_json::to_vec(&saved).expect("it has only text as keys")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rigs.is_empty() && self.takings.is_empty()
    }

    /// Finds or adds a rig. There is room as long as at most [`MAX_RIGS`] are connected.
    pub(crate) fn rig(&mut self, id: &RigId) -> &mut Rig {
        if self.rigs.len() >= MAX_RIGS && !self.rigs.contains_key(id) {
            let least = self.rigs.iter().min_by_key(|(_, rig)| rig.importance());
            if let Some(least) = least.map(|(id, _)| id.clone()) {
                self.rigs.remove(&least);
            }
        }
        self.rigs.entry(id.clone()).or_default()
    }

    pub(crate) fn rigs(&self, now_ms: u64) -> Vec<zpu_api::Rig> {
        self.rigs.iter().map(|(id, rig)| rig.report(id, now_ms)).collect()
    }
}

#[cfg(test)]
mod tests {
    use zpu_consensus::Address;

    use super::*;

    #[test]
    fn a_flood_of_names_pushes_out_no_rig_that_has_worked() {
        let id = |number: usize| RigId { name: number.to_string(), address: Address([1; 32]) };
        let mut farm = Farm::default();
        farm.rig(&id(0)).credit(100, 2000, 5);
        for number in 1..MAX_RIGS + 50 {
            farm.rig(&id(number)).last_seen_ms = 10;
        }
        let mut farm = Farm::decode(&farm.encode()).unwrap();
        assert_eq!((farm.rigs.len(), farm.rig(&id(0)).shares), (MAX_RIGS, 1));
    }
}
