//! What the node asks of the operating system: random bytes, and room for open files and on the disk.

use std::path::Path;

use anyhow::anyhow;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The node works within 256 open files, and takes more where it may.
pub(crate) fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
}

/// How many files the process may have open.
pub(crate) fn file_limit() -> usize {
    let current = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // No budget needs more, and sums of shares cannot overflow.
    current.min(1 << 20) as usize
}

/// The room that is left for this user on the disk of `path`, if the system tells.
pub(crate) fn free_bytes(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok()?;
    // Some file systems report no size at all.
    if disk.f_blocks == 0 {
        return None;
    }
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Bytes that nobody can foresee.
pub(crate) fn random_seed() -> anyhow::Result<[u8; 32]> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)
        .map_err(|error| anyhow!("the system gives no random bytes: {error}"))?;
    Ok(seed)
}
