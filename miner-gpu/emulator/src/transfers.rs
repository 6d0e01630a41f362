//! Moves values between registers and memory, and between a warp's threads.

use crate::{
    Result,
    arithmetic::Kind,
    cluster::{Cluster, global},
    decode::Space,
    program::Register,
    require,
    shared::offset_of,
    warp::{Mask, Warp, lanes},
};

/// Reads a little-endian number of up to eight bytes.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| (value << 8) | u64::from(byte))
}

/// `ld`. The operands are one register or a vector of them, and then the address.
pub(crate) fn load(
    warp: &mut Warp,
    cluster: &mut Cluster,
    space: Space,
    kind: Kind,
    operands: &[Register],
    threads: Mask,
) -> Result<()> {
    let (targets, place) = operands.split_at(operands.len() - 2);
    let width = kind.bits as usize / 8;
    let length = width * targets.len();
    for lane in lanes(threads) {
        let address = warp.address(place, lane);
        let bytes = match space {
            Space::Global => global(cluster.global, address, length, length)?,
            Space::Shared => cluster.blocks[warp.rank].shared.read(offset_of(address), length)?,
        };
        for (index, &target) in targets.iter().enumerate() {
            warp.values[target][lane] = kind.extend(number(&bytes[index * width..][..width]));
        }
    }
    Ok(())
}

/// `st`. The operands are the address, and then one register or a vector of them.
pub(crate) fn store(
    warp: &Warp,
    cluster: &mut Cluster,
    space: Space,
    kind: Kind,
    operands: &[Register],
    threads: Mask,
) -> Result<()> {
    let (place, sources) = operands.split_at(2);
    let width = kind.bits as usize / 8;
    let length = width * sources.len();
    for lane in lanes(threads) {
        let address = warp.address(place, lane);
        let bytes = match space {
            Space::Global => global(cluster.global, address, length, length)?,
            Space::Shared => cluster.blocks[warp.rank].shared.write(offset_of(address), length)?,
        };
        for (bytes, &source) in bytes.chunks_mut(width).zip(sources) {
            bytes.copy_from_slice(&warp.values[source][lane].to_le_bytes()[..width]);
        }
    }
    Ok(())
}

/// `atom.add` of 32 bits. The operands are the register for the old value, the address, and the
/// number to add.
pub(crate) fn atomic_add(
    warp: &mut Warp,
    cluster: &mut Cluster,
    operands: &[Register],
    threads: Mask,
) -> Result<()> {
    for lane in lanes(threads) {
        let bytes = global(cluster.global, warp.address(&operands[1..], lane), 4, 4)?;
        let old = number(bytes);
        let new = old.wrapping_add(warp.values[operands[3]][lane]);
        bytes.copy_from_slice(&new.to_le_bytes()[..4]);
        warp.values[operands[0]][lane] = old;
    }
    Ok(())
}

/// `ldmatrix`. Thread `8m + r` gives the address of row `r` of matrix `m`. Thread `4r + q` gets
/// word `q` of that row, in the register of that matrix.
pub(crate) fn load_matrices(
    warp: &mut Warp,
    cluster: &Cluster,
    operands: &[Register],
) -> Result<()> {
    let (targets, place) = operands.split_at(operands.len() - 2);
    let rows: [usize; 32] = std::array::from_fn(|lane| offset_of(warp.address(place, lane)));
    for (&target, rows) in targets.iter().zip(rows.chunks(8)) {
        for (words, &row) in warp.values[target].chunks_mut(4).zip(rows) {
            let bytes = cluster.blocks[warp.rank].shared.read(row, 16)?;
            for (word, bytes) in words.iter_mut().zip(bytes.chunks(4)) {
                *word = number(bytes);
            }
        }
    }
    Ok(())
}

/// The reverse of [`load_matrices`].
pub(crate) fn store_matrices(
    warp: &Warp,
    cluster: &mut Cluster,
    operands: &[Register],
) -> Result<()> {
    let (place, sources) = operands.split_at(2);
    for (matrix, &source) in sources.iter().enumerate() {
        for (row, words) in warp.values[source].chunks(4).enumerate() {
            let address = offset_of(warp.address(place, 8 * matrix + row));
            let bytes = cluster.blocks[warp.rank].shared.write(address, 16)?;
            for (bytes, word) in bytes.chunks_mut(4).zip(words) {
                bytes.copy_from_slice(&word.to_le_bytes()[..4]);
            }
        }
    }
    Ok(())
}

/// `shfl.idx`. The operands are the result, the source, the lane to read from, and the last lane.
pub(crate) fn shuffle(warp: &mut Warp, operands: &[Register]) -> Result<()> {
    require!(warp.uniform(operands[3])? == 31, "a shuffle within part of a warp is not emulated");
    let sources = warp.values[operands[1]];
    warp.values[operands[0]] = warp.values[operands[2]].map(|lane| sources[lane as usize & 31]);
    Ok(())
}

/// Joins the other operands into the first, which has so many `bits`. The lowest part comes first.
pub(crate) fn pack(warp: &mut Warp, bits: u32, operands: &[Register], threads: Mask) {
    let width = bits / (operands.len() as u32 - 1);
    let packed = std::array::from_fn(|lane| {
        let parts = operands[1..].iter().map(|&part| warp.values[part][lane] & ((1 << width) - 1));
        parts.rfold(0, |whole, part| (whole << width) | part)
    });
    warp.write(operands[0], threads, &packed);
}

/// Splits the last operand, which has so many `bits`, among the others.
pub(crate) fn unpack(warp: &mut Warp, bits: u32, operands: &[Register], threads: Mask) {
    let (parts, whole) = operands.split_at(operands.len() - 1);
    let width = bits as usize / parts.len();
    let whole = warp.values[whole[0]];
    for (index, &part) in parts.iter().enumerate() {
        warp.write(part, threads, &whole.map(|value| value >> (index * width)));
    }
}
