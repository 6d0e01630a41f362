//! What is wrong in a scenario, and where.

use std::{fmt::Display, ops::RangeInclusive};

use toml::Spanned;

pub(super) type Checked<T> = Result<T, Mistake>;

pub(super) struct Mistake {
    /// In bytes from the start of the file.
    pub(super) offset: usize,
    pub(super) cause: String,
}

impl Mistake {
    pub(super) fn at<T>(value: &Spanned<T>, cause: impl Display) -> Self {
        Self { offset: value.span().start, cause: cause.to_string() }
    }
}

/// The value of `key`, if it is in `range`.
pub(super) fn within<T: Copy + PartialOrd + Display>(
    key: &str,
    value: &Spanned<T>,
    range: RangeInclusive<T>,
) -> Checked<T> {
    let number = *value.get_ref();
    if range.contains(&number) {
        return Ok(number);
    }
    let cause = format!("`{key}` is from {} to {}, not {number}", range.start(), range.end());
    Err(Mistake::at(value, cause))
}
