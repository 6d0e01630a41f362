//! A tensor map describes a matrix in global memory, and the size of the tiles that bulk copies
//! take from it. This builds such maps, and finds the tile that a copy asks for.

use crate::{
    Result,
    cluster::{Cluster, global},
    decode::MapField,
    program::Register,
    require,
    shared::{PIECE, offset_of},
    warp::Warp,
};

pub(crate) const MAP_BYTES: usize = 128;

/// Each width of a tile, in bytes, with the swizzle mode that is made for it.
const SWIZZLES: [(u64, u64); 3] = [(32, 1), (64, 2), (128, 3)];

/// Which of a tensor map's sixteen 64-bit slots holds a field. A card's own layout is opaque, but
/// like a card's this one is built in shared memory and read from global memory.
fn slot(field: MapField, dimension: usize) -> usize {
    2 * field as usize + dimension
}

/// `tensormap.replace`: writes one field of a map in shared memory.
pub(crate) fn set_field(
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

/// Copies a map to global memory. The operands are its address there, and that in shared memory.
pub(crate) fn publish(warp: &Warp, cluster: &mut Cluster, operands: &[Register]) -> Result<()> {
    let map = global(cluster.global, warp.address(operands, 0), MAP_BYTES, MAP_BYTES)?;
    let source = offset_of(warp.address(&operands[2..], 0));
    for (index, piece) in map.chunks_mut(PIECE).enumerate() {
        piece
            .copy_from_slice(cluster.blocks[warp.rank].shared.read(source + index * PIECE, PIECE)?);
    }
    Ok(())
}

/// The column and the row at which a tile starts.
pub(crate) struct Corner {
    pub x: u64,
    pub y: u64,
}

/// A rectangle of a matrix of bytes in global memory.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    /// The address of its first byte.
    pub address: u64,
    /// The bytes from the start of one row to the next.
    pub stride: u64,
    pub width: usize,
    pub height: usize,
}

impl Tile {
    pub(crate) fn of_map(map: &[u8], corner: Corner) -> Result<Self> {
        let Corner { x, y } = corner;
        let (slots, _) = map.as_chunks();
        let read = |field, dimension| u64::from_le_bytes(slots[slot(field, dimension)]);
        let both = |field| [0, 1].map(|dimension| read(field, dimension));
        let [width, height] = both(MapField::BoxSize);
        let [columns, rows] = both(MapField::Size);
        let address = read(MapField::Address, 0);
        let stride = read(MapField::Stride, 0);
        // The field of the rank holds one less than the number of dimensions.
        require!(
            read(MapField::Rank, 0) == 1
                && both(MapField::ElementStride) == [1, 1]
                && (1..=256).contains(&height)
                && (address | stride).is_multiple_of(16)
                && SWIZZLES.contains(&(width, read(MapField::Swizzle, 0))),
            "a tensor map is not that of a swizzled matrix"
        );
        // A card would fill the rest with zeros, which no kernel of ours means to ask for.
        require!(x + width <= columns && y + height <= rows, "a tile lies outside its tensor");
        let address = address + y * stride + x;
        Ok(Self { address, stride, width: width as usize, height: height as usize })
    }
}
