//! What a sheet says of when, and for what, it is paid. That tells one month's from the next.

use zpu_consensus::Hash;

use super::{cell, languages, layout::Layout, table::Record};

/// The words above the header and in comments, and any month or year in the amounts' heading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Title {
    /// Of those words, whatever their case and punctuation. It is zero if there are none.
    pub digest: Hash,
    /// Whether a number or a month is among them.
    pub is_dated: bool,
}

pub(super) fn read(layout: &Layout, comments: &[&Record]) -> Title {
    let records = layout.titles.iter().chain(comments.iter().copied());
    let mut phrases: Vec<_> = records.flat_map(|it| &it.cells).map(|it| cell::phrase(it)).collect();
    if let Some(header) = layout.header {
        let heading = cell::phrase(header.cell(layout.amount));
        phrases.extend(heading.split(' ').filter(|word| is_a_date(word)).map(String::from));
    }
    phrases.retain(|phrase| !phrase.is_empty());
    Title { digest: digest(&phrases), is_dated: are_dated(&phrases) }
}

/// It is zero for no phrases.
pub(super) fn digest(phrases: &[String]) -> Hash {
    match phrases {
        [] => Hash::ZERO,
        _ => Hash::tagged("wallet/row/", &[phrases.join(" ").as_bytes()]),
    }
}

/// Whether a number or a month is among these phrases.
pub(super) fn are_dated(phrases: &[String]) -> bool {
    phrases.iter().flat_map(|phrase| phrase.split(' ')).any(is_a_date)
}

fn is_a_date(word: &str) -> bool {
    word.contains(|sign: char| sign.is_ascii_digit()) || languages::is_a_month(word)
}
