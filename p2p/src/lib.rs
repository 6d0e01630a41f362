//! ZPU's wire protocol, discovery, gossip and sync.
