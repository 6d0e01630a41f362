//! The chain's notices as the text of server-sent events.

use axum::body::Bytes;
use zpu_api::{Event, Reorganised, Transfer};

use super::{error::ApiError, summary};
use crate::chain::{ChainReader, Notice};

/// Every kind tells only of the chain and the mempool, and so is sent to the explorer's visitors too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Tip,
    Reorganisation,
    Transaction,
}

/// Those that a stream has asked for.
pub(super) struct Kinds {
    wanted: Vec<Kind>,
}

/// One event, ready to be sent.
pub(super) struct Frame {
    pub(super) kind: Kind,
    pub(super) text: Bytes,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Tip, Self::Reorganisation, Self::Transaction];

    pub(super) fn of(notice: &Notice) -> Self {
        match notice {
            Notice::Tip { .. } => Self::Tip,
            Notice::Reorganisation { .. } => Self::Reorganisation,
            Notice::Transaction(_) => Self::Transaction,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Tip => "tip",
            Self::Reorganisation => "reorganisation",
            Self::Transaction => "transaction",
        }
    }
}

impl Kinds {
    /// Reads names with commas between them. No list means all.
    pub(super) fn parse(list: Option<&str>) -> Result<Self, ApiError> {
        let mut wanted = Kind::ALL.to_vec();
        let Some(list) = list else { return Ok(Self { wanted }) };
        let names: Vec<_> = list.split(',').map(str::trim).collect();
        if !names.iter().all(|name| wanted.iter().any(|kind| kind.name() == *name)) {
            return Err(ApiError::bad_request("`only` takes tip, reorganisation and transaction"));
        }
        wanted.retain(|kind| names.contains(&kind.name()));
        Ok(Self { wanted })
    }

    pub(super) fn contains(&self, kind: Kind) -> bool {
        self.wanted.contains(&kind)
    }
}

impl Frame {
    pub(super) fn new(kind: Kind, event: &Event) -> Self {
        let data = serde_json::to_string(event).expect("the API's types have only text as keys");
        Self { kind, text: format!("event: {}\ndata: {data}\n\n", kind.name()).into() }
    }

    pub(super) fn of_notice(chain: &ChainReader, notice: Notice) -> Self {
        let kind = Kind::of(&notice);
        let event = match notice {
            Notice::Tip { tip, transaction_count } => {
                Event::Tip(summary::of_tip(chain, &tip, transaction_count))
            }
            Notice::Reorganisation { old_tip, new_tip, fork_height, reverted } => {
                Event::Reorganisation(Reorganised { old_tip, new_tip, fork_height, reverted })
            }
            Notice::Transaction(added) => Event::Transaction(Transfer::new(added.id(), &added)),
        };
        Self::new(kind, &event)
    }
}
