//! Records whether the node has ever caught up with the network.
//!
//! A node tells its peers whether it has, and a newcomer counts as synced only beside a peer that
//! says so. The record lets a network come back after all its nodes have been stopped.

use zpu_support::file::{KIB, read_text};

use super::files::{CATCH_UP, Folder};

/// Whether the node has caught up in this run or an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CatchUp {
    Done,
    NotYet,
}

impl CatchUp {
    fn text(self) -> &'static str {
        match self {
            Self::Done => "has caught up",
            Self::NotYet => "has never caught up",
        }
    }
}

impl Folder {
    /// A folder without the record is from a backup or from a release that kept none. It counts as
    /// caught up if it has blocks.
    pub(crate) fn catch_up(&self, tip_height: u64) -> CatchUp {
        match self.load(CATCH_UP, |path| read_text(path, KIB)) {
            Some(text) if text.trim() == CatchUp::Done.text() => CatchUp::Done,
            None if tip_height > 0 => CatchUp::Done,
            Some(_) | None => CatchUp::NotYet,
        }
    }

    pub(crate) fn save_catch_up(&self, catch_up: CatchUp) {
        self.save(CATCH_UP, format!("{}\n", catch_up.text()).as_bytes());
    }
}
