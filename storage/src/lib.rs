//! ZPU's blocks, accounts and indexes in RocksDB.
