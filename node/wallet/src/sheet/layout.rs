//! The parts of a sheet: its title, its header if it has one, and the rows of payments.

use super::{
    cell,
    choice::{self, Choice, Columns},
    error::{Complaint, SheetError},
    heading::{self, Heading},
    table::{Record, Table},
};

/// How to read a sheet whose columns cannot be told.
const NAME_THE_COLUMNS: &str = "head the columns `address` and `amount`, or give their letters \
                                with --address-column and --amount-column";

pub(super) struct Layout<'a> {
    pub(super) separator: char,
    pub(super) titles: &'a [Record],
    pub(super) header: Option<&'a Record>,
    pub(super) body: &'a [Record],
    /// One for each column. They are empty where there is no header.
    pub(super) headings: Vec<Heading>,
    pub(super) address: usize,
    pub(super) amount: usize,
    /// Whether the user has named that column, and so has settled any doubt about it.
    pub(super) is_address_named: bool,
    pub(super) is_amount_named: bool,
}

impl<'a> Layout<'a> {
    pub(super) fn find(table: &'a Table, named: &Columns) -> Result<Self, SheetError> {
        let records = &table.records[..];
        let first_address = records.iter().position(Record::has_address);
        let top = &records[..first_address.unwrap_or(records.len())];
        let layout = match (find_header(top, named), first_address) {
            (Some(index), _) => Self::with_header(table, index, named)?,
            (None, Some(index)) => Self::without_header(table, index, named)?,
            (None, None) => {
                let cause = "it has no payments: no cell holds an address, which starts with tzpu1";
                return Err(SheetError::Refused(cause.into()));
            }
        };
        if layout.address == layout.amount {
            let column = layout.name(layout.address);
            let cause = format!("column {column} cannot hold both the address and the amount");
            return Err(SheetError::Refused(cause));
        }
        layout.check_titles()?;
        Ok(layout)
    }

    fn with_header(table: &'a Table, index: usize, named: &Columns) -> Result<Self, SheetError> {
        let header = &table.records[index];
        let body = &table.records[index + 1..];
        let mut headings: Vec<_> = header.cells.iter().map(|text| Heading::new(text)).collect();
        let choice = Choice { header, headings: &headings, body };
        let address = choice.address(named.address.as_deref())?;
        let amount = choice.amount(named.amount.as_deref(), address)?;
        // A column that was named by its letter may have no heading.
        let columns = headings.len().max(address + 1).max(amount + 1);
        headings.resize_with(columns, Heading::default);
        Ok(Self {
            separator: table.separator,
            titles: &table.records[..index],
            header: Some(header),
            body,
            headings,
            address,
            amount,
            is_address_named: named.address.is_some(),
            is_amount_named: named.amount.is_some(),
        })
    }

    /// `index` is that of the first row with an address.
    fn without_header(table: &'a Table, index: usize, named: &Columns) -> Result<Self, SheetError> {
        let first = &table.records[index];
        let filled = first.filled();
        let address = match &named.address {
            Some(name) => choice::find_named(first, name, "--address-column")?,
            None => first.cells.iter().position(|text| cell::has_address(text)).unwrap_or(0),
        };
        let are_both_named = named.address.is_some() && named.amount.is_some();
        let amount = match (&named.amount, &filled[..]) {
            (Some(name), _) if are_both_named || filled.len() == 2 => {
                choice::find_named(first, name, "--amount-column")?
            }
            (None, &[left, right]) => {
                if left == address {
                    right
                } else {
                    left
                }
            }
            (_, [_]) if first.width == 2 => 1 - address,
            (_, [_]) => {
                let cause = "it has one cell. Put a comma, a semicolon, a tab or | between the \
                             address and the amount, and no quotes around both";
                return Err(Complaint::of_row(first.number, cause).into());
            }
            _ => {
                let count = filled.len();
                let cause = format!("it has {count} cells, and no header: {NAME_THE_COLUMNS}");
                return Err(Complaint::of_row(first.number, cause).into());
            }
        };

        // A row that has an amount, or something like an address, is a payment gone wrong.
        let is_payment = |record: &Record| {
            cell::is_number(record.cell(amount)) || cell::resembles_an_address(record.cell(address))
        };
        let start = table.records[..index].iter().position(is_payment).unwrap_or(index);
        let (titles, body) = table.records.split_at(start);
        let mut columns = first.cells.len().max(address + 1).max(amount + 1);
        if are_both_named {
            columns = columns.max(first.width);
        }
        Ok(Self {
            separator: table.separator,
            titles,
            header: None,
            body,
            headings: (0..columns).map(|_| Heading::default()).collect(),
            address,
            amount,
            is_address_named: named.address.is_some(),
            is_amount_named: named.amount.is_some(),
        })
    }

    /// A title is passed over, so it must be neither a payment nor a header that is not understood.
    fn check_titles(&self) -> Result<(), Complaint> {
        let mut is_below_a_header = false;
        for title in self.titles {
            let filled = title.filled();
            let refuse = |column: usize, cause: &str| {
                let cause = format!("{} {cause}", cell::quote(title.cell(column)));
                Err(Complaint::of_cell(title.number, cell::letter(column), cause))
            };
            let has_payee =
                is_below_a_header || cell::resembles_an_address(title.cell(self.address));
            is_below_a_header |= heading::is_header(&title.cells);
            if has_payee && cell::is_number(title.cell(self.amount)) {
                return refuse(
                    self.address,
                    "stands above the header like a payment: move it down",
                );
            }
            if self.header.is_some() || self.is_amount_named {
                continue;
            }
            let could_be_a_heading = title.width > 1 && filled.contains(&self.amount);
            if filled.len() > 1 || could_be_a_heading {
                let column = if filled.contains(&self.amount) { self.amount } else { filled[0] };
                let cause = format!("is no amount, and no heading for one: {NAME_THE_COLUMNS}");
                return refuse(column, &cause);
            }
        }
        Ok(())
    }

    /// A column's letter, and its heading if it has one.
    pub(super) fn name(&self, column: usize) -> String {
        choice::column_name(self.header, column)
    }

    /// The columns beside the two that are read.
    pub(super) fn other_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.headings.len()).filter(|&column| column != self.address && column != self.amount)
    }

    /// Names the rows and the columns that are passed over.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        match self.titles {
            [] => {}
            [only] => notes.push(format!("row {} is taken as a title", only.number)),
            [first, .., last] => {
                notes.push(format!("rows {}-{} are taken as a title", first.number, last.number));
            }
        }
        let is_used = |&column: &usize| self.body.iter().any(|it| !it.cell(column).is_empty());
        let unread: Vec<_> = self.other_columns().filter(is_used).map(|it| self.name(it)).collect();
        if !unread.is_empty() {
            notes.push(format!("columns that are not sent: {}", unread.join(", ")));
        }
        notes
    }
}

/// The index of the header among the rows above the first address.
fn find_header(top: &[Record], named: &Columns) -> Option<usize> {
    let names: Vec<_> = [&named.address, &named.amount].into_iter().flatten().collect();
    let has_a_name = |record: &Record| {
        record.cells.iter().any(|text| names.iter().any(|name| choice::is_named(text, name)))
    };
    // A row of several texts is a header that lacks a known word. The choice then says which.
    let is_all_text = |record: &Record| {
        let is_data = |text: &String| cell::is_number(text) || cell::resembles_an_address(text);
        record.filled().len() > 1 && !record.cells.iter().any(is_data)
    };
    let has_no_payment = !top.iter().any(|record| {
        record.filled().len() > 1 && record.cells.iter().any(|text| cell::is_number(text))
    });
    top.iter()
        .position(|record| has_a_name(record) && record.filled().len() > 1)
        .or_else(|| top.iter().rposition(|record| heading::is_header(&record.cells)))
        .or_else(|| top.iter().rposition(is_all_text).filter(|_| has_no_payment))
}
