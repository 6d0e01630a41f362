//! The commands that do one thing and exit.

mod accounts;
mod census;
mod db;
mod db_check;
mod files;
mod genesis;
mod genesis_new;
mod report;
mod resync;
mod rewind;
mod stored;
mod update_spec;

pub(crate) use self::{
    accounts::Accounts,
    census::Census,
    db::Db,
    files::{Replace, export, import},
    genesis::Genesis,
    report::{Report, complain},
    resync::resync,
};
