//! ZPU's worker pool and mining back ends.
//!
//! A [`Pool`] takes [`Work`] from any source, spreads it over the CPU, the GPUs or outside
//! workers, confirms their winners on the CPU and hands them back:
//!
//! ```
//! use std::{sync::mpsc, time::Duration};
//! use zpu_miner_gpu::{Backend, MiningSettings, Pool, Verdict, Work};
//!
//! let (sender, solutions) = mpsc::channel();
//! let mut settings = MiningSettings::default();
//! settings.backend = Some(Backend::Cpu);
//! let pool = Pool::launch(&settings, move |solution| {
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
//!
//! The modules are layers, and each uses only those below it:
//!
//! ```text
//! cli                commands and their output
//! pool               supervises workers, paces their jobs, confirms winners
//! qualify            trials, fingerprints, and the choice of devices and paths
//! worker, checks     the line protocol's two ends; selftest, bench and trial of an engine
//! cpu, gpu           engines, and finding their devices
//! engine, settings   the Engine trait, jobs, and the flags
//! ```

mod checks;
mod cli;
mod cpu;
mod engine;
mod error;
mod gpu;
mod line;
mod pool;
mod qualify;
mod settings;
mod size;
mod statistics;
mod worker;

#[doc(hidden)]
pub use cli::miner_main;
pub use error::Error;
pub use pool::{
    DeviceState, DeviceStatus, FoundBlock, FoundBlockState, Pool, PoolStatus, Shares, Solution,
    Verdict, Work,
};
pub use qualify::serve::run_pool_worker;
pub use settings::{Backend, GpuPath, MiningSettings};
pub use size::ByteSize;
