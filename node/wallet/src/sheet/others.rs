//! The cells beside the address and the amount. They are never sent, so each is refused if it says
//! that the row should be paid to somebody else, in another sum or currency, or not at all.

use super::{
    amount::Notation, cell, error::Complaint, heading::Heading, languages, layout::Layout,
    split::NextColumn, table::Record,
};

const DELETE: &str = "delete the row, or the column if every row is to be paid in ZPU";
const YES: &[&str] = &["yes", "y", "true", "1", "x", "ok", "approved"];
const NO: &[&str] = &["no", "n", "false", "0", "0 00", "none", "n a", "null", "unpaid", "not"];
/// Signs that tick a row, or cross it out.
const TICKS: &str = "✓✔☑✅√✗✘❌×☒☐";
/// A status that says that a row is still to be paid.
const UNPAID: &[&str] = &[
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
const INCOMING: &[&str] =
    &["in", "incoming", "receive", "received", "deposit", "mined", "buy", "sell", "trade", "fee"];

/// What a column's heading makes of its cells.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Currency,
    Network,
    Status,
    /// A mark, a date or a transaction here says that the row is not to be paid.
    Exclusion,
    /// Where only some rows have a date here, those may have been paid on it.
    PaymentDate,
    /// A row needs a mark here to be paid.
    Approval,
    Direction,
    /// Some chains tell an exchange's customers apart by one. ZPU has none.
    Tag,
    Sum,
    /// Addresses that are not meant to be paid.
    OtherAddress,
    Text,
}

impl Role {
    fn of(heading: &Heading) -> Self {
        let is_a_price = heading.has("fee fiat price native local quote spot");
        let is_currency = heading.has("currency ccy asset coin token symbol ticker denomination")
            || heading.is("unit units");
        let is_exclusion = heading.has("paid sent cancelled canceled void skip hold exclude")
            || heading.has("excluded ignore done txid txhash tx hash");
        if is_currency && !is_a_price && !heading.has("amount value address id") {
            Self::Currency
        } else if heading.has("network chain blockchain") && !heading.has("fee") {
            Self::Network
        } else if heading.has("status") {
            Self::Status
        } else if is_exclusion && !heading.has("for by to from amount hours days leave") {
            Self::Exclusion
        } else if heading.has("date")
            && heading.has("payment pay payout transfer transaction settlement")
            && !heading.has("due")
        {
            Self::PaymentDate
        } else if heading.has("approved approval include included")
            || heading.is("active send valid eligible verified enabled selected")
        {
            Self::Approval
        } else if heading.has("type direction kind side action") {
            Self::Direction
        } else if heading.has("tag") && heading.has("destination memo") {
            Self::Tag
        } else if heading.mentions_a_sum() {
            Self::Sum
        } else if heading.names_somebody_else() {
            Self::OtherAddress
        } else {
            Self::Text
        }
    }
}

/// The checks, with what they need to know of the whole sheet.
pub(super) struct Checks<'a> {
    layout: &'a Layout<'a>,
    /// The first payment's cells, as phrases.
    first_phrases: Vec<String>,
    notation: Notation,
    /// One for each column.
    roles: Vec<Role>,
    /// Whether the sheet or the user says that the amounts are ZPU, whatever else it mentions.
    is_in_zpu: bool,
    next_column: NextColumn,
}

impl<'a> Checks<'a> {
    pub(super) fn new(layout: &'a Layout, payments: &[&Record], notation: Notation) -> Self {
        let mut roles: Vec<_> = layout.headings.iter().map(Role::of).collect();
        for (column, role) in roles.iter_mut().enumerate() {
            let lacks_it = |record: &&Record| record.cell(column).trim_matches('-').is_empty();
            if *role == Role::PaymentDate && payments.iter().any(lacks_it) {
                *role = Role::Exclusion;
            }
        }
        let says_zpu_in_every_row = |column: usize| {
            roles[column] == Role::Currency
                && payments.iter().all(|it| cell::is_zpu(it.cell(column)))
        };
        let is_in_zpu = layout.headings[layout.amount].says_zpu()
            || (layout.is_amount_named && layout.header.is_some())
            || layout.other_columns().any(says_zpu_in_every_row);
        let next_column = NextColumn::of(layout, payments);
        let first_phrases =
            (0..roles.len()).map(|column| meaning(payments[0].cell(column))).collect();
        Self { layout, first_phrases, notation, roles, is_in_zpu, next_column }
    }

    /// Refuses a title, a heading or a comment that puts the amounts' unit in doubt.
    pub(super) fn check_unit(&self, comments: &[&Record]) -> Result<(), Complaint> {
        if self.is_in_zpu {
            return Ok(());
        }
        let above = self.layout.titles.iter().chain(self.layout.header);
        for record in above.chain(comments.iter().copied()) {
            if let Some(column) = record.cells.iter().position(|it| cell::mentions_another_unit(it))
            {
                let cause =
                    format!("{}: {}", cell::quote(record.cell(column)), self.unit_in_doubt());
                return Err(Complaint::of_cell(record.number, cell::letter(column), cause));
            }
        }
        Ok(())
    }

    /// Refuses a column whose heading is not understood, and which may say which rows are due.
    pub(super) fn check_columns(&self, payments: &[&Record]) -> Result<(), Complaint> {
        let layout = self.layout;
        let is_known = |column: usize| layout.headings[column].has_a_known_word();
        let is_language_unknown = !is_known(layout.address) && !is_known(layout.amount);
        for column in layout.other_columns() {
            let has_heading = layout.header.is_some_and(|header| !header.cell(column).is_empty());
            if self.roles[column] != Role::Text || is_known(column) {
                continue;
            }
            let first = payments[0].cell(column);
            let has_words = |record: &&&Record| {
                let text = record.cell(column);
                text.contains(cell::is_letter) && !text.contains('@') && !cell::has_address(text)
            };
            let (doubtful, cause) = if payments.iter().all(|it| is_a_mark(it.cell(column))) {
                let differs = |it: &&&Record| !it.cell(column).eq_ignore_ascii_case(first);
                (payments.iter().find(differs), "the column marks some rows and not others")
            } else if has_heading && is_language_unknown {
                (payments.iter().find(has_words), "the sheet's language is not known here")
            } else {
                continue;
            };
            if let Some(record) = doubtful {
                let cause = format!(
                    "{}: {cause}, so this may say whether the row is due. Delete the rows that are \
                     not, and then delete the column or head it `Note`",
                    cell::quote(record.cell(column))
                );
                return Err(Complaint::of_cell(record.number, layout.name(column), cause));
            }
        }
        Ok(())
    }

    fn unit_in_doubt(&self) -> String {
        let amounts = self.layout.name(self.layout.amount);
        format!("column {amounts} may be in this unit too. If it is in ZPU, head it `Amount (ZPU)`")
    }

    /// `amount` is what the row was read to pay.
    pub(super) fn check(&self, record: &Record, amount: u64) -> Result<(), Complaint> {
        self.next_column.check(record, self.layout)?;
        for column in self.layout.other_columns() {
            let may_be_empty = !matches!(self.roles[column], Role::Status | Role::Approval);
            if may_be_empty && record.cell(column).is_empty() {
                continue;
            }
            let fault = self.fault_by_heading(record.cell(column), column, amount);
            if let Some(fault) = fault.or_else(|| self.fault_in_any_column(record, column)) {
                let cause = format!("{}: {fault}", cell::quote(record.cell(column)));
                return Err(Complaint::of_cell(record.number, self.layout.name(column), cause));
            }
        }
        Ok(())
    }

    fn fault_by_heading(&self, text: &str, column: usize, amount: u64) -> Option<String> {
        let phrase = meaning(text);
        let is = |phrases: &[&str]| phrases.contains(&phrase.as_str());
        let is_blank = text.trim_matches('-').is_empty();
        let fault = match self.roles[column] {
            Role::Currency
                if !is_blank
                    && !cell::is_zpu(text)
                    && phrase != "native"
                    && !self.overrules_currencies() =>
            {
                "the row is not in ZPU"
            }
            Role::Network if !is_blank && !is_our_network(&phrase) => "this is another network",
            Role::Status if !is(UNPAID) => "with this status the row may not be due",
            Role::Status if phrase != self.first_phrases[column] => {
                "the first row has another status, so one of them may not be due"
            }
            Role::Exclusion if !is_blank && !is(NO) => "the row may be paid already, or not be due",
            Role::Approval if is_blank || is(NO) || is(&["pending"]) => "the row is not approved",
            Role::Direction if is(INCOMING) => "this is an entry of a history, and no payment due",
            Role::Tag if !is_blank => "a ZPU payment cannot carry a tag",
            Role::Sum => return self.rival_sum(text, column, amount),
            _ => return None,
        };
        Some(format!("{fault}: {DELETE}"))
    }

    /// A second sum is harmless if it is nothing, the same, or in a currency of its own.
    fn rival_sum(&self, text: &str, column: usize, amount: u64) -> Option<String> {
        let heading = &self.layout.headings[column];
        if heading.is("pay") && NO.contains(&meaning(text).as_str()) && text != "0" {
            return Some(format!("the row is not approved: {DELETE}"));
        }
        let is_nothing = !text.contains(|c: char| ('1'..='9').contains(&c));
        let is_a_mark = heading.is("pay") && YES.contains(&meaning(text).as_str());
        let is_text = text.starts_with(char::is_alphabetic) && !cell::is_number(text);
        let is_foreign = heading.mentions_a_currency || cell::has_a_price(text);
        let is_harmless = is_nothing || is_a_mark || is_text || cell::is_date(text) || is_foreign;
        if is_harmless || self.layout.is_amount_named || self.notation.parse(text) == Ok(amount) {
            return None;
        }
        let amounts = self.layout.name(self.layout.amount);
        Some(format!(
            "this sum may change what is due. To pay column {amounts} just as it is, \
             or another, name it with --amount-column"
        ))
    }

    fn fault_in_any_column(&self, record: &Record, column: usize) -> Option<String> {
        let text = record.cell(column);
        let phrase = meaning(text);
        let is_another_address =
            cell::has_address(text) && !text.eq_ignore_ascii_case(record.cell(self.layout.address));
        let is_expected =
            self.layout.is_address_named || self.layout.headings[column].names_somebody_else();
        if is_another_address && !is_expected {
            let addresses = self.layout.name(self.layout.address);
            return Some(format!(
                "this is a second address. To pay column {addresses}, or this one, \
                 name it with --address-column"
            ));
        }
        let is_currency_of_a_price =
            self.layout.headings[column].has("fee fiat price native local");
        if cell::is_a_currency(text) && !self.overrules_currencies() {
            if !is_currency_of_a_price {
                return Some(format!("the row is not in ZPU: {DELETE}"));
            }
            return (!self.is_in_zpu).then(|| self.unit_in_doubt());
        }
        if cell::has_a_price(text) && !self.is_in_zpu {
            return Some(self.unit_in_doubt());
        }
        let is_settled = SETTLED.contains(&phrase.as_str())
            || starts_as_settled(&phrase)
            || WARNINGS.iter().any(|warning| has_words(&phrase, warning));
        if is_settled || (column == 0 && is_commented_out(text)) {
            return Some(format!("the row may not be meant to be paid: {DELETE}"));
        }
        None
    }

    /// A currency beside a column `ZPU` that the user has named belongs to another column.
    fn overrules_currencies(&self) -> bool {
        self.layout.is_amount_named && self.layout.headings[self.layout.amount].says_zpu()
    }
}

/// A cell's words in lower case, and in English as far as they are known.
fn meaning(text: &str) -> String {
    languages::phrase_in_english(&cell::phrase(text))
}

fn has_words(phrase: &str, words: &str) -> bool {
    format!(" {phrase} ").contains(&format!(" {words} "))
}

/// Whether it is empty, or says yes or no.
fn is_a_mark(text: &str) -> bool {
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

fn is_our_network(phrase: &str) -> bool {
    let ours = ["zpu", "tzpu", "testnet", "dev", "regtest", "native", "network", "chain"];
    phrase.split(' ').all(|word| ours.contains(&word))
}

/// `#1042` is a number, and `#Ada` or `# 1042` a row that was switched off.
fn is_commented_out(text: &str) -> bool {
    let after_hash = text.strip_prefix('#');
    text.starts_with("//") || after_hash.is_some_and(|rest| !rest.starts_with(char::is_numeric))
}
