//! Restores a wallet from its words, as people copy them onto paper, cards and metal.
//!
//! A backup gives its own wallet or is refused. Whatever could pass the short checksum by chance,
//! such as half of the words or another order, is ruled out before the checksum is looked at.

use bip39::{Language, Mnemonic};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;
use zpu_consensus::Address;

use super::{card::Card, error::WordsError, secret::Secret};

/// A new wallet has this many words.
pub const COUNT: usize = 24;
/// The numbers of words that BIP-39 allows.
pub const COUNTS: [usize; 5] = [12, 15, 18, 21, 24];
/// No two words of the list share this many first letters.
const UNIQUE_LETTERS: usize = 4;
const SUGGESTIONS: usize = 3;
/// An error quotes this many characters of a word at most.
const MAX_QUOTE: usize = 12;

/// The wallet that has these `count` words. If an address is `expected`, or is written among the
/// words, it must be that of the wallet's account 0.
pub fn restore(text: &str, count: usize, expected: Option<Address>) -> Result<Secret, WordsError> {
    let text = normalise(text);
    let card = Card::new(&text);
    let reading = card.read(count)?;
    check_language(&reading.words)?;
    let found = reading.words.len();
    if found < count && COUNTS.contains(&found) {
        return Err(WordsError::OtherCount { expected: count, found });
    }
    if found != count {
        let stray = reading.words.iter().position(|word| find(word).is_none());
        return Err(WordsError::Count { expected: count, found, stray: stray.map(|at| at + 1) });
    }
    let words = look_up(&reading.words)?;

    let addresses: Vec<_> = expected.into_iter().chain(card.address).collect();
    let written = mnemonic(&words);
    let is_other_order_valid = reading.other_orders.iter().any(|order| {
        let reordered: Vec<_> = order.iter().map(|&index| words[index]).collect();
        reordered != words && mnemonic(&reordered).is_some()
    });
    // An address settles which of two valid orders is meant.
    if is_other_order_valid && (written.is_none() || addresses.is_empty()) {
        return Err(WordsError::Columns);
    }
    let wallet = Secret::of_words(written.ok_or(WordsError::Checksum)?);
    let found = wallet.address();
    match addresses.into_iter().find(|address| *address != found) {
        Some(expected) => Err(WordsError::OtherWallet { expected, found }),
        None => Ok(wallet),
    }
}

/// How many words `text` has so far, for a prompt that asks until there are enough.
pub fn count(text: &str) -> usize {
    Card::new(&normalise(text)).words().len()
}

/// Lower case, without the ligatures and wide digits that text copied from a document has.
fn normalise(text: &str) -> Zeroizing<String> {
    Zeroizing::new(text.nfkc().flat_map(char::to_lowercase).collect())
}

/// The word of the list that is `typed`, or that starts with its four or more letters.
fn find(typed: &str) -> Option<&'static str> {
    let list = Language::English.word_list();
    let first = *list.get(list.partition_point(|word| *word < typed))?;
    let is_abbreviation = typed.len() >= UNIQUE_LETTERS && first.starts_with(typed);
    (first == typed || is_abbreviation).then_some(first)
}

/// The lists of other languages share a few words with the English one, but never most.
fn check_language(typed: &[&str]) -> Result<(), WordsError> {
    let unknown = typed.iter().filter(|word| find(word).is_none()).count();
    let is_abbreviated = typed.iter().all(|word| word.is_ascii() && word.len() < UNIQUE_LETTERS);
    if unknown * 2 > typed.len() && !is_abbreviated {
        return Err(WordsError::NotEnglish);
    }
    Ok(())
}

/// Its error quotes only what is no word of the list.
fn look_up(typed: &[&str]) -> Result<Vec<&'static str>, WordsError> {
    let mut words = Vec::new();
    let mut complaints = Vec::new();
    for (word, number) in typed.iter().zip(1..) {
        match find(word) {
            Some(word) => words.push(word),
            None => {
                let word = &word[..word.floor_char_boundary(MAX_QUOTE)];
                let nearest = nearest(word);
                complaints.push(format!(
                    "word {number}, \"{word}\", is not in the list; the nearest are {nearest}"
                ));
            }
        }
    }
    if complaints.is_empty() { Ok(words) } else { Err(WordsError::Unknown(complaints)) }
}

/// A word with the same first letters comes first, as there is only one.
fn nearest(typed: &str) -> String {
    let start = typed.get(..UNIQUE_LETTERS);
    let mut list = Language::English.word_list().to_vec();
    list.sort_by_cached_key(|word| {
        let has_same_start = start.is_some_and(|start| word.starts_with(start));
        (!has_same_start, strsim::damerau_levenshtein(typed, word))
    });
    list[..SUGGESTIONS].join(", ")
}

fn mnemonic(words: &[&str]) -> Option<Mnemonic> {
    Mnemonic::parse_in_normalized(Language::English, &Zeroizing::new(words.join(" "))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    type Words = Vec<&'static str>;

    fn backups() -> impl Iterator<Item = Words> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..20_000).map(move |_| {
            let entropy: [u8; 32] = std::array::from_fn(|_| random.u8(..));
            Mnemonic::from_entropy(&entropy).unwrap().words().collect()
        })
    }

    fn restored(text: &str) -> Result<Words, WordsError> {
        restore(text, COUNT, None).map(|wallet| wallet.words().unwrap())
    }

    /// A card whose words run down `columns` columns. `cell` writes one from its number.
    fn card(words: &Words, columns: usize, cell: impl Fn(usize, &str) -> String) -> String {
        let height = words.len().div_ceil(columns);
        let line = |row: usize| {
            let indexes = (row..words.len()).step_by(height);
            indexes.map(|index| cell(index + 1, words[index])).collect::<Vec<_>>().join("  ")
        };
        (0..height).map(line).collect::<Vec<_>>().join("\n")
    }

    /// A backup whose card, read across, is another valid wallet.
    fn valid_across(columns: usize) -> Words {
        let across = |words: &Words| card(words, columns, |_, word| word.into());
        let is_valid = |text: String| mnemonic(&text.split_whitespace().collect::<Vec<_>>());
        backups().find(|words| is_valid(across(words)).is_some()).unwrap()
    }

    #[test]
    fn numbers_give_the_order_however_they_are_written() {
        let cells: [fn(usize, &str) -> String; 7] = [
            |number, word| format!("{number}. {word}"),
            |number, word| format!("{number:02}){}", word.to_uppercase()),
            |number, word| format!("{number}{word}"),
            |number, word| format!("{word} ({number})"),
            |number, word| format!("Word #{number}: {word}"),
            |number, word| format!("{},{word},", number - 1),
            |number, word| format!("{number}th {word:.4}"),
        ];
        for columns in [2, 3, 4, 5] {
            let words = valid_across(columns);
            for cell in cells {
                let text = card(&words, columns, cell);
                assert_eq!(restored(&text).as_ref(), Ok(&words), "{text}");
                let titled = format!("My seed phrase\nMay 2026\n\n{text}");
                assert_eq!(restored(&titled).as_ref(), Ok(&words), "{titled}");
            }
        }
    }

    #[test]
    fn columns_without_numbers_never_give_another_wallet() {
        for columns in [2, 3, 4, 5, 6, 12] {
            let text = card(&valid_across(columns), columns, |_, word| word.into());
            assert_eq!(restored(&text), Err(WordsError::Columns), "{text}");
        }
        for words in backups().take(300) {
            let side = |words: &[&'static str]| card(&words.to_vec(), 2, |_, word| word.into());
            let text = format!("{}\n\n{}", side(&words[..12]), side(&words[12..]));
            assert_eq!(restored(&text), Err(WordsError::Columns), "{text}");
        }
    }

    #[test]
    fn words_in_their_order_are_restored_whole_or_by_their_first_letters() {
        let words = backups().next().unwrap();
        let short: Vec<_> = words.iter().map(|word| format!("{word:.4}")).collect();
        let rows: Vec<_> = words.chunks(6).map(|row| row.join(" ")).collect();
        for text in [
            words.join(" "),
            words.join(",\r\n"),
            short.join("-").to_uppercase(),
            rows.join("\n"),
            format!("Seed phrase:\n{}", rows.join("\n")),
            format!("My recovery words: {}", words.join(" ")),
            format!("1-6: {}\n7-12: {}\n13-18: {}\n19-24: {}", rows[0], rows[1], rows[2], rows[3]),
            format!("1. {}", words.join("\n1. ")),
        ] {
            assert_eq!(restored(&text).as_ref(), Ok(&words), "{text}");
        }
    }

    #[test]
    fn every_word_is_found_by_its_first_four_letters() {
        for word in Language::English.word_list() {
            assert_eq!(find(word), Some(*word));
            assert_eq!(find(&format!("{word:.4}")), Some(*word));
        }
        assert_eq!(find("aba"), None);
    }

    #[test]
    fn a_part_of_a_backup_is_refused_though_its_checksum_fits() {
        for found in [12, 15, 18, 21] {
            let words = backups().find(|words| mnemonic(&words[..found]).is_some()).unwrap();
            let part = words[..found].join(" ");
            assert_eq!(restored(&part), Err(WordsError::OtherCount { expected: 24, found }));
            assert!(restore(&part, found, None).is_ok());
            assert!(restore(&words.join(" "), found, None).is_err());
        }
    }

    #[test]
    fn an_extra_word_is_counted_and_not_quoted() {
        let text = backups().next().unwrap().join(" ") + " hunter";
        let error = restored(&text).unwrap_err().to_string();
        assert!(error.ends_with("there are 25. Word 25 is not in the list"), "{error}");
    }

    #[test]
    fn a_wrong_numbering_is_named() {
        let text = card(&valid_across(2), 2, |number, word| format!("{number}. {word}"));
        let fault = |text: String| restored(&text).unwrap_err().to_string();
        assert!(fault(text.replace("17.", "11.")).ends_with("number 11 comes more than once"));
        assert!(fault(text.replace("17.", "")).ends_with("number 17 is missing"));
    }

    #[test]
    fn an_address_catches_the_wrong_word_that_the_checksum_misses() {
        let mut words = backups().next().unwrap();
        let address = restore(&words.join(" "), COUNT, None).unwrap().address();
        assert!(restored(&format!("{}\nAddress: {address}", words.join(" "))).is_ok());
        let right = words[0];
        for wrong in Language::English.word_list().iter().filter(|&&word| word != right) {
            words[0] = wrong;
            if mnemonic(&words).is_some() {
                break;
            }
        }
        let text = words.join(" ");
        let is_caught = |result| matches!(result, Err(WordsError::OtherWallet { .. }));
        assert!(is_caught(restore(&text, COUNT, Some(address))));
        assert!(is_caught(restore(&format!("{text}\n\n{address}"), COUNT, None)));
    }

    #[test]
    fn other_languages_are_named_and_not_quoted() {
        for word in ["a\u{301}baco ", "abeille ", "あいこくしん\u{3000}", "的", "가격 "] {
            assert_eq!(restored(&word.repeat(24)), Err(WordsError::NotEnglish), "{word}");
        }
    }
}
