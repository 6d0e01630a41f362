//! `zpu-devnet`, which runs local networks. Its code is in the library, beside what the tests share.

fn main() -> std::process::ExitCode {
    zpu_testnet::devnet_main()
}
