//! Opening a folder: ours, another chain's, a newer version's and a damaged one.

use std::fs;

use tempfile::TempDir;
use zpu_consensus::ChainIndex;
use zpu_storage::{Audit, Durability, Reorganisation, Store, StoreError};

use crate::support::*;

/// A database of 20 blocks, left as a clean exit does or as a crash does, with all in its log.
fn database(clean: bool) -> (TempDir, Audit) {
    let folder = tempfile::tempdir().unwrap();
    let params = params();
    if clean {
        // Leaves table files whose values are all replaced, so that no lookup reads them.
        Store::open(folder.path(), &params).unwrap().close().unwrap();
    }
    let store = Store::open(folder.path(), &params).unwrap();
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..20 {
        extend(&store, &params, &random_transfers(&mut random));
    }
    let audit = store.view().unwrap().audit().unwrap();
    if clean {
        store.close().unwrap();
    }
    (folder, audit)
}

fn refusal(folder: &TempDir, params: &zpu_consensus::Params) -> String {
    let before = contents(folder.path());
    let scratch = tempfile::tempdir().unwrap();
    let error = Store::open(folder.path(), params).err().unwrap();
    assert_eq!(Store::read_only(folder.path(), scratch.path(), params).err(), Some(error.clone()));
    assert!(contents(folder.path()) == before, "the folder was changed");
    error.to_string()
}

#[test]
fn everything_committed_is_there_after_a_restart() {
    for clean in [true, false] {
        let (folder, audit) = database(clean);
        let record = Some(Reorganisation { from: audit.state_root, to: params().genesis().hash });
        for (stored, next) in [(None, record), (record, None), (None, None)] {
            let store = Store::open(folder.path(), &params()).unwrap();
            let mut edit = store.edit().unwrap();
            assert_eq!((edit.audit().as_ref(), edit.reorganisation()), (Ok(&audit), Ok(stored)));
            edit.set_reorganisation(next);
            store.commit(edit, Durability::Lazy).unwrap();
        }
    }
}

#[test]
fn another_chain_or_format_is_refused_untouched_with_both_values() {
    let (folder, _) = database(false);
    let other = zpu_genesis::builtin("testnet").unwrap();
    let error = refusal(&folder, &other);
    assert!([&other, &params()].iter().all(|it| error.contains(&it.genesis().hash.to_string())));

    fs::write(folder.path().join("ZPU"), "format 3\nsomething new\n").unwrap();
    let error = refusal(&folder, &params());
    assert!(error.contains("format 3") && error.contains("format 1"), "{error}");
}

#[test]
fn a_folder_with_a_damaged_label_or_none_is_refused_untouched() {
    let (folder, _) = database(true);
    fs::write(folder.path().join("ZPU"), b"\xff\0").unwrap();
    assert!(refusal(&folder, &params()).contains("has no format"));
    fs::remove_file(folder.path().join("ZPU")).unwrap();
    assert!(refusal(&folder, &params()).contains("is missing"));
}

#[test]
fn a_creation_that_was_cut_short_starts_afresh() {
    let folder = tempfile::tempdir().unwrap();
    let scratch = tempfile::tempdir().unwrap();
    for name in ["ZPU.new", "CURRENT"] {
        fs::write(folder.path().join(name), "half").unwrap();
    }
    let read = Store::read_only(folder.path(), scratch.path(), &params());
    assert!(matches!(read, Err(StoreError::Missing(_))));
    let store = Store::open(folder.path(), &params()).unwrap();
    assert_eq!(store.view().unwrap().tip(), params().genesis());
}

#[test]
fn a_second_writer_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let _first = Store::open(folder.path(), &params()).unwrap();
    let error = Store::open(folder.path(), &params()).err().unwrap();
    assert!(error.to_string().contains("lock"), "{error}");
}

/// Opens the database and reads all of it.
fn read_all(folder: &TempDir) -> Result<(u64, Audit), StoreError> {
    let view = Store::open(folder.path(), &params())?.view()?;
    for height in 0..=view.tip().height() {
        let entry = view.best_entry(height)?;
        assert_eq!(view.best_hash(height)?, Some(view.block(&entry)?.header.hash()));
    }
    let audit = view.audit()?;
    assert_eq!(audit.state_root, view.tip().header.state_root);
    Ok((view.tip().height(), audit))
}

#[test]
fn a_damaged_or_lost_file_is_an_error_and_never_wrong_data() {
    type Damage = fn(&mut Vec<u8>) -> bool;
    let flip: Damage = |bytes| {
        bytes[20] ^= 0x10;
        true
    };
    let mut cases = 0;
    for (clean, kind, damages) in [
        (true, ".sst", &[flip, |_| false][..]),
        (true, "MANIFEST", &[flip, |_| false]),
        (true, "CURRENT", &[|_| false]),
        (false, ".log", &[flip]),
    ] {
        let files = contents(database(clean).0.path());
        let victims = files.keys().filter(|path| path.to_string_lossy().contains(kind));
        for (victim, damage) in victims.flat_map(|it| damages.iter().map(move |how| (it, how))) {
            let folder = tempfile::tempdir().unwrap();
            for (path, mut bytes) in files.clone() {
                if path != *victim || damage(&mut bytes) {
                    fs::write(folder.path().join(path.file_name().unwrap()), bytes).unwrap();
                }
            }
            let read = read_all(&folder);
            assert!(matches!(read, Err(StoreError::Damaged(_))), "{victim:?}: {read:?}");
            cases += 1;
        }
    }
    assert!(cases >= 20, "{cases} cases");
}

#[test]
fn a_torn_end_of_the_log_loses_only_the_last_commit() {
    let (folder, _) = database(false);
    let mut files = contents(folder.path()).into_iter();
    let (path, bytes) = files.find(|(path, _)| path.extension() == Some("log".as_ref())).unwrap();
    fs::write(path, &bytes[..bytes.len() - 9]).unwrap();
    assert_eq!(read_all(&folder).unwrap().0, 19);
}
