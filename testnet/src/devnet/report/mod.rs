//! The results of an experiment: its figures, and the files that show them.

mod figures;
mod files;
mod html;
mod outline;
mod page;
mod plot;
mod plots;
mod summary;

pub(crate) use self::{
    files::{FILES, PAGE, write_files},
    outline::outline,
};
