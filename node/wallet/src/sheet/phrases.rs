//! The phrases with which a cell says whether its row is due.

use super::{cell, languages};

pub(super) const YES: &[&str] = &["yes", "y", "true", "1", "x", "ok", "approved"];
pub(super) const NO: &[&str] =
    &["no", "n", "false", "0", "0 00", "none", "n a", "null", "unpaid", "not"];
/// Signs that tick a row, or cross it out.
const TICKS: &str = "✓✔☑✅√✗✘❌×☒☐";
/// A status that says that a row is still to be paid.
pub(super) const UNPAID: &[&str] = &[
    "",
    "unpaid",
    "not paid",
    "no paid",
    "not pago",
    "à pay",
    "zu pay",
    "a pay",
    "da pay",
    "te pay",
    "to pay",
    "to be paid",
    "pay",
    "due",
    "owed",
    "payable",
    "open",
    "outstanding",
    "pending",
    "approved",
    "ready",
    "new",
    "ok",
    "active",
    "scheduled",
];
/// In any column, these say that a row has been dealt with.
const SETTLED: &[&str] = &[
    "paid",
    "sent",
    "cancelled",
    "canceled",
    "void",
    "voided",
    "rejected",
    "declined",
    "failed",
    "refunded",
    "reversed",
    "completed",
    "hold",
    "on hold",
    "skip",
    "duplicate",
    "done",
    "returned",
    "expired",
    "deleted",
    "terminated",
    "inactive",
    "suspended",
    "blocked",
];
/// These do so wherever they stand in a cell.
const WARNINGS: &[&str] = &[
    "not pay",
    "no pay",
    "don t pay",
    "dont pay",
    "do not send",
    "don t send",
    "already paid",
    "already sent",
    "was paid",
    "has been paid",
    "on hold",
];
/// These do so at the start of a cell, as in `Paid in cash`.
const SETTLED_STARTS: &[&str] = &[
    "paid",
    "sent",
    "settled",
    "cancelled",
    "canceled",
    "refunded",
    "hold",
    "duplicate",
    "void",
    "voided",
    "rejected",
];
/// After `paid`, these name what the payment is for, as in `Paid leave`.
const PAID_FOR: &[&str] =
    &["leave", "time", "holiday", "holidays", "vacation", "sick", "overtime", "hours", "ads"];
/// The kinds of entries in an account's history that are not payments from it.
pub(super) const INCOMING: &[&str] =
    &["in", "incoming", "receive", "received", "deposit", "mined", "buy", "sell", "trade", "fee"];

/// A cell's words in lower case, and in English as far as they are known.
pub(super) fn meaning(text: &str) -> String {
    languages::phrase_in_english(&cell::phrase(text))
}

/// Whether a phrase says that its row is paid already, or is not to be paid.
pub(super) fn says_not_due(phrase: &str) -> bool {
    SETTLED.contains(&phrase)
        || starts_as_settled(phrase)
        || WARNINGS.iter().any(|warning| has_words(phrase, warning))
}

fn has_words(phrase: &str, words: &str) -> bool {
    format!(" {phrase} ").contains(&format!(" {words} "))
}

/// Whether it is empty, or says yes or no.
pub(super) fn is_a_mark(text: &str) -> bool {
    let meaning = meaning(text);
    let is_a_word = YES.contains(&meaning.as_str()) || NO.contains(&meaning.as_str());
    let is_a_sign = text.chars().all(|c| TICKS.contains(c) || "-\u{fe0f}".contains(c));
    is_a_sign || (is_a_word && !cell::is_number(text))
}

fn starts_as_settled(phrase: &str) -> bool {
    let mut words = phrase.split(' ');
    words.next().is_some_and(|first| SETTLED_STARTS.contains(&first))
        && words.next().is_none_or(|second| !PAID_FOR.contains(&second))
}

pub(super) fn is_our_network(phrase: &str) -> bool {
    let ours = ["zpu", "tzpu", "testnet", "dev", "regtest", "native", "network", "chain"];
    phrase.split(' ').all(|word| ours.contains(&word))
}
