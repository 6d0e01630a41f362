//! Copies from global to shared memory that run in the background.

use std::collections::VecDeque;

use crate::{
    Result,
    cluster::{Cluster, global},
    decode::MapField,
    program::Register,
    require,
    shared::{PIECE, offset_of, swizzle},
    warp::{Mask, Warp, lanes},
};

const MAP_BYTES: usize = 128;

/// A warp's `cp.async` copies. Each lands only when it is waited for, the latest that it may.
#[derive(Default)]
pub(crate) struct ThreadCopies {
    /// Where each piece goes, and where it comes from unless it is zeros.
    open: Vec<(usize, Option<u64>)>,
    committed: VecDeque<Vec<(usize, Option<u64>)>>,
}

impl ThreadCopies {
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
            self.open.push((target, source));
        }
        Ok(())
    }

    pub(crate) fn commit(&mut self) {
        self.committed.push_back(std::mem::take(&mut self.open));
    }

    /// Lands all but the last `pending` groups.
    pub(crate) fn wait(
        &mut self,
        cluster: &mut Cluster,
        rank: usize,
        pending: usize,
    ) -> Result<()> {
        let due = self.committed.len().saturating_sub(pending);
        for (target, source) in self.committed.drain(..due).flatten() {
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

/// Which of a tensor map's sixteen 64-bit slots holds a field. A card's own layout is opaque, but
/// like a card's this one is built in shared memory and read from global memory.
fn slot(field: MapField, dimension: usize) -> usize {
    2 * field as usize + dimension
}

pub(crate) fn set_map_field(
    warp: &Warp,
    cluster: &mut Cluster,
    field: MapField,
    operands: &[Register],
    lane: usize,
) -> Result<()> {
    // After the address come the dimension, if the field has one for each, and the value.
    let has_dimension = operands.len() == 4;
    let dimension = if has_dimension { warp.values[operands[2]][lane] as usize } else { 0 };
    let source = if has_dimension { operands[3] } else { operands[2] };
    let value = warp.values[source][lane];
    require!(dimension < 2, "a tensor map of more than two dimensions is not emulated");
    let is_wide = matches!(field, MapField::Address | MapField::Stride);
    let value = if is_wide { value } else { value & 0xffff_ffff };
    let address = offset_of(warp.address(operands, lane)) + 8 * slot(field, dimension);
    cluster.blocks[warp.rank].shared.write(address, 8)?.copy_from_slice(&value.to_le_bytes());
    Ok(())
}

pub(crate) fn publish_map(warp: &Warp, cluster: &mut Cluster, operands: &[Register]) -> Result<()> {
    let map = global(cluster.global, warp.address(operands, 0), MAP_BYTES, MAP_BYTES)?;
    let source = offset_of(warp.address(&operands[2..], 0));
    for (index, piece) in map.chunks_mut(PIECE).enumerate() {
        piece
            .copy_from_slice(cluster.blocks[warp.rank].shared.read(source + index * PIECE, PIECE)?);
    }
    Ok(())
}

/// The column and the row at which a tile starts.
struct Corner {
    x: u64,
    y: u64,
}

/// A box of a matrix of bytes.
#[derive(Clone, Copy)]
struct Tile {
    corner: u64,
    stride: u64,
    width: usize,
    height: usize,
}

impl Tile {
    fn of_map(map: &[u8], Corner { x, y }: Corner) -> Result<Self> {
        let slots = map.as_chunks().0;
        let read = |field, dimension| u64::from_le_bytes(slots[slot(field, dimension)]);
        let both = |field| [0, 1].map(|dimension| read(field, dimension));
        let [width, height] = both(MapField::BoxSize);
        let [columns, rows] = both(MapField::Size);
        let address = read(MapField::Address, 0);
        let stride = read(MapField::Stride, 0);
        require!(
            read(MapField::Rank, 0) == 1
                && both(MapField::ElementStride) == [1, 1]
                && (1..=256).contains(&height)
                && (address | stride).is_multiple_of(16)
                && [(32, 1), (64, 2), (128, 3)].contains(&(width, read(MapField::Swizzle, 0))),
            "a tensor map is not that of a swizzled matrix"
        );
        // A card would fill the rest with zeros, which no kernel of ours means to ask for.
        require!(x + width <= columns && y + height <= rows, "a tile lies outside its tensor");
        let corner = address + y * stride + x;
        Ok(Self { corner, stride, width: width as usize, height: height as usize })
    }
}

/// A bulk copy to one block, on its way.
pub(crate) struct BulkCopy {
    tile: Tile,
    rank: usize,
    target: usize,
    barrier: usize,
}

impl BulkCopy {
    /// One copy, or for a multicast one to each block of its mask.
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
        let Tile { corner, stride, width, height } = self.tile;
        for row in 0..height {
            let bytes = global(cluster.global, corner + row as u64 * stride, width, PIECE)?;
            for (index, piece) in bytes.chunks(PIECE).enumerate() {
                let target = swizzle(self.target + row * width + index * PIECE, width);
                cluster.blocks[self.rank].shared.land(target, piece);
            }
        }
        cluster.block(self.rank)?.barrier(self.barrier)?.receive(width * height);
        Ok(())
    }
}
