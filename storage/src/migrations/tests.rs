//! Migrations of made-up formats, whole and interrupted.

use zpu_consensus::Hash;

use super::*;
use crate::{MemoryDisk, folder};

const ROWS: u8 = 4;

fn rows(data: &dyn Snapshot) -> Vec<u8> {
    (0..ROWS)
        .map(|row| data.get(Column::Accounts, &[row]).unwrap().map_or(0, |value| value[0]))
        .collect()
}

/// Changes one row a commit. Doing a row twice, or not at all, gives another result.
fn change_row(
    data: &dyn Snapshot,
    place: &Place,
    writes: &mut Writes,
    change: fn(u8) -> u8,
) -> Result<Option<Place>, StoreError> {
    let row = place.first().copied().unwrap_or(0);
    writes.set(Column::Accounts, &[row], Some(&[change(rows(data)[usize::from(row)])]));
    Ok(if row + 1 < ROWS { Some(vec![row + 1]) } else { None })
}

fn all_are(data: &dyn Snapshot, value: u8) -> Result<(), StoreError> {
    let is_done = rows(data) == [value; ROWS as usize];
    if is_done { Ok(()) } else { Err(StoreError::Damaged(format!("a row is not {value}"))) }
}

const ADD_ONE: Migration = Migration {
    step: |data, place, writes| change_row(data, place, writes, |value| value + 1),
    check: |data| all_are(data, 1),
};
const TRIPLE: Migration = Migration {
    step: |data, place, writes| change_row(data, place, writes, |value| value * 3),
    check: |data| all_are(data, 3),
};

fn label_of(folder: &Path, newest: u32) -> Result<Label, StoreError> {
    folder::label(folder, &Hash::ZERO, newest).map(Option::unwrap)
}

fn format_one() -> (MemoryDisk, tempfile::TempDir, Label) {
    let folder = tempfile::tempdir().unwrap();
    let label = Label { format: 1, data: 1, genesis: Hash::ZERO, layout: Default::default() };
    label.replace(folder.path()).unwrap();
    (MemoryDisk::default(), folder, label)
}

#[test]
fn migrations_that_are_cut_off_at_any_commit_resume_and_shut_old_releases_out() {
    for commits in 0..2 * usize::from(ROWS) {
        let (disk, folder, label) = format_one();
        disk.fill_after(Some(commits));
        assert!(run(&disk, folder.path(), label, &[ADD_ONE, TRIPLE]).is_err());
        assert!(matches!(label_of(folder.path(), 1), Err(StoreError::Format { found: 3, .. })));

        disk.fill_after(None);
        disk.lose_power();
        let resumed = label_of(folder.path(), 3).unwrap();
        // As if it had also been killed between the first one's last commit and its new label.
        let resumed =
            if commits == usize::from(ROWS) { Label { data: 1, ..resumed } } else { resumed };
        run(&disk, folder.path(), resumed, &[ADD_ONE, TRIPLE]).unwrap();
        assert_eq!(rows(&*disk.snapshot()), [3; ROWS as usize], "after {commits} commits");
        assert_eq!(label_of(folder.path(), 3), Ok(Label { format: 3, data: 3, ..label }));
    }
}

#[test]
fn a_migration_that_fails_its_check_does_not_count_as_done() {
    let (disk, folder, label) = format_one();
    let failure = run(&disk, folder.path(), label, &[TRIPLE]);
    assert_eq!(failure, Err(StoreError::Damaged("a row is not 3".into())));
    assert_eq!(label_of(folder.path(), 2).unwrap().data, 1);
}
