//! What the caller supplies for one run of a kernel: its grid, its arguments and the card's memory.

/// A card's global memory.
pub trait Memory {
    /// The bytes at an address, if they all lie in one allocation.
    fn bytes(&mut self, address: u64, length: usize) -> Option<&mut [u8]>;
}

/// What the host gives the driver to start a kernel.
#[derive(Debug, Clone, Copy)]
pub struct Launch<'a> {
    /// The length of the grid, which has one dimension.
    pub blocks: u32,
    /// The threads of each block.
    pub threads: u32,
    /// The dynamic shared memory of each block.
    pub shared_bytes: u32,
    /// A value for each parameter.
    pub arguments: &'a [u64],
}
