//! The values of `--profile`, which `up` and `generate` both take.

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Profile {
    /// The small proof of work
    Dev,
    /// The production proof of work
    V01,
}
