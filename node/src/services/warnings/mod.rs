//! The one place for whatever needs the operator.
//!
//! No warning is stored. Each is a function of what is true now, which is asked again for every
//! status, and so a warning cannot outlive its cause. To add one, write such a function in the
//! file of its subject, give it a row in `kinds.rs`, and describe it in `docs/node.md`.

mod chain;
mod clock;
mod kinds;
mod machine;
mod mining;
mod peers;
mod pins;
mod service;
mod snapshots;
mod sources;
mod upgrades;

pub(crate) use self::{kinds::codes, service::Warnings};
