//! The file of every found block, one JSON object a line. It is only ever added to.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::PathBuf,
};

use zpu_support::durable;

use super::found::Found;

/// A line has about 300 bytes. A longer one is damage, and is read in pieces of this size.
const MAX_LINE: u64 = 4096;

/// A found block, and the offset in the file at which its line ends.
#[derive(Clone)]
pub(super) struct Line {
    pub(super) found: Found,
    pub(super) end: u64,
}

#[derive(Clone)]
pub(super) struct Journal {
    path: PathBuf,
    /// The length of the file.
    written: u64,
    /// What the disk has not taken yet.
    unwritten: Vec<u8>,
}

impl Journal {
    /// The file is made when the first block is found.
    pub(super) fn open(path: PathBuf) -> io::Result<Self> {
        let mut journal = Self { path, written: 0, unwritten: Vec::new() };
        let mut file = match File::open(&journal.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(journal),
            file => file?,
        };
        journal.written = file.metadata()?.len();
        if journal.written > 0 {
            let mut last_byte = [0];
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last_byte)?;
            // A line that a power cut has torn must not spoil the next.
            if last_byte != *b"\n" {
                journal.unwritten.push(b'\n');
            }
        }
        Ok(journal)
    }

    /// Its length in bytes, with what is still to be written.
    pub(super) fn end(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    /// Adds a block. It does not wait for the disk, but a kill of the process cannot lose the line.
    pub(super) fn append(&mut self, found: &Found) {
        serde_json::to_writer(&mut self.unwritten, found).expect("it has only text as keys");
        self.unwritten.push(b'\n');
        if let Err(error) = self.flush() {
            tracing::warn!("cannot write {}, and will try again: {error}", self.path.display());
        }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let mut file = File::options().write(true).create(true).truncate(false).open(&self.path)?;
        file.seek(SeekFrom::Start(self.written))?;
        file.write_all(&self.unwritten)?;
        self.written = self.end();
        self.unwritten.clear();
        Ok(())
    }

    /// Waits until the disk has all that has been flushed.
    pub(super) fn sync(&self) -> io::Result<()> {
        if self.written > 0 {
            File::options().write(true).open(&self.path)?.sync_data()?;
            durable::sync_name(&self.path)?;
        }
        Ok(())
    }

    /// Gives each line within these bytes of the file.
    pub(super) fn read(
        &self,
        bytes: Range<u64>,
        mut visit: impl FnMut(Line) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(bytes.start))?;
        let mut lines = BufReader::new(file.take(bytes.end - bytes.start));
        let mut end = bytes.start;
        let mut damaged = 0;
        let mut line = Vec::new();
        while lines.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
            end += line.len() as u64;
            match serde_json::from_slice(&line) {
                Ok(found) => visit(Line { found, end })?,
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(_) => damaged += 1,
            }
            line.clear();
        }
        if damaged > 0 {
            tracing::warn!(lines = damaged, "passing over damage in {}", self.path.display());
        }
        Ok(())
    }
}
