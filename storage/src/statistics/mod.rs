//! Sums over the best chain, for the explorer.
//!
//! They follow the chain and are no part of its commits, so storing a block costs nothing more. One
//! [`Tracker`] moves them towards the tip in small steps. The same steps keep them up to date,
//! correct them after a reorganisation, and build them for a database that has none.
//!
//! | file | keeps | where |
//! |---|---|---|
//! | `timeline` | the running sums at the end of each minute | on disk |
//! | `miners` | each miner's blocks in each period | on disk |
//! | `accounts` | the number of accounts, and the largest | in memory |

mod accounts;
mod figures;
mod leaders;
mod miners;
mod period;
mod state;
mod timeline;
mod tracker;

pub use self::{
    figures::{Figures, Miners, Point, Richest},
    period::Period,
    tracker::{Tracker, Update},
};
