//! The record of a batch: a file in which its intents outlast the process.
//!
//! The first line is `zpu-batch-2 GENESIS ADDRESS`. Each later one is a [`Note`] on the intent
//! with that number:
//!
//! ```text
//! NUMBER PAYMENT-IN-HEX
//! NUMBER mined ID HEIGHT BLOCK-HASH
//! ```
//!
//! Two more lines say of which row it is: a digest of the row's other cells, and when it was sent.
//!
//! ```text
//! NUMBER cells HASH
//! NUMBER at UNIX-MILLISECONDS
//! ```
//!
//! The last line `title HASH` has a digest of the sheet's title, which is zero if it had none.
//!
//! A record that starts with `zpu-batch-1` has a hash of its sheet after the address, which is
//! passed over, and is otherwise the same. Rows are matched to intents by payee and amount, so a
//! sheet may gain rows and change their order.

mod contents;
mod format;
mod location;
mod stray;

use std::{
    collections::{HashMap, VecDeque},
    fmt::Write as _,
    fs::{self, File, TryLockError},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use zpu_consensus::{Address, Hash};

use self::{
    contents::{Contents, is_only_a_heading, parse},
    format::{FORMAT, MAX_SIZE},
};
pub use self::{
    format::RecordError,
    location::{Location, LocationError},
    stray::find_stray,
};
use crate::{
    payer::{Intent, Note},
    session::Journal,
    sheet::{Row, Title},
};

/// What a record is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// To read. No file is made or changed, and storing fails.
    Read,
    /// To pay. The file is made if need be, and locked.
    Write,
}

/// An open record.
pub struct Record {
    file: Option<File>,
    /// What must be written before the next note: a new file's first line, or a missing line end.
    prefix: String,
    /// Where a torn last line starts. It stays until the next note, as a sign that more may be lost.
    cut: Option<u64>,
    is_torn: bool,
    title: Option<Hash>,
    /// One for each intent, by its index.
    entries: Vec<Entry>,
}

/// What a record knows of an intent beside its notes.
struct Entry {
    number: usize,
    /// The nonce with which a node may have it.
    nonce: Option<u64>,
    sent_at_ms: Option<u64>,
    /// The digest of its row's other cells, as the record has it.
    recorded_cells: Option<Hash>,
    /// The same as the sheet has it, if the row is there.
    cells: Option<Hash>,
}

impl Record {
    /// Opens the record of what `from` pays to `rows`.
    ///
    /// The intents are those of the rows, in order, and then, [withdrawn](Intent::withdrawn), those
    /// that only the record has. They must be a payer's first intents, in that order.
    pub fn open(
        path: &Path,
        access: Access,
        genesis: Hash,
        from: Address,
        rows: &[Row],
    ) -> Result<(Self, Vec<Intent>), RecordError> {
        let existed = path.exists();
        let mut file = open_file(path, access)?;
        let mut bytes = Vec::new();
        if let Some(file) = &mut file {
            file.take(MAX_SIZE + 1).read_to_end(&mut bytes)?;
        }
        if bytes.len() as u64 > MAX_SIZE {
            return Err(RecordError::TooLarge);
        }
        let contents = parse(&bytes, genesis, from)?;
        let is_new = !existed && bytes.is_empty();
        let is_blank = is_only_a_heading(&bytes);
        let lacks_a_payment = contents.times.keys().any(|it| !contents.intents.contains_key(it));
        let is_short = bytes.is_empty() || contents.length < bytes.len() || lacks_a_payment;
        let is_torn = is_short && !is_new && !is_blank;
        let prefix = match bytes[..contents.length].last() {
            None => format!("{FORMAT} {genesis} {from}\n"),
            Some(b'\n') => String::new(),
            Some(_) => "\n".into(),
        };
        let file = file.filter(|_| access == Access::Write);
        let cut = Some(contents.length as u64);
        let title = contents.title;
        let (entries, intents) = match_rows(contents, rows).into_iter().unzip();
        let mut record = Self { file, prefix, cut, is_torn, title, entries };
        // The heading tells a record of nothing from one that was emptied.
        if is_new && access == Access::Write {
            record.append("")?;
        }
        Ok((record, intents))
    }

    /// Whether the file is empty or ends within a row's lines, so that payments may be missing from it.
    pub fn is_torn(&self) -> bool {
        self.is_torn
    }

    /// Whether the row with this index was sent, and had other cells then.
    pub fn has_changed(&self, index: usize) -> bool {
        let entry = &self.entries[index];
        entry.nonce.is_some() && entry.recorded_cells.is_some_and(|it| Some(it) != entry.cells)
    }

    /// Whether the row with this index was sent by release 0.2.0, which did not note its other cells.
    pub fn lacks_cells(&self, index: usize) -> bool {
        let entry = &self.entries[index];
        entry.nonce.is_some() && entry.recorded_cells.is_none()
    }

    /// Whether rows were sent under another title. One that was only added counts if it has a date.
    pub fn had_other_title(&self, title: &Title) -> bool {
        let has_sent = self.entries.iter().any(|entry| entry.nonce.is_some());
        let is_other = match self.title {
            _ if title.digest == Hash::ZERO => false,
            Some(Hash::ZERO) => title.is_dated,
            Some(recorded) => recorded != title.digest,
            None => false,
        };
        has_sent && is_other
    }

    /// When the row with this index was sent. Release 0.2.0 did not note that.
    pub fn sent_at_ms(&self, index: usize) -> Option<u64> {
        self.entries[index].sent_at_ms
    }

    /// Notes the title, and the other cells of the sent rows, as they are in the sheet.
    pub fn accept_sheet(&mut self, title: &Title) -> io::Result<()> {
        let sent = self.entries.iter_mut().filter(|entry| entry.nonce.is_some());
        let mut text: String = sent.map(Entry::note_cells).collect();
        if self.title.replace(title.digest) != Some(title.digest) {
            text += &format!("title {}\n", title.digest);
        }
        if text.is_empty() { Ok(()) } else { self.append(&text) }
    }

    fn append(&mut self, lines: &str) -> io::Result<()> {
        let file = self.file.as_mut().ok_or(io::ErrorKind::ReadOnlyFilesystem)?;
        if let Some(length) = self.cut.take() {
            file.set_len(length)?;
            file.seek(SeekFrom::End(0))?;
        }
        let text = std::mem::take(&mut self.prefix) + lines;
        file.write_all(text.as_bytes())?;
        file.sync_data()
    }
}

impl Entry {
    /// The line that brings the record's digest up to date, or nothing.
    fn note_cells(&mut self) -> String {
        let Some(cells) = self.cells.filter(|cells| Some(*cells) != self.recorded_cells) else {
            return String::new();
        };
        self.recorded_cells = Some(cells);
        format!("{} cells {cells}\n", self.number)
    }

    /// The lines that go before a signature, if that is its first with this nonce.
    fn note_sending(&mut self, nonce: u64) -> String {
        if self.nonce.replace(nonce) == Some(nonce) {
            return String::new();
        }
        let cells = self.note_cells();
        format!("{cells}{} at {}\n", self.number, zpu_support::time::unix_ms())
    }
}

impl Journal for Record {
    fn store(&mut self, notes: &[(usize, Note)]) -> io::Result<()> {
        let mut text = String::new();
        for (index, note) in notes {
            // Later intents, such as those that fill gaps, are not the batch's.
            let Some(entry) = self.entries.get_mut(*index) else { continue };
            let number = entry.number;
            let written = match note {
                Note::Signed(payment) => {
                    text += &entry.note_sending(payment.nonce);
                    writeln!(text, "{number} {}", hex::encode(payment.to_bytes()))
                }
                Note::Mined(id, block) => {
                    writeln!(text, "{number} mined {id} {} {}", block.height, block.hash)
                }
            };
            written.map_err(io::Error::other)?;
        }
        self.append(&text)
    }
}

fn open_file(path: &Path, access: Access) -> Result<Option<File>, RecordError> {
    if access == Access::Read {
        return match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => Ok(Some(other?)),
        };
    }
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => RecordError::InUse,
        TryLockError::Error(error) => error.into(),
    })?;
    // The name must outlast a power cut too. Not every system lets a folder be opened.
    if let Some(folder) = fs::canonicalize(path)?.parent()
        && let Ok(folder) = File::open(folder)
    {
        folder.sync_all().ok();
    }
    Ok(Some(file))
}

/// Gives each row a recorded intent with its terms that no other row has, or a new one. Rows whose
/// other cells are as recorded choose first.
fn match_rows(contents: Contents, rows: &[Row]) -> Vec<(Entry, Intent)> {
    let Contents { intents: mut recorded, cells, times, .. } = contents;
    let mut next_number = recorded.last_key_value().map_or(0, |(number, _)| number + 1);
    let mut found = vec![None; rows.len()];
    for compares_cells in [true, false] {
        let mut by_terms = HashMap::<_, VecDeque<usize>>::new();
        for (number, intent) in &recorded {
            let digest = cells.get(number).copied().filter(|_| compares_cells);
            by_terms.entry((intent.to(), intent.amount(), digest)).or_default().push_back(*number);
        }
        for (row, known) in rows.iter().zip(&mut found).filter(|(_, known)| known.is_none()) {
            let terms = (row.to, row.amount, compares_cells.then_some(row.other_cells));
            let number = by_terms.get_mut(&terms).and_then(VecDeque::pop_front);
            *known = number.and_then(|number| recorded.remove_entry(&number));
        }
    }
    let entry = |number: usize, intent: &Intent, row: Option<&Row>| Entry {
        number,
        nonce: intent.nonce(),
        sent_at_ms: times.get(&number).copied(),
        recorded_cells: cells.get(&number).copied(),
        cells: row.map(|row| row.other_cells),
    };
    let mut matched = Vec::new();
    for (row, known) in rows.iter().zip(found) {
        let (number, intent) = known.unwrap_or((next_number, Intent::new(row.to, row.amount)));
        next_number = next_number.max(number + 1);
        matched.push((entry(number, &intent, Some(row)), intent));
    }
    for (number, intent) in recorded {
        matched.push((entry(number, &intent, None), intent.withdrawn()));
    }
    matched
}

#[cfg(test)]
mod tests {
    use zpu_consensus::Terms;
    use zpu_genesis::dev_key;

    use super::*;

    const GENESIS: Hash = Hash([1; 32]);

    fn row(amount: u64) -> Row {
        Row { number: 0, to: Address([7; 32]), amount, other_cells: Hash([0; 32]), is_dated: false }
    }

    fn open(path: &Path, amounts: &[u64]) -> Result<(Record, Vec<Intent>), RecordError> {
        let rows: Vec<_> = amounts.iter().copied().map(row).collect();
        Record::open(path, Access::Write, GENESIS, dev_key(1).address(), &rows)
    }

    fn signed(amount: u64, nonce: u64) -> Note {
        let payment = dev_key(1)
            .transfer(&GENESIS, Terms { to: row(amount).to, amount, fee: 100_000, nonce });
        Note::Signed(payment.verify(&GENESIS).unwrap())
    }

    fn nonces(path: &Path, amounts: &[u64]) -> Vec<Option<u64>> {
        open(path, amounts).unwrap().1.iter().map(Intent::nonce).collect()
    }

    /// A record of the amounts 5 and 6, with the nonces 0 and 1.
    fn two_rows(path: &Path) -> String {
        let (mut record, _) = open(path, &[5, 6]).unwrap();
        record.store(&[(0, signed(5, 0)), (1, signed(6, 1))]).unwrap();
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn rows_find_their_intents_in_any_order_and_an_equal_row_is_a_new_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        two_rows(file.path());
        assert_eq!(nonces(file.path(), &[7, 6, 5, 5]), [None, Some(1), Some(0), None]);
        assert_eq!(nonces(file.path(), &[6]), [Some(1), Some(0)]);
        open(file.path(), &[5, 5, 6]).unwrap().0.store(&[(1, signed(5, 2))]).unwrap();
        assert_eq!(nonces(file.path(), &[6, 5, 5]), [Some(1), Some(0), Some(2)]);
    }

    #[test]
    fn a_record_cut_anywhere_keeps_every_whole_line_and_can_be_added_to() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = two_rows(file.path());
        let ends: Vec<_> = text.match_indices('\n').map(|(end, _)| end).collect();
        let near_ends = ends.iter().flat_map(|end| [end - 1, *end, end + 1]);
        for length in (0..text.len()).step_by(53).chain(near_ends) {
            fs::write(file.path(), &text[..length]).unwrap();
            open(file.path(), &[5, 6, 7]).unwrap().0.store(&[(2, signed(7, 9))]).unwrap();
            let kept = |line: usize, nonce| (length >= ends[line]).then_some(nonce);
            assert_eq!(nonces(file.path(), &[5, 6, 7]), [kept(3, 0), kept(6, 1), Some(9)]);
        }
    }

    #[test]
    fn a_record_that_an_editor_saved_opens_and_a_damaged_or_foreign_one_is_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = two_rows(file.path());
        fs::write(file.path(), format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))).unwrap();
        assert_eq!(nonces(file.path(), &[5, 6]), [Some(0), Some(1)]);

        let other_key = dev_key(2).address().to_string();
        for (wrong, cause) in [
            (text.replacen("a08601", "a18601", 1), "line 4 is damaged"),
            (text.replace(&dev_key(1).address().to_string(), &other_key), "another key"),
            ("address,amount".into(), "not the record"),
        ] {
            fs::write(file.path(), &wrong).unwrap();
            let error = open(file.path(), &[5, 6]).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
            assert_eq!(fs::read_to_string(file.path()).unwrap(), wrong);
        }
    }
}
