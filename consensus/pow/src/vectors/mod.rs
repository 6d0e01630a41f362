//! Known answers that any back end can be held to.
//!
//! ```
//! use std::convert::Infallible;
//! use zpu_pow::{Epoch, vectors::Vectors};
//!
//! let Ok(report) = Vectors::embedded().run(|profile, seed, attempts| {
//!     Ok::<_, Infallible>(Epoch::shared(profile, seed).digests(attempts))
//! });
//! assert_eq!((report.passed, report.total), (278, 278));
//! ```

mod checks;
mod embedded;
mod file;

pub use checks::{DigestCases, Failure, Report, Vectors};
pub use embedded::wide_last_layer;
pub use file::ParseError;
