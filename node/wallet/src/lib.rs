//! ZPU's wallet: keys, sheets of payments, and the payer. It neither prompts nor prints.

pub mod checks;
mod error;
pub mod fees;
pub mod keys;
pub mod node;
pub mod payer;
pub mod session;
pub mod sheet;
pub mod view;
pub mod viewer;

pub use error::Error;
