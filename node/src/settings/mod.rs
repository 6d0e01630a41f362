//! Settings from flags, variables and the config file, and their defaults.

mod layers;
pub(crate) mod logging;
mod test_hooks;
mod values;

pub(crate) use self::values::{PEER_PORT, Settings, SyncMode, Usage};
