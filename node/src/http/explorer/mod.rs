//! `--explorer`: a second listener, for the world.
//!
//! It has only the routes that strangers may have, so no token or header can open another there. It
//! has its own connections, memory and threads, and those threads give way to the node's others. So
//! a crowd slows only itself.

mod guard;
mod start;

pub(crate) use self::start::{Explorer, ExplorerConfig};
