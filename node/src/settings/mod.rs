//! Settings from flags, variables and the config file, and their defaults.

mod chain;
mod layers;
pub(crate) mod logging;
mod peers;
mod remote_spec;
mod servers;
mod sync_mode;
mod test_hooks;
mod values;

pub use self::sync_mode::SyncMode;
pub(crate) use self::{
    peers::PEER_PORT,
    remote_spec::RemoteSpec,
    values::{Settings, Usage},
};
