//! The accounts of mining: who has worked, and what that has earned. It is told the time.

mod accounts;
mod earnings;
mod rig;
mod takings;

pub(crate) use self::{
    accounts::{Farm, MAX_RIGS},
    earnings::{Earned, Earnings, Paid},
    rig::{Rig, RigId},
};
