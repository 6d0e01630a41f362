//! ZPU's wallet and remote miner.
