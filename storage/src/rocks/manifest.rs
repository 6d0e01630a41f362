//! A manifest whose last write a power cut has torn.
//!
//! RocksDB accepts a manifest that ends inside a record, but not one whose last record is partly
//! zeros. Nothing relies on that record, as it was never synced, so it can be cut off.

use std::{
    io::{self, Write},
    path::Path,
};

use zpu_support::durable;
use zpu_support::file::{KIB, MIB, read, read_text};

/// The file is made of blocks of this size, and no record's fragment crosses from one to the next.
const BLOCK: usize = 32 << 10;
/// A fragment starts with its masked CRC-32C, its length as a `u16`, and its type.
const HEADER: usize = 7;
const CRC_MASK: u32 = 0xa282_ead8;
/// Disks lose whole sectors, so lost bytes end at one's end, or at the file's.
const SECTOR: usize = 512;
/// One write is far smaller. Damage further from the end is not a torn write.
const MAX_TORN: usize = 1 << 20;
/// RocksDB starts a new manifest at each opening, and adds about a kilobyte for each flush.
const MAX_SIZE: u64 = 256 * MIB;

/// The current manifest, without its torn end.
pub(super) struct RepairedManifest {
    name: String,
    bytes: Vec<u8>,
}

impl RepairedManifest {
    /// `None` if the manifest in `folder` is not torn.
    pub(super) fn of(folder: &Path) -> Option<Self> {
        let name = read_text(&folder.join("CURRENT"), KIB).ok()?.trim().to_owned();
        name.strip_prefix("MANIFEST-")?.parse::<u64>().ok()?;
        let mut bytes = read(&folder.join(&name), MAX_SIZE).ok()?;
        bytes.truncate(torn_at(&bytes)?);
        Some(Self { name, bytes })
    }

    /// Puts it in the place of the one in `folder`, and leaves other links to that one as they are.
    pub(super) fn install(&self, folder: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&self.bytes)?;
        file.as_file().set_permissions(folder.join(&self.name).metadata()?.permissions())?;
        durable::install(file, &folder.join(&self.name))?;
        Ok(())
    }
}

/// Where the first bad fragment starts, if lost sectors explain it.
fn torn_at(bytes: &[u8]) -> Option<usize> {
    let mut start = 0;
    loop {
        if BLOCK - start % BLOCK < HEADER {
            start = start.next_multiple_of(BLOCK);
        }
        let (crc, rest) = bytes.get(start..)?.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let checked = rest.get(..1 + usize::from(u16::from_le_bytes(*length)))?;
        let end = start + HEADER - 1 + checked.len();
        if crc32c::crc32c(checked).rotate_right(15).wrapping_add(CRC_MASK)
            != u32::from_le_bytes(*crc)
        {
            let is_lost = |zero: usize| {
                let sector_end = bytes.len().min((zero + 1).next_multiple_of(SECTOR));
                bytes[zero..sector_end].iter().all(|&byte| byte == 0)
            };
            let is_torn = bytes.len() - start <= MAX_TORN && (start..end).any(is_lost);
            return if is_torn { Some(start) } else { None };
        }
        start = end;
    }
}
