//! Applying, undoing and indexing blocks.

use zpu_consensus::*;
use zpu_storage::{Durability, HistoryItem, MemoryDisk, Position, Store, StoreError};

use crate::support::*;

#[test]
fn undoing_each_block_restores_every_account_and_index() {
    on_both_disks(|store, params| {
        let mut random = fastrand::Rng::with_seed(1);
        let mut earlier = Vec::new();
        for _ in 0..25 {
            let before = store.view().unwrap().audit().unwrap();
            let block = extend(store, params, &random_transfers(&mut random));
            let after = store.view().unwrap().audit().unwrap();
            assert_eq!(after.state_root, block.entry().header.state_root);
            assert_eq!(after.supply, before.supply + u128::from(params.initial_reward));
            earlier.push((before, block));
        }
        while let Some((before, block)) = earlier.pop() {
            let mut edit = store.edit().unwrap();
            assert_eq!(edit.revert().unwrap(), block.transactions());
            store.commit(edit, Durability::Lazy).unwrap();
            let view = store.view().unwrap();
            assert_eq!(view.audit().unwrap(), before);
            assert!(!view.is_best(&view.stored(&block.entry().hash).unwrap()).unwrap());
        }
    });
}

#[test]
fn reorganisations_within_one_edit_end_equal_to_a_fresh_replay() {
    on_both_disks(|store, params| {
        let mut random = fastrand::Rng::with_seed(2);
        let mut best = Vec::new();
        for _ in 0..30 {
            let mut edit = store.edit().unwrap();
            for _ in 0..random.usize(..=best.len().min(4)) {
                edit.revert().unwrap();
                best.pop();
            }
            for _ in 0..random.usize(1..6) {
                best.push(next_block(params, &edit, &random_transfers(&mut random)));
                connect(params, &mut edit, &best[best.len() - 1]);
            }
            store.commit(edit, Durability::Lazy).unwrap();
        }
        let replay = Store::in_memory(&MemoryDisk::default(), params).unwrap();
        let mut edit = replay.edit().unwrap();
        for block in best.iter() {
            connect(params, &mut edit, block);
        }
        replay.commit(edit, Durability::Lazy).unwrap();
        assert_eq!(store.view().unwrap().audit(), replay.view().unwrap().audit());
    });
}

#[test]
fn a_refused_block_changes_nothing_and_its_verdict_is_kept() {
    on_both_disks(|store, params| {
        let old = extend(store, params, &[(0, address(1), 5)]);
        let before = store.view().unwrap().audit();
        let mut edit = store.edit().unwrap();
        let bad =
            next_block_with(params, &edit, &[(0, address(1), 5)], |it| it.state_root.0[0] ^= 1);
        for (block, code) in [(&bad, "bad_state_root"), (&old, "unknown_parent")] {
            let applied = edit.apply(params, block.entry(), block.transactions(), block.ids());
            assert_eq!(applied.unwrap().unwrap_err().code(), code);
        }
        edit.store(&bad);
        edit.mark_invalid(&bad.entry().hash, &RuleError::Overflow);
        store.commit(edit, Durability::Lazy).unwrap();
        let view = store.view().unwrap();
        assert_eq!((view.audit(), view.tip()), (before, old.entry()));
        assert_eq!(view.invalidity(&bad.entry().hash), Ok(Some(RuleError::Overflow)));
        assert_eq!(view.invalidity(&old.entry().hash), Ok(None));
    });
}

#[test]
fn any_range_of_a_body_reads_back_across_chunk_boundaries() {
    on_both_disks(|store, params| {
        for count in [0, 1, 63, 64, 65, 128, 129] {
            let block = extend(store, params, &vec![(0, address(1), 1); count]);
            let view = store.view().unwrap();
            let entry = block.entry();
            let all = block.transactions();
            assert_eq!(view.transaction_count(entry), Ok(count));
            assert_eq!(view.block(entry).unwrap().transactions, all);
            let marks = [0, 1, 62, 63, 64, 65, 127, 128, 129, 130, usize::MAX];
            for (start, end) in marks.iter().flat_map(|&start| marks.map(|end| (start, end))) {
                let expected = all.get(start..end.min(count)).unwrap_or_default();
                assert_eq!(view.transactions(entry, start..end).unwrap(), expected);
            }
        }
    });
}

#[test]
fn history_pages_newest_first_and_never_shows_a_neighbours_items() {
    on_both_disks(|store, params| {
        let [below, above] = [0xed, 0xef].map(|last| {
            let mut address = MINER;
            address.0[31] = last;
            address
        });
        let mut expected = Vec::new();
        // Past height 256, where little-endian keys would sort wrongly.
        for height in 1..=260 {
            let block = extend(store, params, &[(0, below, 1), (1, MINER, 1), (2, above, 1)]);
            let entry = *block.entry();
            let position = |index| Position { height, index };
            let transfer = HistoryItem::Transfer(block.transactions()[1].clone());
            let reward = HistoryItem::Reward(params.initial_reward + 3);
            expected.push((position(1), entry, transfer));
            expected.push((position(Position::REWARD), entry, reward));
            assert_eq!(store.view().unwrap().position(&block.ids()[2]), Ok(Some(position(2))));
        }
        expected.reverse();
        let view = store.view().unwrap();
        assert_eq!(view.history(&MINER, None, usize::MAX).unwrap(), expected);
        for page in expected.chunks(7) {
            assert_eq!(view.history(&MINER, Some(page[0].0), 7).unwrap(), page);
        }
        assert_eq!(view.history(&MINER, None, 0), Ok(Vec::new()));
        assert_eq!(view.history(&MINER, Some(Position { height: 1, index: 0 }), 9), Ok(Vec::new()));
        assert_eq!(view.history(&Address([0xff; 32]), None, 9), Ok(Vec::new()));
    });
}

#[test]
fn paying_oneself_is_one_item_of_history() {
    on_both_disks(|store, params| {
        extend(store, params, &[(0, address(0), 5)]);
        assert_eq!(store.view().unwrap().history(&address(0), None, 9).unwrap().len(), 1);
    });
}

#[test]
fn a_full_disk_or_a_power_cut_loses_whole_commits_only() {
    let disk = MemoryDisk::default();
    let params = params();
    let store = Store::in_memory(&disk, &params).unwrap();
    extend(&store, &params, &[(0, address(1), 5)]);
    store.commit(store.edit().unwrap(), Durability::Synced).unwrap();
    let synced = store.view().unwrap().audit();

    disk.fill_after(Some(0));
    let mut edit = store.edit().unwrap();
    edit.revert().unwrap();
    assert!(matches!(store.commit(edit, Durability::Synced), Err(StoreError::Full(_))));
    assert_eq!(store.view().unwrap().audit(), synced);

    disk.fill_after(None);
    extend(&store, &params, &[(0, address(1), 5)]);
    disk.lose_power();
    assert_eq!(Store::in_memory(&disk, &params).unwrap().view().unwrap().audit(), synced);
}
