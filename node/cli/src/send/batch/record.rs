//! What a batch has signed, noted on disk before it is sent.
//!
//! The first line says which batch it is. Each later one is a payment's place in the batch and its
//! transaction in hex; a later line for the same place replaces an earlier one.

use std::{
    collections::HashMap,
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use zpu_consensus::{Address, Hash, Transaction, encode};
use zpu_plumbing::file::MIB;

use super::sheet::Payment;

const FORMAT: &str = "zpu-batch-1";
/// Room for the largest batch, signed many times over.
const MAX_SIZE: u64 = 64 * MIB;

pub(super) struct Record {
    /// Locked, so that two runs cannot both pay.
    file: File,
    heading: Option<String>,
    pub(super) signed: HashMap<usize, Transaction>,
}

impl Record {
    pub(super) fn open(
        path: &Path,
        genesis: Hash,
        from: Address,
        payments: &[Payment],
    ) -> Result<Self> {
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.try_lock().map_err(|_| anyhow!("another zpu-cli is paying this batch"))?;
        crate::file::sync_name(path);
        let mut text = String::new();
        (&mut file).take(MAX_SIZE).read_to_string(&mut text)?;

        let terms: Vec<_> = payments.iter().map(|payment| (payment.to, payment.amount)).collect();
        let heading =
            format!("{FORMAT} {genesis} {from} {}", Hash::tagged("zpu/batch/", &[&encode(&terms)]));
        // A line that a crash cut short was never sent.
        let whole = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
        let mut lines = whole.lines();
        let first = lines.next();
        ensure!(
            first.map_or(heading.starts_with(&text), |first| first == heading),
            "it is of other payments, another key or another chain. To finish that batch, put its rows back. \
             To pay all of this one as new, move the record away"
        );
        let entry = |line: &str| {
            let (place, raw) = line.split_once(' ')?;
            let (place, signed) =
                (place.parse().ok()?, Transaction::decode(&hex::decode(raw).ok()?).ok()?);
            (terms.get(place) == Some(&(signed.to, signed.amount))).then_some((place, signed))
        };
        let signed = lines.map(entry).collect::<Option<_>>().context("it is damaged")?;
        file.set_len(whole.len() as u64)?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self { file, heading: first.is_none().then_some(heading), signed })
    }

    pub(super) fn note(&mut self, place: usize, transaction: &Transaction) -> Result<()> {
        let heading = self.heading.take().map(|heading| heading + "\n").unwrap_or_default();
        let line = format!("{heading}{place} {}\n", hex::encode(encode(transaction)));
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.context("cannot write the batch's record")?;
        self.signed.insert(place, transaction.clone());
        Ok(())
    }
}
