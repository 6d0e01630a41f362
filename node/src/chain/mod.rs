//! The one way in for every block and payment, whatever its source.
//!
//! A [`Chain`] joins the ledger to the mempool. Nothing outside this folder reaches either of them
//! but through it, or through a [`ChainReader`].

mod announcement;
mod arrivals;
mod batch;
mod check;
mod following;
mod import;
mod payments;
mod peers;
mod reader;
mod reverted;
mod saving;
mod state;
mod stores;
mod writes;

pub(crate) use self::{announcement::announcement, reader::ChainReader, state::Notice};
pub use self::{import::ImportError, state::Chain};
