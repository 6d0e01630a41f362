//! Small files that hold secrets.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use zeroize::Zeroizing;
use zpu_plumbing::text;

/// A backup or a signed payment has under 1,000 bytes.
const MAX_SIZE: u64 = 16 * zpu_plumbing::file::KIB;

/// Reads text, however an editor saved it. `kind` names the file in errors.
pub(crate) fn read(path: &Path, kind: &str) -> Result<Zeroizing<String>> {
    let read = || {
        let bytes = Zeroizing::new(zpu_plumbing::file::read(path, MAX_SIZE)?);
        anyhow::Ok(Zeroizing::new(text::decode(&bytes).context(text::NOT_TEXT)?))
    };
    read().with_context(|| format!("cannot read the {kind} {}", path.display()))
}

/// Reads all of stdin likewise.
pub(crate) fn read_stdin() -> Result<Zeroizing<String>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_SIZE as usize + 2));
    io::stdin().take(MAX_SIZE + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(bytes.len() as u64 <= MAX_SIZE, "stdin has too much, above {MAX_SIZE} bytes");
    Ok(Zeroizing::new(text::decode(&bytes).context("stdin is not UTF-8 or UTF-16 text")?))
}

/// Spares the user a prompt whose answer [`create`] would throw away.
pub(crate) fn ensure_absent(path: &Path) -> Result<()> {
    ensure!(
        path.symlink_metadata().is_err(),
        "{} exists already, and is left as it is: choose another name",
        path.display()
    );
    Ok(())
}

/// Writes a file that only its owner can read, durably, and whole or not at all. It never replaces one.
pub(crate) fn create(path: &Path, text: &str) -> Result<()> {
    write(path, text, |file| file.persist_noclobber(path))
}

/// Likewise, in place of the file that is there, or that a link there leads to.
pub(crate) fn replace(path: &Path, text: &str) -> Result<()> {
    let path = fs::canonicalize(path).with_context(|| format!("cannot find {}", path.display()))?;
    write(&path, text, |file| file.persist(&path))
}

fn write(
    path: &Path,
    text: &str,
    name: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> Result<()> {
    let write = || {
        let mut file = NamedTempFile::new_in(folder_of(path))?;
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        name(file).map_err(io::Error::from)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    sync_name(path);
    Ok(())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a new file's name durable, on systems that let a folder be opened.
fn sync_name(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

/// Whether users other than its owner have any right to the file.
#[cfg(unix)]
pub(crate) fn is_shared(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0)
}

/// On Windows a file has the rights of its folder, and a user's own folders are private.
#[cfg(not(unix))]
pub(crate) fn is_shared(_: &Path) -> bool {
    false
}
