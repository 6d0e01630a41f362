//! Runs the compiled PTX of ZPU's kernels on the CPU, so that they are checked without a card.
//!
//! It does whatever a card is allowed to do. Warps run in a random order and at uneven speeds,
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
mod fault;
mod ffi;
mod launch;
mod program;
mod schedule;
mod shared;
mod syntax;
mod tensor;
mod tensor_map;
mod transfers;
mod warp;

pub use built::ptx_of;
pub use fault::Fault;
use fault::{Result, require};
pub use launch::{Launch, Memory};
pub use program::Program;
pub use schedule::run;
