//! `zpu-node`.

use std::process::ExitCode;

fn main() {
    let code = zpu_node::main();
    let status = (0..=2).find(|&status| code == ExitCode::from(status)).unwrap_or(1);
    // An ordinary exit destroys RocksDB's statics, and a thread that still holds a database aborts.
    signal_hook::low_level::exit(status.into())
}
