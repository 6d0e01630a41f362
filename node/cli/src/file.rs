//! Small files that hold secrets.

use std::{
    fs,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use zeroize::Zeroizing;
use zpu_support::{durable, text};

/// A backup or a signed payment has under 1,000 bytes.
const MAX_SIZE: u64 = 16 * zpu_support::file::KIB;

/// Reads text, however an editor saved it. `kind` names the file in errors.
pub(crate) fn read(path: &Path, kind: &str) -> Result<Zeroizing<String>> {
    let read = || {
        let bytes = Zeroizing::new(zpu_support::file::read(path, MAX_SIZE)?);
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
    durable::create(path, &as_line(text)).with_context(|| cannot_write(path))?;
    Ok(())
}

/// Likewise, in place of the file that is there, or that a link there leads to.
pub(crate) fn replace(path: &Path, text: &str) -> Result<()> {
    let path = fs::canonicalize(path).with_context(|| format!("cannot find {}", path.display()))?;
    durable::replace(&path, &as_line(text)).with_context(|| cannot_write(&path))?;
    Ok(())
}

/// The text and a line end, in memory that is wiped, as the text may be a secret.
fn as_line(text: &str) -> Zeroizing<Vec<u8>> {
    Zeroizing::new([text.as_bytes(), b"\n"].concat())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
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
