//! `zpu-node`.

use std::process::ExitCode;

fn main() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    zpu_node::fix_allocator_thresholds();
    let code = zpu_node::main();
    // An `ExitCode` does not tell its number, and can only be compared.
    let status = (0..=2).find(|&status| code == ExitCode::from(status)).unwrap_or(1);
    // An ordinary exit destroys RocksDB's statics, and a thread that still holds a database aborts.
    signal_hook::low_level::exit(status.into())
}
