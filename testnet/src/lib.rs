//! Local ZPU networks: valid chains built in memory, and real nodes run as processes.
//!
//! ```
//! use zpu_testnet::{ChainBuilder, easy_params};
//!
//! let mut chain = ChainBuilder::new(&easy_params());
//! chain.grow(5);
//! let mut fork = chain.clone();
//! let payment = chain.payment(0, zpu_consensus::Address([7; 32]), 1000);
//! chain.push(vec![payment]);
//! fork.grow(2);
//! assert!(fork.tip().outweighs(chain.tip()));
//! ```

mod builder;
mod devnet;
mod head;
mod launch;
mod node;
mod wait;

pub use builder::{ChainBuilder, FEE, easy_params, easy_spec};
#[doc(hidden)]
pub use devnet::devnet_main;
pub use launch::{Launch, binary, command};
pub use node::{Node, Signal};
pub use wait::{PATIENCE, wait_for, wait_for_condition, wait_until};
