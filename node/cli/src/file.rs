//! Small files that hold secrets.

use std::{
    fs::{self, File, OpenOptions},
    io::Write,
    path::Path,
};

use anyhow::{Context, Result};
use zeroize::Zeroizing;

/// A key file has under 600 bytes.
const MAX_SIZE: u64 = 16 * zpu_plumbing::file::KIB;

/// Reads text, however an editor saved it. `kind` names the file in errors.
pub(crate) fn read(path: &Path, kind: &str) -> Result<Zeroizing<String>> {
    let read = || {
        let bytes = Zeroizing::new(zpu_plumbing::file::read(path, MAX_SIZE)?);
        anyhow::Ok(Zeroizing::new(zpu_genesis::text::decode(&bytes)?))
    };
    read().with_context(|| format!("cannot read the {kind} {}", path.display()))
}

/// Writes a file that only its owner can read, durably. It never replaces one.
pub(crate) fn create(path: &Path, text: &str) -> Result<()> {
    let context = || format!("cannot write {}", path.display());
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.open(path).with_context(context)?;
    if let Err(error) = writeln!(file, "{text}").and_then(|()| file.sync_all()) {
        let _ = fs::remove_file(path);
        return Err(error).with_context(context);
    }
    // Makes the name durable too, on systems that let a folder be opened.
    let folder =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Whether users other than its owner have any right to the file.
pub(crate) fn is_shared(path: &Path) -> bool {
    #[cfg(unix)]
    return fs::metadata(path)
        .is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0);
    #[cfg(not(unix))]
    false
}
