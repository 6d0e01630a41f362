//! A note of the last tip that the disk has confirmed.
//!
//! After a crash, RocksDB opens at the last commit that its log holds whole, and does not say
//! whether there were more. The note lies outside the log, and so can tell.

use std::{
    fs::File,
    io::{self, Seek, Write},
    path::Path,
};

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Entry, Hash, encode};
use zpu_support::file::{KIB, read};

/// Holds a [`Receipt`] and its hash. It is written after the sync and never synced itself, so it
/// may lag behind the database, but is ahead of it only if the disk has lost what it confirmed.
pub(crate) const RECEIPT: &str = "ZPU.synced";

/// A tip that was on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Receipt {
    /// Its height.
    pub height: u64,
    /// The work up to it.
    pub total_work: u128,
}

impl Receipt {
    fn checksum(&self) -> Hash {
        Hash::tagged("zpu/receipt/", &[&encode(self)])
    }

    /// The one in a database's folder, unless it is missing or torn.
    pub(crate) fn read(folder: &Path) -> Option<Self> {
        let bytes = read(&folder.join(RECEIPT), KIB).ok()?;
        let (receipt, checksum): (Self, Hash) = borsh::from_slice(&bytes).ok()?;
        if receipt.checksum() == checksum { Some(receipt) } else { None }
    }

    pub(crate) fn open(folder: &Path) -> io::Result<File> {
        File::options().create(true).write(true).truncate(false).open(folder.join(RECEIPT))
    }

    pub(crate) fn write(mut file: &File, tip: &Entry) -> io::Result<()> {
        let receipt = Self { height: tip.height(), total_work: tip.total_work };
        file.rewind()?;
        file.write_all(&encode(&(receipt, receipt.checksum())))
    }
}
