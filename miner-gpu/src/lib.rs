//! ZPU's worker pool and mining back ends.
//!
//! A [`Pool`] takes [`Work`] from any source, spreads it over the CPU, the GPUs or outside
//! workers, confirms their winners on the CPU and hands them back:
//!
//! ```
//! use std::{sync::mpsc, time::Duration};
//! use zpu_miner_gpu::{Backend, MiningArgs, Pool, Verdict, Work};
//!
//! let (sender, solutions) = mpsc::channel();
//! let args = MiningArgs { backend: Some(Backend::Cpu), ..MiningArgs::default() };
//! let pool = Pool::start(&args, move |solution| {
//!     let _ = sender.send(solution);
//!     Verdict::Accepted { block_hash: [1; 32] }
//! })?;
//! pool.set_work(Some(Work {
//!     id: 7,
//!     height: 1,
//!     parent: [0; 32],
//!     profile: zpu_pow::Profile::DEV,
//!     epoch_seed: [2; 32],
//!     next_epoch_seed: None,
//!     challenge: [3; 32],
//!     target: [0x10; 32],
//! }));
//! assert_eq!(solutions.recv_timeout(Duration::from_secs(60))?.work_id, 7);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod ahead;
mod args;
mod checks;
mod cli;
mod cpu;
mod engine;
mod error;
mod gpu;
mod pool;
mod protocol;
mod select;
mod size;
mod worker;

pub use args::{Backend, Gemm, MiningArgs};
#[doc(hidden)]
pub use cli::miner_main;
pub use error::Error;
pub use pool::{
    DeviceState, DeviceStatus, Fate, FoundBlock, Pool, PoolStatus, Solution, Verdict, Work,
};
pub use size::ByteSize;
pub use worker::run_worker;
