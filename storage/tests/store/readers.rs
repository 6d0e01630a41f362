//! Snapshots, readers in another process's place, and copies.

use zpu_storage::{Durability, Store, StoreError};

use crate::support::*;

#[test]
fn a_view_shows_neither_later_commits_nor_open_edits() {
    on_both_disks(|store, params| {
        let first = extend(store, params, &[(0, address(1), 5)]);
        let view = store.view().unwrap();
        let before = (view.audit(), view.account(&address(0)));

        let mut edit = store.edit().unwrap();
        edit.revert().unwrap();
        assert_eq!(edit.account(&address(0)).unwrap().nonce, 0);
        assert_eq!(store.view().unwrap().tip(), first.entry());
        store.commit(edit, Durability::Lazy).unwrap();
        extend(store, params, &[(0, address(2), 6), (0, address(3), 7)]);

        assert_eq!((view.audit(), view.account(&address(0))), before);
        assert_eq!(view.best_entry(1).as_ref(), Ok(first.entry()));
    });
}

#[test]
fn a_reader_beside_a_busy_writer_always_sees_one_whole_commit() {
    let folder = tempfile::tempdir().unwrap();
    let params = params();
    drop(Store::open(folder.path(), &params).unwrap());
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(3);
            // Each close and each start moves the log into table files under the reader.
            for _ in 0..5 {
                let store = Store::open(folder.path(), &params).unwrap();
                for _ in 0..100 {
                    extend(&store, &params, &random_transfers(&mut random));
                }
                store.close().unwrap();
            }
        });
        let mut height = 0;
        while height < 500 {
            let finished = writer.is_finished();
            let scratch = tempfile::tempdir().unwrap();
            let view = match Store::read_only(folder.path(), scratch.path(), &params) {
                Err(StoreError::Io(text)) if text.contains("keep changing") && !finished => {
                    continue;
                }
                opened => opened.unwrap(),
            };
            assert_eq!(view.audit().unwrap().state_root, view.tip().header.state_root);
            assert!(view.tip().height() >= height);
            height = view.tip().height();
            assert!(!finished || height == 500);
        }
    });
}

#[test]
fn a_copy_taken_beside_the_writer_is_a_database_that_carries_on() {
    let folder = tempfile::tempdir().unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let target = tempfile::tempdir().unwrap();
    let params = params();
    let store = Store::open(folder.path(), &params).unwrap();
    let block = extend(&store, &params, &vec![(0, address(1), 5); 70]);
    let view = Store::read_only(folder.path(), scratch.path(), &params).unwrap();
    let audit = store.view().unwrap().audit();
    extend(&store, &params, &[(1, address(2), 5)]);

    Store::copy(&view, target.path(), &params).unwrap();
    let files = contents(target.path());
    let again = Store::copy(&view, target.path(), &params).unwrap_err();
    assert!(again.to_string().contains("is not empty") && contents(target.path()) == files);

    let copy = Store::open(target.path(), &params).unwrap();
    assert_eq!(copy.view().unwrap().audit(), audit);
    assert_eq!(copy.edit().unwrap().revert().unwrap(), block.transactions());
    extend(&copy, &params, &[(1, address(2), 5)]);
    assert_eq!(copy.view().unwrap().audit(), store.view().unwrap().audit());
}
