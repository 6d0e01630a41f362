//! Finds the machine's GPUs, lists the paths that each has, and opens one as an engine. A path is
//! one way to multiply on a card, such as our own kernels or the vendor's library.

mod address;
mod card;
pub(crate) mod desktop;
mod drivers;
mod encoding;
mod engine;
mod headroom;
mod monitor;
mod native;
mod paths;
mod pipeline;
mod portable;
mod probe;
pub(crate) mod sensors;
mod soak;
mod survey;
mod vulkan;

pub(crate) use card::Gpu;
pub(crate) use engine::GpuEngine;
pub(crate) use monitor::open_samples;
pub(crate) use probe::{Operands, Probe, Timing, Workload};
pub(crate) use survey::Survey;
