//! ZPU's wallet: keys, sheets of payments, and the payer. It neither prompts nor prints.

pub mod keys;
pub mod sheet;
