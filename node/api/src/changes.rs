//! Following an account through reorganisations.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::Hash;

use crate::payments::HistoryEntry;

/// How an address's history has changed since a block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AccountChanges {
    /// Entries whose blocks have left the best chain, oldest first. Take them back before `added`.
    pub removed: Vec<HistoryEntry>,
    /// New entries, oldest first.
    pub added: Vec<HistoryEntry>,
    /// The `since` of the next request.
    #[schema(value_type = String)]
    pub next: Hash,
    /// Whether `next` is not the tip yet, so that another page follows at once.
    pub more: bool,
}
