//! The record of upgrades, and going back.

use zpu_consensus::*;
use zpu_storage::{Durability, MemoryDisk, Store, StoreError};

use crate::support::*;

fn with(upgrades: &[Upgrade]) -> Params {
    Params::new(ChainSpec { upgrades: upgrades.to_vec(), ..(*params()).clone() }).unwrap()
}

fn at(height: u64) -> Upgrade {
    Upgrade { height, ..Upgrade::default() }
}

/// A database whose blocks each have one payment.
fn grown(disk: &MemoryDisk, params: &Params, blocks: u64) -> (Store, Vec<VerifiedBlock>) {
    let store = Store::in_memory(disk, params).unwrap();
    let blocks = (0..blocks).map(|_| extend(&store, params, &[(0, address(1), 5)])).collect();
    (store, blocks)
}

#[test]
fn a_spec_is_refused_exactly_if_it_differs_at_or_below_the_tip() {
    let cheaper = Upgrade { initial_reward: Some(1), ..at(3) };
    let cases: [(&[Upgrade], Option<u64>); 9] = [
        (&[cheaper, at(9)], None),
        (&[cheaper], None),
        (&[cheaper, at(6)], None),
        (&[Upgrade { tail_reward: Some(params().tail_reward), ..cheaper }], None),
        (&[cheaper, at(5)], Some(5)),
        (&[], Some(3)),
        (&[at(3)], Some(3)),
        (&[Upgrade { height: 4, ..cheaper }], Some(3)),
        (&[at(1), cheaper], Some(1)),
    ];
    for (upgrades, refused_at) in cases {
        let (store, _) = grown(&MemoryDisk::default(), &with(&[cheaper, at(9)]), 5);
        let expected = refused_at.map(|height| StoreError::OtherUpgrades { height, tip: 5 });
        assert_eq!(store.adopt_upgrades(&with(upgrades)).err(), expected, "{upgrades:?}");
        let in_force = if refused_at.is_some() { &[cheaper, at(9)] } else { upgrades };
        assert_eq!(store.view().unwrap().first_other_height(&with(in_force)), Ok(None));
    }
}

#[test]
fn blocks_that_a_release_without_upgrades_has_added_past_one_are_noticed() {
    let upgraded = with(&[at(3)]);
    let (store, _) = grown(&MemoryDisk::default(), &upgraded, 2);
    extend(&store, &params(), &[]);
    assert_eq!(
        store.adopt_upgrades(&upgraded),
        Err(StoreError::OtherUpgrades { height: 3, tip: 3 })
    );
}

#[test]
fn an_upgrade_above_the_tip_deletes_the_side_blocks_and_the_spare_that_it_reaches() {
    for (height, keeps_spare) in [(4, false), (5, true)] {
        let (store, blocks) = grown(&MemoryDisk::default(), &params(), 5);
        let spare = store.spare(&params()).unwrap();
        let mut copy = spare.edit().unwrap();
        let mut edit = store.edit().unwrap();
        for block in &blocks[..4] {
            connect(&params(), &mut copy, block);
        }
        spare.commit(copy, Durability::Lazy).unwrap();
        drop(spare);
        for _ in 0..3 {
            edit.revert().unwrap();
        }
        store.commit(edit, Durability::Lazy).unwrap();

        let upgraded = with(&[at(height)]);
        store.adopt_upgrades(&upgraded).unwrap();
        for block in &blocks {
            let is_stored = store.view().unwrap().entry(&block.entry().hash).unwrap().is_some();
            assert_eq!(is_stored, block.entry().height() < height);
        }
        assert_eq!(store.has_spare(), keeps_spare);
        let spare = store.spare(&upgraded).unwrap().view().unwrap();
        assert_eq!(spare.first_other_height(&upgraded), Ok(None));
    }
}

#[test]
fn a_rewind_that_is_stopped_or_loses_power_anywhere_ends_equal_to_the_shorter_chain() {
    let shorter = grown(&MemoryDisk::default(), &params(), 2).0.view().unwrap().audit().unwrap();
    for commits in 0..4 {
        let disk = MemoryDisk::default();
        let (store, blocks) = grown(&disk, &params(), 6);
        let mut edit = store.edit().unwrap();
        let invalid = next_block(&params(), &edit, &[]);
        edit.store(&invalid);
        edit.mark_invalid(&invalid.entry().hash, &RuleError::Overflow);
        store.commit(edit, Durability::Synced).unwrap();

        store.rewind(2, |height| height > 4).unwrap();
        assert_eq!(store.view().unwrap().tip().height(), 4);
        disk.fill_after(Some(commits));
        assert_eq!(store.rewind(2, |_| true).is_ok(), commits >= 2);
        disk.fill_after(None);
        disk.lose_power();
        store.rewind(2, |_| true).unwrap();

        let view = store.view().unwrap();
        assert_eq!(view.audit().unwrap(), shorter);
        assert_eq!(view.invalid_blocks(), Ok(Vec::new()));
        assert_eq!(view.abandoned(), Ok(Vec::new()));
        assert!(blocks[2..].iter().all(|block| view.entry(&block.entry().hash) == Ok(None)));
        let stranded = view.stranded().unwrap();
        assert!(blocks[2..].iter().all(|block| stranded.contains(&block.transactions()[0])));
    }
}
