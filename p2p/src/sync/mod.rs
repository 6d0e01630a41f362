//! Headers-first sync, as a state machine: an [`Input`] and the time go in, and [`Output`]s come
//! out.
//!
//! Each peer that claims more work than we have gets a *session*, which fetches its headers, has
//! their proofs checked, and queues them. Of the sessions whose proven work outweighs our tip, one
//! at a time is the *leader*. Only the leader fetches bodies, from any peers, and reads ahead.
//!
//! A claim costs a peer nothing, so nothing here trusts one. A branch that is lighter than ours
//! costs no proof check and is never stored, and a peer that stalls is replaced within seconds.
//!
//! While our best chain lacks a pin, work counts for nothing, and only a branch that is seen to
//! reach the pin is fetched.

mod bodies;
mod catch_up;
mod context;
mod headers;
mod interface;
mod machine;
mod pace;
mod peer;
mod phase;
mod pins;
mod queue;
mod selection;
mod session;
mod sessions;
mod stop;
mod stranded;
mod throughput;
mod weighing;

pub use self::{
    catch_up::{Progress, Role, State},
    interface::{Input, Job, Now, Output, PeerReport, Ticket},
    machine::Syncer,
    stop::warn_of,
    stranded::is_stranded,
};
