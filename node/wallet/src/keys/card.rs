//! The layout of a backup: which words it has, and in which order they are meant.
//!
//! The checksum of 24 words has only 8 bits, so one wrong order in 256 passes for another wallet.
//! The order must therefore come from the layout, and never from trying until the checksum fits.

use zpu_consensus::Address;

use super::error::WordsError;

/// A title may take up this many lines above numbered words.
const MAX_TITLE_LINES: usize = 5;
/// A line with an address and at most this many other words only labels the address.
const MAX_LABEL_WORDS: usize = 3;

/// What a label such as `Seed phrase:` is made of. Some are words of the list too.
const LABEL_WORDS: &str = "my the zpu wallet secret seed recovery backup mnemonic phrase words key";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token<'a> {
    Number(usize),
    Word(&'a str),
}

/// The text of a backup, taken apart.
pub(super) struct Card<'a> {
    /// Those that are not empty.
    lines: Vec<Vec<Token<'a>>>,
    /// The first address that is written on it.
    pub(super) address: Option<Address>,
}

/// The words in the order in which they are meant.
pub(super) struct Reading<'a> {
    pub(super) words: Vec<&'a str>,
    /// Other orders that the layout could mean, each as indexes into `words`.
    pub(super) other_orders: Vec<Vec<usize>>,
}

impl<'a> Card<'a> {
    /// `text` is in lower case.
    pub(super) fn new(text: &'a str) -> Self {
        let mut card = Self { lines: Vec::new(), address: None };
        for line in without_label(text).lines() {
            let mut tokens = Vec::new();
            let mut has_address = false;
            for piece in line.split(|c: char| !c.is_alphanumeric()) {
                if let Ok(address) = piece.parse() {
                    card.address.get_or_insert(address);
                    has_address = true;
                } else {
                    split_piece(piece, &mut tokens);
                }
            }
            let is_label = has_address && words_of(&tokens).len() <= MAX_LABEL_WORDS;
            if !tokens.is_empty() && !is_label {
                card.lines.push(tokens);
            }
        }
        card
    }

    /// Every word, as it is written.
    pub(super) fn words(&self) -> Vec<&'a str> {
        words_of(&self.lines.concat())
    }

    /// Puts the words in order. `count` is how many are expected.
    pub(super) fn read(&self, count: usize) -> Result<Reading<'a>, WordsError> {
        if let Some(words) = self.numbered_words(count) {
            return Ok(Reading { words, other_orders: Vec::new() });
        }
        // Numbers that only rise, such as one for each line, agree with the written order.
        let tokens = self.lines.concat();
        let numbers = numbers_of(&tokens);
        if !numbers.is_sorted() && words_of(&tokens).len() == count {
            return Err(WordsError::Numbers(numbering_fault(&numbers, count)));
        }
        let lengths = self.lines.iter().map(|line| words_of(line).len());
        let lengths: Vec<_> = lengths.filter(|&length| length > 0).collect();
        Ok(Reading { words: words_of(&tokens), other_orders: column_orders(&lengths) })
    }

    /// The words by their numbers, if each has its own, below any title.
    fn numbered_words(&self, count: usize) -> Option<Vec<&'a str>> {
        for (start, line) in self.lines.iter().enumerate().take(MAX_TITLE_LINES + 1) {
            let tokens = self.lines[start..].concat();
            let words = pairs(&tokens).and_then(in_order);
            if let Some(words) = words.filter(|words| start == 0 || words.len() == count) {
                return Some(words);
            }
            let is_title = pairs(line).is_none_or(|pairs| pairs.iter().any(|pair| pair.0 > count));
            if !is_title {
                break;
            }
        }
        None
    }
}

/// What follows a label at the start. Colons that separate a backup's own words make no label.
fn without_label(text: &str) -> &str {
    let Some((label, rest)) = text.split_once(':') else { return text };
    let mut words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_known = words.all(|word| LABEL_WORDS.split(' ').any(|known| known == word));
    let separates_words = rest.lines().next().is_some_and(|line| line.contains(':'));
    if is_known && !separates_words { rest } else { text }
}

/// Splits a run of letters and digits, such as `12abandon` or `12th`.
fn split_piece<'a>(piece: &'a str, tokens: &mut Vec<Token<'a>>) {
    let word = piece.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &piece[..piece.len() - word.len()];
    if !digits.is_empty() {
        tokens.push(Token::Number(digits.parse().unwrap_or(usize::MAX)));
    }
    let is_ordinal = !digits.is_empty() && ["st", "nd", "rd", "th"].contains(&word);
    if !word.is_empty() && !is_ordinal {
        tokens.push(Token::Word(word));
    }
}

fn words_of<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    let word = |token: &Token<'a>| match *token {
        Token::Word(word) => Some(word),
        Token::Number(_) => None,
    };
    tokens.iter().filter_map(word).collect()
}

fn numbers_of(tokens: &[Token]) -> Vec<usize> {
    let number = |token: &Token| match *token {
        Token::Number(number) => Some(number),
        Token::Word(_) => None,
    };
    tokens.iter().filter_map(number).collect()
}

/// Each word with its number, if all are written as `1 abandon`, `abandon 1` or `word 1 abandon`.
fn pairs<'a>(tokens: &[Token<'a>]) -> Option<Vec<(usize, &'a str)>> {
    use Token::{Number, Word};
    let number_first = tokens.chunks(2).map(|chunk| match *chunk {
        [Number(number), Word(word)] => Some((number, word)),
        _ => None,
    });
    let number_last = tokens.chunks(2).map(|chunk| match *chunk {
        [Word(word), Number(number)] => Some((number, word)),
        _ => None,
    });
    let labelled = tokens.chunks(3).map(|chunk| match *chunk {
        [Word("word"), Number(number), Word(word)] => Some((number, word)),
        _ => None,
    });
    let number_first: Option<Vec<_>> = number_first.collect();
    number_first.or_else(|| number_last.collect()).or_else(|| labelled.collect())
}

/// The words sorted by their numbers, if those count up from 1, or from 0, without a gap.
fn in_order(mut pairs: Vec<(usize, &str)>) -> Option<Vec<&str>> {
    pairs.sort_by_key(|(number, _)| *number);
    let first = pairs.first()?.0.min(1);
    let counts_up = pairs.iter().zip(first..).all(|((number, _), expected)| *number == expected);
    counts_up.then(|| pairs.into_iter().map(|(_, word)| word).collect())
}

fn numbering_fault(numbers: &[usize], count: usize) -> String {
    for number in 1..=count {
        match numbers.iter().filter(|&&written| written == number).count() {
            0 => return format!("number {number} is missing"),
            1 => {}
            _ => return format!("number {number} comes more than once"),
        }
    }
    format!("write each number from 1 to {count} just before its word, and no others")
}

/// The orders in which lines with these numbers of words are read by columns: the whole card
/// downwards, or each of its two sides in turn.
fn column_orders(lengths: &[usize]) -> Vec<Vec<usize>> {
    let (front, back) = lengths.split_at(lengths.len() / 2);
    let mut by_sides = down_the_columns(front, 0);
    by_sides.extend(down_the_columns(back, front.iter().sum()));

    // In a grid, only the last column may be short, or only the last line.
    let is_grid = lengths.is_sorted_by(|above, below| above >= below);
    let mut orders = vec![down_the_columns(lengths, 0), by_sides];
    orders.retain(|order| is_grid && !order.is_sorted());
    orders
}

/// The indexes of the words, column by column. The first word has the index `first`.
fn down_the_columns(lengths: &[usize], first: usize) -> Vec<usize> {
    let mut places = Vec::new();
    for &length in lengths {
        for column in 0..length {
            places.push((column, first + places.len()));
        }
    }
    places.sort_unstable();
    places.into_iter().map(|(_, index)| index).collect()
}
