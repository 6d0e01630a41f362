//! `zpu-devnet`.

fn main() -> std::process::ExitCode {
    zpu_testnet::devnet_main()
}
