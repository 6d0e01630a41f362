//! Scenario files: what they may say, and the checks that come before anything starts.

mod file;
mod mistake;
mod model;
mod nodes;
mod read;
#[cfg(test)]
mod tests;
mod timeline;
mod topology;

pub(crate) use self::{
    model::{Action, Event, Expectation, Expected, Load, Scenario},
    read::read,
};
