//! The database, on RocksDB and in memory, and chain files.

mod blocks;
mod chain_file;
mod folder;
mod readers;
mod statistics;
mod support;
mod upgrades;
