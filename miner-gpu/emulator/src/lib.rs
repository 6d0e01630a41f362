//! Runs the compiled PTX of ZPU's kernels on the CPU, so that they are checked without a card.
//!
//! It takes the liberties that a card may take. Warps run in a random order and at uneven speeds,
//! copies land late, and products read their operands for as long as they are allowed to. Whatever
//! would be a race, a hang or a stray access on a card is a [`Fault`] or a wrong result here.
//!
//! It is one reading of the PTX manual, and knows only the instructions that our kernels have. It
//! ignores memory fences, and shows nothing of the assembler or of speed.

mod arithmetic;
mod barriers;
mod built;
mod cluster;
mod copies;
mod decode;
mod dots;
mod execute;
mod ffi;
mod program;
mod schedule;
mod shared;
mod syntax;
mod tensor;
mod transfers;
mod warp;

pub use built::ptx_of;
pub use program::Program;

/// Why a kernel cannot be read, or what it did that a card would not forgive.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(String);

type Result<T> = std::result::Result<T, Fault>;

/// Returns a [`Fault`] with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Fault(format!($($message)+)));
        }
    };
}
use require;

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

/// Runs a kernel to its end. The seed settles the order of everything that has none.
pub fn run(program: &Program, launch: Launch, memory: &mut dyn Memory, seed: u64) -> Result<()> {
    let (threads, size) = (program.threads, program.cluster);
    require!(launch.threads == threads, "a block has {} threads, not {threads}", launch.threads);
    require!(
        launch.blocks > 0 && launch.blocks.is_multiple_of(size),
        "a grid of {} blocks is not made of clusters of {size}",
        launch.blocks
    );
    let (given, wanted) = (launch.arguments.len(), program.parameter_bytes().len());
    require!(given == wanted, "there are {given} arguments for {wanted} parameters");

    let mut random = fastrand::Rng::with_seed(seed);
    let mut firsts: Vec<u32> = (0..launch.blocks).step_by(size as usize).collect();
    random.shuffle(&mut firsts);
    firsts
        .into_iter()
        .try_for_each(|first| schedule::run_cluster(program, launch, first, memory, &mut random))
}
