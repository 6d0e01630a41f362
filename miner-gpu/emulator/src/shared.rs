//! A block's shared memory, which knows what is being copied into it and multiplied out of it.

use std::ops::Range;

use crate::{Result, require};

/// Where dynamic shared memory starts: the first KiB is the system's.
pub(crate) const BASE: usize = 1024;

/// Copies and products work on pieces of this many bytes, and swizzles move them whole.
pub(crate) const PIECE: usize = 16;

/// The block of the cluster that an address is in.
pub(crate) fn rank_of(address: u64) -> usize {
    address as u32 as usize >> 24
}

/// Where an address is within its block.
pub(crate) fn offset_of(address: u64) -> usize {
    address as usize & 0xff_ffff
}

/// Where a byte really is, in a tile whose rows of `width` bytes are swizzled across the banks.
pub(crate) fn swizzle(address: usize, width: usize) -> usize {
    address ^ (address >> 7 & (width / PIECE - 1)) << 4
}

/// What is using a piece in the background.
#[derive(Clone, Copy, Default)]
struct Users {
    is_landing: bool,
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

    /// Closes a piece to everything until [`Self::land`].
    pub(crate) fn start_copy(&mut self, address: usize) -> Result<()> {
        self.write(address, PIECE)?;
        self.users[address / PIECE].is_landing = true;
        Ok(())
    }

    pub(crate) fn land(&mut self, address: usize, piece: &[u8]) {
        self.bytes[address..][..PIECE].copy_from_slice(piece);
        self.users[address / PIECE].is_landing = false;
    }

    /// Reads a piece, and closes it to writers until [`Self::end_product`].
    pub(crate) fn start_product(&mut self, address: usize) -> Result<&[u8]> {
        let range = self.range(address, PIECE)?;
        self.users[address / PIECE].products += 1;
        Ok(&self.bytes[range])
    }

    pub(crate) fn end_product(&mut self, address: usize) {
        self.users[address / PIECE].products -= 1;
    }
}
