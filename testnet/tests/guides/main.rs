//! Follows the guides of the manual, with their commands as printed.

#[path = "../common/guide.rs"]
mod guide;
mod hosting;
mod rewrites;
mod upgrades;
