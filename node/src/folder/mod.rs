//! One chain's data folder: its lock, its database and the small files beside that.
//!
//! Each file is read with a limit on its size, so that a wrong one cannot fill the memory.

mod catch_up;
mod farm;
mod files;
mod peers;
mod pins;
mod steward;
mod upgrades;

pub(crate) use self::{
    catch_up::CatchUp,
    files::{Cookie, Folder, RUNNING},
};
