//! The numbers of the database's formats, as its label gives them.

/// The version of everything in `schema.rs`.
pub(crate) const FORMAT: u32 = 1;
/// The label of a folder whose data is of format 1, but lacks old bodies or lies in the second
/// slot. So the next format of the data is 3, after a migration that changes nothing.
pub(crate) const PARTIAL_FORMAT: u32 = 2;
