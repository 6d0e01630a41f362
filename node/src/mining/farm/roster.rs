//! The rigs that the node remembers: which record each one gets, and when it is forgotten.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};
use zpu_api::RigProtocol;
use zpu_consensus::Address;

use super::{
    pairs,
    rig::{Rig, RigId, WorkSupply},
};

/// At most this many rigs are remembered, because anyone who can connect can make up names. A rig
/// that has never worked makes room first, and then the one that has been gone longest.
pub(crate) const MAX_RIGS: usize = 4096;

/// What a rig says of itself when it connects, or with each request.
pub(crate) struct Arrival {
    pub(crate) name: String,
    pub(crate) address: Address,
    /// Tells one run of a rig from another rig of the same name.
    pub(crate) session: Option<String>,
    pub(crate) protocol: RigProtocol,
    pub(crate) from: Option<IpAddr>,
}

impl Arrival {
    fn id(&self, namesake: u32) -> RigId {
        let name = if self.name.is_empty() { "unnamed" } else { &self.name };
        RigId { name: name.into(), address: self.address, namesake }
    }
}

pub(crate) enum RemovalError {
    Unknown,
    Connected,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Roster {
    #[serde(with = "pairs")]
    pub(super) rigs: BTreeMap<RigId, Rig>,
}

impl Roster {
    pub(super) fn contains(&self, id: &RigId) -> bool {
        self.rigs.contains_key(id)
    }

    /// A rig that was removed and has come back does not get its earlier blocks.
    pub(super) fn has_listed_since(&self, id: &RigId, time_ms: u64) -> bool {
        self.rigs.get(id).is_some_and(|rig| rig.listed_ms <= time_ms)
    }

    /// Finds or adds a record. There is room as long as at most [`MAX_RIGS`] are connected.
    pub(super) fn rig(&mut self, id: &RigId, now_ms: u64) -> &mut Rig {
        if self.rigs.len() >= MAX_RIGS && !self.contains(id) {
            let least = self.rigs.iter().min_by_key(|(_, rig)| rig.importance(now_ms));
            if let Some(least) = least.map(|(id, _)| id.clone()) {
                self.rigs.remove(&least);
            }
        }
        self.rigs.entry(id.clone()).or_insert_with(|| Rig::new(now_ms))
    }

    /// The records with this rig's name and address, by number.
    fn namesakes(&self, arrival: &Arrival) -> impl Iterator<Item = (&RigId, &Rig)> {
        self.rigs.range(arrival.id(0)..=arrival.id(u32::MAX))
    }

    /// The record that this run of a rig has had, or else one that no rig is using.
    fn vacant_record(&self, arrival: &Arrival, now_ms: u64) -> Option<RigId> {
        let is_own = |rig: &Rig| rig.session.is_some() && rig.session == arrival.session;
        let own = self.namesakes(arrival).find(|(_, rig)| is_own(rig));
        let unused = self.namesakes(arrival).filter(|(_, rig)| !rig.is_connected(now_ms));
        // After a restart of the node, each machine gets the record that it had.
        let chosen = own.or_else(|| unused.min_by_key(|(_, rig)| rig.from != arrival.from));
        chosen.map(|(id, _)| id.clone())
    }

    /// This rig's name and address, with the lowest number that no record has.
    fn unused_id(&self, arrival: &Arrival) -> RigId {
        let mut namesake = 0;
        for (taken, _) in self.namesakes(arrival) {
            if taken.namesake == namesake {
                namesake += 1;
            }
        }
        arrival.id(namesake)
    }

    /// Gives a rig a record that no other connected rig has.
    pub(super) fn admit(&mut self, arrival: &Arrival, now_ms: u64) -> RigId {
        let id = self.vacant_record(arrival, now_ms).unwrap_or_else(|| self.unused_id(arrival));
        let rig = self.rig(&id, now_ms);
        rig.session.clone_from(&arrival.session);
        rig.protocol = arrival.protocol;
        rig.from = arrival.from;
        id
    }

    /// A rig on HTTP counts as connected for some seconds after it has stopped. This gives the
    /// record of a namesake that has not asked since `started_ms`. Until it asks again or times out,
    /// nobody can say whether the newcomer is its clone, or is that rig started again.
    pub(super) fn possible_predecessor(
        &self,
        arrival: &Arrival,
        started_ms: u64,
        now_ms: u64,
    ) -> Option<RigId> {
        if self.vacant_record(arrival, now_ms).is_some() {
            return None;
        }
        let is_quiet =
            |rig: &Rig| rig.protocol == RigProtocol::Http && rig.last_seen_ms < started_ms;
        self.namesakes(arrival).find(|(_, rig)| is_quiet(rig)).map(|(id, _)| id.clone())
    }

    /// Forgets the rig with this [`RigId::key`].
    pub(super) fn remove(&mut self, key: &str, now_ms: u64) -> Result<(), RemovalError> {
        let found = self.rigs.iter().find(|(id, _)| id.key() == key);
        let (id, rig) = found.ok_or(RemovalError::Unknown)?;
        if rig.is_connected(now_ms) {
            return Err(RemovalError::Connected);
        }
        let id = id.clone();
        self.rigs.remove(&id);
        Ok(())
    }

    /// Counts time in which the node has run, and forgets the rigs that have been gone too long.
    pub(super) fn pass_time(&mut self, elapsed_ms: u64, supply: WorkSupply, now_ms: u64) {
        self.rigs.retain(|_, rig| {
            rig.pass_time(elapsed_ms, supply, now_ms);
            !rig.has_aged_out()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_MS: u64 = 86_400_000;

    fn arrival(name: &str, session: &str, machine: u8) -> Arrival {
        Arrival {
            name: name.into(),
            address: Address([1; 32]),
            session: Some(session.into()),
            protocol: RigProtocol::Stratum,
            from: Some([192, 0, 2, machine].into()),
        }
    }

    fn connect(roster: &mut Roster, arrival: &Arrival) -> RigId {
        let id = roster.admit(arrival, 1);
        roster.rig(&id, 1).connect(2000, 1);
        id
    }

    fn restarted(roster: &Roster) -> Roster {
        serde_json::from_str(&serde_json::to_string(roster).unwrap()).unwrap()
    }

    #[test]
    fn a_flood_of_names_pushes_out_no_rig_that_has_worked() {
        let mut roster = Roster::default();
        let worker = roster.admit(&arrival("worker", "", 1), 5);
        roster.rig(&worker, 5).count_share(100, 2000, 5);
        for number in 0..MAX_RIGS + 50 {
            roster.admit(&arrival(&number.to_string(), "", 1), 10);
        }
        let mut roster = restarted(&roster);
        assert_eq!((roster.rigs.len(), roster.rig(&worker, 10).shares), (MAX_RIGS, 1));
    }

    #[test]
    fn clones_keep_their_own_records_through_reconnections_and_restarts() {
        let mut roster = Roster::default();
        assert_eq!(connect(&mut roster, &arrival("shed", "a", 1)).label(), "shed");
        assert_eq!(connect(&mut roster, &arrival("shed", "b", 2)).label(), "shed (2)");
        // The node has not noticed that its first connection is dead.
        assert_eq!(connect(&mut roster, &arrival("shed", "b", 2)).label(), "shed (2)");

        let mut roster = restarted(&roster);
        assert_eq!(connect(&mut roster, &arrival("shed", "c", 2)).label(), "shed (2)");
        assert_eq!(connect(&mut roster, &arrival("shed", "d", 1)).label(), "shed");
    }

    #[test]
    fn a_rig_ages_out_only_by_time_in_which_the_node_has_missed_it() {
        let mut roster = Roster::default();
        let present = connect(&mut roster, &arrival("present", "a", 1));
        let gone = roster.admit(&arrival("gone", "b", 1), 1);
        roster.rig(&gone, 1).count_share(100, 2000, 1);
        let stray = roster.admit(&arrival("stray", "c", 1), 1);

        let next_year = 365 * DAY_MS;
        roster.pass_time(1000, WorkSupply::Available, next_year);
        assert_eq!(roster.rigs.len(), 3);
        roster.pass_time(DAY_MS, WorkSupply::Available, next_year);
        assert!(roster.contains(&gone) && !roster.contains(&stray));
        assert_eq!(
            roster.rigs[&gone].state(WorkSupply::Available, next_year),
            zpu_api::RigState::Retired
        );
        roster.pass_time(29 * DAY_MS, WorkSupply::Available, next_year);
        assert!(roster.contains(&present) && !roster.contains(&gone));
    }
}
