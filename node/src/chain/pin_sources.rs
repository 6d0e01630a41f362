//! What a chain keeps of where its pins come from.

use parking_lot::Mutex;
use zpu_consensus::Pin;

use super::{contradiction::Contradiction, pin_settings::PinSettings};

#[derive(Default)]
pub(super) struct PinSources {
    /// It is held during a change, which may take as long as a reorganisation.
    pub(super) settings: Mutex<PinSettings>,
    /// The latest contradiction that the node has run into.
    pub(super) dispute: Mutex<Option<Dispute>>,
}

/// A contradiction that the node goes on running with.
#[derive(Clone)]
pub(super) struct Dispute {
    pub(super) contradiction: Contradiction,
    /// The steward's pin, if that is one side.
    pub(super) overruled: Option<Pin>,
    pub(super) warning: String,
}
