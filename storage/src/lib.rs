//! ZPU's blocks, accounts and indexes in RocksDB.
//!
//! Readers hold a [`View`], a snapshot that never waits for the writer. The writer collects its
//! changes in an [`Edit`], which [`Store::commit`] makes visible all at once or not at all.

mod backend;
pub mod chain_file;
mod edit;
mod error;
mod folder;
mod history;
mod memory;
mod migrations;
mod receipt;
mod rocks;
mod schema;
mod scratch;
mod store;
mod view;
mod writes;

pub use edit::Edit;
pub use error::StoreError;
pub use history::{HistoryItem, Position};
pub use memory::MemoryDisk;
pub use receipt::Receipt;
pub use schema::Reorganisation;
pub use scratch::Scratch;
pub use store::{Durability, Store};
pub use view::{Audit, View};
