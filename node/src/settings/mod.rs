//! Settings from flags, variables and the config file, and their defaults.

mod explorer;
mod layers;
pub(crate) mod logging;
mod remote_spec;
mod sync_mode;
mod test_hooks;
mod values;

pub(crate) use self::remote_spec::RemoteSpec;
pub use self::sync_mode::SyncMode;
pub(crate) use self::values::{PEER_PORT, Settings, Usage};
