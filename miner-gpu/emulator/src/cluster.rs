//! A cluster is the blocks that run together. This holds what their warps share, which is memory
//! and barriers, and says when a waiting warp may go on.

use std::collections::BTreeMap;

use crate::{
    Fault, Memory, Result,
    barriers::{PhaseBarrier, ThreadBarrier},
    require,
    shared::Shared,
};

pub(crate) struct Block {
    pub shared: Shared,
    pub thread_barriers: [ThreadBarrier; 16],
    /// Its `mbarrier`s, by their addresses.
    pub barriers: BTreeMap<usize, PhaseBarrier>,
    /// The registers that its warps have given up with `setmaxnreg`, counted for one thread of
    /// each.
    pub spare_registers: u32,
    pub running_warps: usize,
}

impl Block {
    pub(crate) fn barrier(&mut self, address: usize) -> Result<&mut PhaseBarrier> {
        self.barriers
            .get_mut(&address)
            .ok_or_else(|| Fault("a barrier is used that is not initialised".into()))
    }
}

pub(crate) struct Cluster<'a> {
    pub global: &'a mut dyn Memory,
    pub blocks: Vec<Block>,
    pub thread_barrier: ThreadBarrier,
}

/// What a warp is waiting for. `rank` names its block.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    BlockBarrier { rank: usize, name: usize, round: u64 },
    ClusterBarrier { round: u64 },
    Phase { rank: usize, barrier: usize, parity: bool },
    Registers { rank: usize, count: u32 },
}

impl Cluster<'_> {
    /// The block that an address or a mask names. A block whose warps have all ended is an error,
    /// since its memory is gone.
    pub(crate) fn block(&mut self, rank: usize) -> Result<&mut Block> {
        match self.blocks.get_mut(rank) {
            Some(block) if block.running_warps > 0 => Ok(block),
            _ => Err(Fault("a block is used that has ended, or is not in the cluster".into())),
        }
    }

    /// Whether what a warp waits for has happened.
    pub(crate) fn is_over(&self, wait: Wait) -> bool {
        match wait {
            Wait::BlockBarrier { rank, name, round } => {
                self.blocks[rank].thread_barriers[name].round > round
            }
            Wait::ClusterBarrier { round } => self.thread_barrier.round > round,
            Wait::Phase { rank, barrier, parity } => {
                self.blocks[rank].barriers.get(&barrier).is_none_or(|found| found.parity != parity)
            }
            Wait::Registers { rank, count } => self.blocks[rank].spare_registers >= count,
        }
    }
}

/// Bytes of global memory, at an address that must be a multiple of `alignment`.
pub(crate) fn global(
    memory: &mut dyn Memory,
    address: u64,
    length: usize,
    alignment: usize,
) -> Result<&mut [u8]> {
    require!(address as usize & (alignment - 1) == 0, "an access to global memory is misaligned");
    memory
        .bytes(address, length)
        .ok_or_else(|| Fault("an access is outside every allocation".into()))
}
