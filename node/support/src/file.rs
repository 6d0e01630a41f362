//! The one way to read a whole file.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::text;

/// 2^10 bytes.
pub const KIB: u64 = 1 << 10;
/// 2^20 bytes.
pub const MIB: u64 = 1 << 20;
/// Up to this size the buffer never grows, which would leave copies of a secret behind.
const FIRST_BUFFER: u64 = 16 * KIB;

/// Reads a file, a pipe or a device, and refuses one of more than `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = || {
        let limit = match limit {
            MIB.. => format!("{} MiB", limit / MIB),
            _ => format!("{} KiB", limit / KIB),
        };
        io::Error::new(io::ErrorKind::FileTooLarge, format!("it is too large, above {limit}"))
    };
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size.max(FIRST_BUFFER) as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Like [`read`], for text as [`text::decode`] takes it.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let not_text = || io::Error::new(io::ErrorKind::InvalidData, text::NOT_TEXT);
    text::decode(&read(path, limit)?).ok_or_else(not_text)
}

/// Puts the home folder in place of a leading `~`, where no shell has.
///
/// A path that exists as it is written stays, because release 0.1.0 made folders named `~`.
pub fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) if !path.exists() => home.join(rest),
        _ => path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_holds_at_its_boundary_and_for_a_file_without_an_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(KIB).unwrap();
        assert_eq!(read(file.path(), KIB).unwrap().len(), 1024);
        file.as_file().set_len(KIB + 1).unwrap();
        for path in [file.path(), Path::new("/dev/zero")] {
            assert_eq!(read(path, KIB).unwrap_err().to_string(), "it is too large, above 1 KiB");
        }
    }
}
