//! ZPU's wallet: keys, sheets of payments, and the payer. It neither prompts nor prints.

pub mod checks;
mod error;
pub mod keys;
pub mod node;
pub mod sheet;

pub use error::Error;
