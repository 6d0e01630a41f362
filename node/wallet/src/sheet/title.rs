//! What a sheet says of when, and for what, it is paid. That tells one month's from the next.

use std::collections::BTreeSet;

use zpu_consensus::Hash;

use super::{cell, languages, layout::Layout, table::Record};

/// A text gives this many references at most, each of this many bytes at most.
const MAX_REFERENCES: usize = 16;
const MAX_LENGTH: usize = 32;

/// The words above the header and in comments, and any month or year in the amounts' heading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Title {
    /// Of those words, whatever their case and punctuation. It is zero if there are none.
    pub digest: Hash,
    /// Whether a number or a month is among them.
    pub is_dated: bool,
}

/// The title, and its references.
pub(super) fn read(layout: &Layout, comments: &[&Record]) -> (Title, BTreeSet<String>) {
    let records = layout.titles.iter().chain(comments.iter().copied());
    let mut phrases: Vec<_> = records.flat_map(|it| &it.cells).map(|it| cell::phrase(it)).collect();
    if let Some(header) = layout.header {
        phrases.extend(references(&[cell::phrase(header.cell(layout.amount))]));
    }
    phrases.retain(|phrase| !phrase.is_empty());
    let references = references(&phrases);
    let title = Title { digest: digest(&phrases), is_dated: !references.is_empty() };
    (title, references)
}

/// It is zero for no phrases.
pub(super) fn digest(phrases: &[String]) -> Hash {
    match phrases {
        [] => Hash::ZERO,
        _ => Hash::tagged("wallet/row/", &[phrases.join(" ").as_bytes()]),
    }
}

/// The numbers and the months in these phrases. Saving a date in another form keeps its numbers.
pub(super) fn references(phrases: &[String]) -> BTreeSet<String> {
    let mut references = BTreeSet::new();
    for word in phrases.iter().flat_map(|phrase| phrase.split(' ')) {
        let numbers = word.split(|c: char| !c.is_ascii_digit());
        let numbers = numbers.map(|number| number.trim_start_matches('0'));
        let month = Some(word).filter(|word| languages::is_a_month(word));
        for reference in numbers.chain(month) {
            if (1..=MAX_LENGTH).contains(&reference.len()) && references.len() < MAX_REFERENCES {
                references.insert(reference.to_owned());
            }
        }
    }
    references
}
