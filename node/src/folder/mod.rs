//! One chain's data folder.

mod files;
mod peers;

pub(crate) use self::files::{Cookie, Folder, RUNNING};
