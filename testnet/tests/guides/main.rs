//! Follows the guides of the manual, with their commands as printed.

#[path = "../common/guide.rs"]
#[allow(dead_code)]
mod guide;
mod upgrades;
