//! ZPU's blocks, accounts and indexes in RocksDB.
//!
//! Readers hold a [`View`], a snapshot that never waits for the writer. The writer collects its
//! changes in an [`Edit`], which [`Store::commit`] makes visible all at once or not at all.

mod audit;
mod backend;
mod backup;
mod branches;
pub mod chain_file;
mod earlier_accounts;
mod edit;
mod error;
mod files;
mod folder;
mod format;
mod history;
mod memory;
mod migrations;
mod receipt;
mod resources;
mod rewind;
mod rocks;
mod schema;
mod scratch;
mod slots;
mod spare;
mod staging;
pub mod statistics;
mod store;
mod upgrades;
mod view;
mod volume;
mod writes;

pub use audit::Audit;
pub use backend::Durability;
pub use edit::Edit;
pub use error::StoreError;
pub use history::{HistoryItem, Position};
pub use memory::MemoryDisk;
pub use receipt::Receipt;
pub use resources::{Lifetime, Resources};
pub use schema::Reorganisation;
pub use scratch::Scratch;
pub use spare::OldDatabase;
pub use staging::Staging;
pub use store::{DiskUsage, Reclaimer, Store};
pub use view::View;
