//! Holds a block's shared memory. It tracks the copies and products that use each piece in the
//! background, and refuses an access that would race with one.

use std::ops::Range;

use crate::{Result, require};

/// Where dynamic shared memory starts: the first KiB is the system's.
pub(crate) const BASE: usize = 1024;

/// Copies and products work on pieces of this many bytes, and swizzles move them whole.
pub(crate) const PIECE: usize = 16;

/// An address in shared memory has 32 bits. The low ones, this many, are the offset within a block,
/// and the others are the block's rank in its cluster.
const OFFSET_BITS: u32 = 24;

/// The address of an offset in the shared memory of the block of this rank.
pub(crate) fn address_in(rank: u64, offset: usize) -> u64 {
    (rank << OFFSET_BITS) | offset as u64
}

/// The block of the cluster that an address is in.
pub(crate) fn rank_of(address: u64) -> usize {
    (address as u32 >> OFFSET_BITS) as usize
}

/// Where an address is within its block.
pub(crate) fn offset_of(address: u64) -> usize {
    address as usize % (1 << OFFSET_BITS)
}

/// Where a byte really is, in a tile whose rows of `width` bytes are swizzled across the banks.
///
/// The number of its piece within the row is XORed with the low bits of the number of its line of
/// 128 bytes.
pub(crate) fn swizzle(address: usize, width: usize) -> usize {
    let line = address / 128;
    let pieces_in_row = width / PIECE;
    address ^ ((line & (pieces_in_row - 1)) * PIECE)
}

/// What is using a piece in the background.
#[derive(Clone, Copy, Default)]
struct Users {
    /// A copy into it has started and has not completed.
    is_landing: bool,
    /// How many products may still be reading it.
    products: u8,
}

pub(crate) struct Shared {
    bytes: Vec<u8>,
    users: Vec<Users>,
}

impl Shared {
    /// Memory that holds what an earlier block might have left.
    pub(crate) fn new(length: usize, random: &mut fastrand::Rng) -> Self {
        let mut bytes = vec![0; BASE + length];
        random.fill(&mut bytes);
        Self { users: vec![Users::default(); bytes.len().div_ceil(PIECE)], bytes }
    }

    /// Checks an access, which is never wider than a piece, and so lies in one if it is aligned.
    fn range(&self, address: usize, length: usize) -> Result<Range<usize>> {
        require!(
            address >= BASE && address + length <= self.bytes.len(),
            "an access is outside the block's shared memory"
        );
        require!(address & (length - 1) == 0, "an access to shared memory is misaligned");
        require!(
            !self.users[address / PIECE].is_landing,
            "shared memory is used before its copy has landed"
        );
        Ok(address..address + length)
    }

    pub(crate) fn read(&self, address: usize, length: usize) -> Result<&[u8]> {
        Ok(&self.bytes[self.range(address, length)?])
    }

    pub(crate) fn write(&mut self, address: usize, length: usize) -> Result<&mut [u8]> {
        let range = self.range(address, length)?;
        require!(
            self.users[address / PIECE].products == 0,
            "shared memory is overwritten under a product"
        );
        Ok(&mut self.bytes[range])
    }

    /// Refuses every access to a piece until [`Self::land`].
    pub(crate) fn start_copy(&mut self, address: usize) -> Result<()> {
        self.write(address, PIECE)?;
        self.users[address / PIECE].is_landing = true;
        Ok(())
    }

    /// Completes a copy into a piece.
    pub(crate) fn land(&mut self, address: usize, piece: &[u8]) {
        self.bytes[address..][..PIECE].copy_from_slice(piece);
        self.users[address / PIECE].is_landing = false;
    }

    /// Reads a piece, and refuses writes to it until [`Self::end_product`].
    pub(crate) fn start_product(&mut self, address: usize) -> Result<&[u8]> {
        let range = self.range(address, PIECE)?;
        self.users[address / PIECE].products += 1;
        Ok(&self.bytes[range])
    }

    pub(crate) fn end_product(&mut self, address: usize) {
        self.users[address / PIECE].products -= 1;
    }
}
