//! Reads the lines of a record, and tells a last line that a crash has cut from a damaged one.

use std::collections::{BTreeMap, HashMap};

use zpu_consensus::{Address, Hash, Transaction};

use super::format::{FIRST_FORMAT, FORMAT, RecordError, check_heading};
use crate::{
    node::BlockId,
    payer::{Intent, Note},
};

/// Stands for a line that is not text.
const UNREADABLE: &str = "?";

/// What a record says. Each map is by the number of an intent.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) intents: BTreeMap<usize, Intent>,
    pub(super) cells: HashMap<usize, Hash>,
    pub(super) times: HashMap<usize, u64>,
    pub(super) title: Option<Hash>,
    /// How many bytes count. The rest is a line that was cut short.
    pub(super) length: usize,
}

/// Such a record is left by a run that sent nothing, and binds the sheet to no key or chain.
pub(super) fn is_only_a_heading(bytes: &[u8]) -> bool {
    let first_line_end = bytes.iter().position(|byte| *byte == b'\n');
    bytes.starts_with(FORMAT.as_bytes()) && first_line_end == Some(bytes.len() - 1)
}

/// Reads the record of what `from` pays on this chain. Only its last line may be incomplete.
pub(super) fn parse(bytes: &[u8], genesis: Hash, from: Address) -> Result<Contents, RecordError> {
    let mut contents = Contents::default();
    if is_only_a_heading(bytes) {
        return Ok(contents);
    }
    for (index, raw) in bytes.split_inclusive(|byte| *byte == b'\n').enumerate() {
        // After a power cut, a file may end in zeros.
        let length = raw.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        let text = zpu_support::text::decode(&raw[..length]);
        let line = text.as_deref().unwrap_or(UNREADABLE);
        let words: Vec<_> = line.split_whitespace().collect();
        let read = match index {
            0 => check_heading(&words, genesis, from),
            _ if words.is_empty() => Ok(()),
            _ => read_note(&words, genesis, from, &mut contents)
                .ok_or(RecordError::Damaged(index + 1)),
        };
        let is_start_of = |format| format!("{format} {genesis} {from}").starts_with(line);
        let may_be_cut = index > 0 || is_start_of(FORMAT) || is_start_of(FIRST_FORMAT);
        // A time that has lost digits still reads as one.
        let may_be_whole = read.is_ok() && !raw.ends_with(b"\0") && words.get(1) != Some(&"at");
        let is_cut = !raw.ends_with(b"\n") && may_be_cut && !may_be_whole;
        if is_cut {
            break;
        }
        read?;
        contents.length += raw.len();
    }
    Ok(contents)
}

/// Adds a line other than the first to `contents`. It is `None` if the line is damaged.
fn read_note(words: &[&str], genesis: Hash, from: Address, contents: &mut Contents) -> Option<()> {
    if let ["title", digest] = words {
        contents.title = Some(digest.parse().ok()?);
        return Some(());
    }
    let intents = &mut contents.intents;
    let (number, rest) = words.split_first()?;
    let number = number.parse::<u32>().ok()? as usize;
    let note = match *rest {
        ["cells", digest] => {
            contents.cells.insert(number, digest.parse().ok()?);
            return Some(());
        }
        ["at", time] => {
            contents.times.insert(number, time.parse().ok()?);
            return Some(());
        }
        ["mined", id, height, hash] => {
            let block = BlockId { height: height.parse().ok()?, hash: hash.parse().ok()? };
            Note::Mined(id.parse().ok()?, block)
        }
        [raw] => {
            let payment = Transaction::decode(&hex::decode(raw).ok()?).ok()?;
            let payment = payment.verify(&genesis).ok()?;
            let intent =
                intents.entry(number).or_insert_with(|| Intent::new(payment.to, payment.amount));
            if payment.from != from
                || payment.to != intent.to()
                || payment.amount != intent.amount()
            {
                return None;
            }
            Note::Signed(payment)
        }
        _ => return None,
    };
    intents.get_mut(&number)?.recall(note);
    Some(())
}
