//! The cells beside the address and the amount. They are never sent, so each is refused if it says
//! that the row should be paid to somebody else, in another sum or currency, or not at all.

use super::{
    amount::Notation,
    cell,
    error::Complaint,
    layout::Layout,
    phrases::{INCOMING, NO, UNPAID, YES, is_a_mark, is_our_network, meaning, says_not_due},
    role::Role,
    split::NextColumn,
    table::Record,
};

const DELETE: &str = "delete the row, or the column if every row is to be paid in ZPU";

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
        if says_not_due(&phrase) || (column == 0 && is_commented_out(text)) {
            return Some(format!("the row may not be meant to be paid: {DELETE}"));
        }
        None
    }

    /// A currency beside a column `ZPU` that the user has named belongs to another column.
    fn overrules_currencies(&self) -> bool {
        self.layout.is_amount_named && self.layout.headings[self.layout.amount].says_zpu()
    }
}

/// `#1042` is a number, and `#Ada` or `# 1042` a row that was switched off.
fn is_commented_out(text: &str) -> bool {
    let after_hash = text.strip_prefix('#');
    text.starts_with("//") || after_hash.is_some_and(|rest| !rest.starts_with(char::is_numeric))
}
