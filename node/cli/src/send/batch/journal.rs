//! Where a batch's notes go: to its record, and to the user's data folder, which a sheet cannot be
//! moved away from.

use std::{io, path::Path};

use zpu_wallet::{
    activity::{ActivityLog, SentRow},
    payer::Note,
    record::Record,
    session::Journal,
    sheet::Row,
};

use crate::send::account::note_activity;

pub(super) struct BatchJournal<'a> {
    record: Record,
    record_path: String,
    activity: Option<ActivityLog>,
    rows: &'a [Row],
}

impl<'a> BatchJournal<'a> {
    pub(super) fn new(
        record: Record,
        path: &Path,
        activity: Option<ActivityLog>,
        rows: &'a [Row],
    ) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Self { record, record_path: path.display().to_string(), activity, rows }
    }
}

impl Journal for BatchJournal<'_> {
    fn store(&mut self, notes: &[(usize, Note)]) -> io::Result<()> {
        self.record.store(notes)?;
        for (index, note) in notes {
            let (Some(row), Note::Signed(payment)) = (self.rows.get(*index), note) else {
                continue;
            };
            let sent = SentRow {
                id: payment.id(),
                nonce: payment.nonce,
                to: row.to,
                amount: row.amount,
                record: self.record_path.clone(),
            };
            note_activity(&mut self.activity, |activity| activity.note_row(&sent));
        }
        Ok(())
    }
}
