//! One chain's data folder.

mod farm;
mod files;
mod peers;
mod pins;
mod steward;
mod upgrades;

pub(crate) use self::files::{Cookie, Folder, RUNNING};
