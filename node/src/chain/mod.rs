//! The one way in for every block and payment, whatever its source.
//!
//! A [`Chain`] joins the ledger to the mempool. Nothing outside this folder reaches either of them
//! but through it, or through a [`ChainReader`].

mod announcement;
mod arrivals;
mod batch;
mod check;
mod contradiction;
mod following;
mod import;
mod payments;
mod peers;
mod pin_settings;
mod pin_sources;
mod pins;
mod reader;
mod reverted;
mod saving;
mod state;
mod stores;
mod tips;
mod writes;

pub(crate) use self::{announcement::announcement, reader::ChainReader, state::Notice};
pub use self::{
    import::ImportError,
    pin_settings::{PinSettings, PinsError},
    state::Chain,
};
