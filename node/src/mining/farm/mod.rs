//! The accounts of mining: who has worked, and what that has earned. Callers give it the time.
//!
//! A found block is written to the journal before the chain or any peer has it. The journal says
//! only who found what. Whether a block counts is read from the chain, so the accounts agree with
//! the chain after a kill, and after a reorganisation of any depth.

mod accounts;
mod day;
mod found;
mod journal;
mod pairs;
mod report;
mod rig;
mod roster;
mod saved;
mod totals;

pub(crate) use self::{
    accounts::{Effort, Farm},
    found::{Finder, Paid},
    report::{Conditions, Report},
    rig::{Rig, RigId, WorkSupply},
    roster::{Arrival, MAX_RIGS, RemovalError},
    saved::Saved,
};
