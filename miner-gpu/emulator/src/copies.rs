//! Carries out the copies from global to shared memory that run in the background. A copy *lands*
//! when its bytes arrive.

use std::collections::VecDeque;

use crate::{
    Result,
    cluster::{Cluster, global},
    program::Register,
    require,
    shared::{PIECE, offset_of, swizzle},
    tensor_map::{Corner, MAP_BYTES, Tile},
    warp::{Mask, Warp, lanes},
};

/// One thread's copy of one piece.
struct PieceCopy {
    /// Where it goes in the block's shared memory.
    target: usize,
    /// Where it comes from in global memory, or `None` if it is filled with zeros.
    source: Option<u64>,
}

/// A warp's `cp.async` copies. Each completes only when it is waited for, which is the latest that
/// a card may complete it.
#[derive(Default)]
pub(crate) struct ThreadCopies {
    /// The copies since the last commit.
    open: Vec<PieceCopy>,
    /// The committed groups, oldest first.
    committed: VecDeque<Vec<PieceCopy>>,
}

impl ThreadCopies {
    /// The operands are the target's address, the source's address, the bytes to write, and the
    /// bytes to read.
    pub(crate) fn start(
        &mut self,
        warp: &Warp,
        cluster: &mut Cluster,
        operands: &[Register],
        threads: Mask,
    ) -> Result<()> {
        for lane in lanes(threads) {
            let length = warp.values[operands[4]][lane] as u32;
            let read = warp.values[operands[5]][lane] as u32;
            require!(length == 16 && [0, 16].contains(&read), "a partial copy is not emulated");
            let target = offset_of(warp.address(operands, lane));
            cluster.blocks[warp.rank].shared.start_copy(target)?;
            let source = if read > 0 { Some(warp.address(&operands[2..], lane)) } else { None };
            self.open.push(PieceCopy { target, source });
        }
        Ok(())
    }

    pub(crate) fn commit(&mut self) {
        self.committed.push_back(std::mem::take(&mut self.open));
    }

    /// Completes all but the last `pending` groups.
    pub(crate) fn wait(
        &mut self,
        cluster: &mut Cluster,
        rank: usize,
        pending: usize,
    ) -> Result<()> {
        let due = self.committed.len().saturating_sub(pending);
        for PieceCopy { target, source } in self.committed.drain(..due).flatten() {
            let piece = match source {
                Some(source) => &*global(cluster.global, source, PIECE, PIECE)?,
                None => &[0; PIECE],
            };
            cluster.blocks[rank].shared.land(target, piece);
        }
        Ok(())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.open.is_empty() && self.committed.iter().all(Vec::is_empty)
    }
}

/// A bulk copy to one block, on its way.
pub(crate) struct BulkCopy {
    tile: Tile,
    /// The block that it goes to.
    rank: usize,
    /// The offsets, in that block's shared memory, of its bytes and of the barrier that counts
    /// them.
    target: usize,
    barrier: usize,
}

impl BulkCopy {
    /// Starts one copy, or for a multicast one to each block of its mask.
    ///
    /// The operands are the target's address, the tensor map, the tile's column and row, the
    /// barrier's address, and for a multicast the mask.
    pub(crate) fn start(
        warp: &Warp,
        cluster: &mut Cluster,
        operands: &[Register],
        lane: usize,
    ) -> Result<Vec<Self>> {
        let value = |index: usize| warp.values[operands[index]][lane];
        let map = global(cluster.global, value(2), MAP_BYTES, MAP_BYTES)?;
        let corner = Corner { x: value(3) & 0xffff_ffff, y: value(4) & 0xffff_ffff };
        let tile = Tile::of_map(map, corner)?;
        let target = offset_of(warp.address(operands, lane));
        let barrier = offset_of(warp.address(&operands[5..], lane));
        require!(target.is_multiple_of(128), "a bulk copy's target is misaligned");
        let blocks = if operands.len() > 7 { value(7) as u16 } else { 1 << warp.rank };
        let start = |rank| {
            let shared = &mut cluster.block(rank)?.shared;
            for piece in (target..target + tile.width * tile.height).step_by(PIECE) {
                shared.start_copy(swizzle(piece, tile.width))?;
            }
            Ok(Self { tile, rank, target, barrier })
        };
        lanes(blocks.into()).map(start).collect()
    }

    pub(crate) fn land(self, cluster: &mut Cluster) -> Result<()> {
        let Tile { address, stride, width, height } = self.tile;
        for row in 0..height {
            let bytes = global(cluster.global, address + row as u64 * stride, width, PIECE)?;
            for (index, piece) in bytes.chunks(PIECE).enumerate() {
                let target = swizzle(self.target + row * width + index * PIECE, width);
                cluster.blocks[self.rank].shared.land(target, piece);
            }
        }
        cluster.block(self.rank)?.barrier(self.barrier)?.receive(width * height);
        Ok(())
    }
}
