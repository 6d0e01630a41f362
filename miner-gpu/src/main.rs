//! `zpu-miner`: a worker for any pool, and the tools that check and time a device.

fn main() -> std::process::ExitCode {
    zpu_miner_gpu::miner_main()
}
