//! Misbehaving peers over real libp2p on loopback, against `zpu-node` processes.

/// Makes two tests of each scenario: one on the dev proof of work that never asserts on speed,
/// and a long one on the production proof of work that gives an honest block one second.
macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::arena::Mode;

            #[test]
            fn is_survived() -> anyhow::Result<()> {
                super::$name(Mode::Patient)
            }

            #[test]
            #[ignore = "asserts on speed: run it alone, on an idle machine"]
            fn long_is_survived_promptly() -> anyhow::Result<()> {
                super::$name(Mode::Timed)
            }
        }
    )*};
}

mod arena;
mod bodies;
mod checkpoints;
mod crowd;
mod floods;
mod headers;
mod namespaces;
mod outside;
mod payments;
mod peer;
mod raw;
mod streams;
mod syncing;
