//! The commands that do one thing and exit.

mod db;
mod files;
mod genesis;
mod report;
mod resync;

pub(crate) use self::{
    db::Db,
    files::{export, import},
    genesis::Genesis,
    report::{Report, complain},
    resync::resync,
};
