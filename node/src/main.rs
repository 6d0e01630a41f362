//! `zpu-node`.

fn main() -> std::process::ExitCode {
    zpu_node::main()
}
