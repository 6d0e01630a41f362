//! `census`: who is on the network, as a table, JSON, CSV or a DNS zone.

mod command;
mod rows;
mod sheet;
mod summary;
mod table;
mod zone;

pub(crate) use self::command::Census;
