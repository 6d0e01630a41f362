//! How far each row of a batch has come, in words and as JSON.

use serde_json::{Value, json};
use zpu_api::TransactionStatus;
use zpu_wallet::{
    payer::{Goal, Payer, State},
    sheet::{Row, Sheet},
    view::SAFE_DEPTH,
};

use crate::output::{Outcome, table, zpu};

/// The names of the states, in the order in which they are listed.
const NAMES: [&str; 6] = ["paid", "sent", "unsent", "refused", "displaced", "unknown"];
/// So many rows are explained one by one.
const MAX_EXPLAINED: usize = 10;
/// So many of them are in each line of the log.
const MAX_LOGGED: usize = 3;

/// The rows, each with its state.
pub(super) struct Standing<'a> {
    rows: &'a [Row],
    states: Vec<State>,
}

impl<'a> Standing<'a> {
    pub(super) fn of(payer: &Payer, rows: &'a [Row]) -> Self {
        let mut states = payer.states();
        states.truncate(rows.len());
        Self { rows, states }
    }

    /// Whether every row has met `goal`, and none waits for what may never come.
    pub(super) fn has_met(&self, goal: Goal) -> bool {
        self.states.iter().all(|state| goal.is_met_by(state) && !is_queued(state))
    }

    /// The rows with each state's name, as in `("paid", "rows 2-7, 9")`.
    pub(super) fn by_state(&self) -> Vec<(&'static str, String)> {
        let with_name = |name| {
            let has_name = |index: usize| self.states[index].name() == name;
            (self.count(name) > 0).then(|| (name, list_rows(self.rows, has_name)))
        };
        NAMES.into_iter().filter_map(with_name).collect()
    }

    /// One line for the log: the counts, and the first rows that are in trouble.
    pub(super) fn headline(&self) -> String {
        let present = NAMES.into_iter().filter(|name| self.count(name) > 0);
        let counts: Vec<_> = present.map(|name| format!("{} {name}", self.count(name))).collect();
        let mut line = format!("rows: {}", counts.join(", "));
        for trouble in self.troubles().iter().take(MAX_LOGGED) {
            line += &format!(". In {trouble}");
        }
        line
    }

    /// Several lines on a batch that is not finished: its rows, their troubles, and the next step.
    pub(super) fn explain(&self) -> String {
        let mut lines: Vec<_> =
            self.by_state().into_iter().map(|(name, rows)| format!("{name}: {rows}")).collect();
        lines.extend(self.troubles());
        let is_displaced = |is_mined: bool| {
            self.states.iter().any(|state| {
                matches!(state, State::Displaced { confirmations, .. } if (*confirmations > 0) == is_mined)
            })
        };
        if is_displaced(false) {
            lines.push("Either a row or the waiting payment with its nonce may be mined. --replace puts the row in its place".into());
        }
        if is_displaced(true) {
            lines.push(format!(
                "A reorganisation could bring a displaced row back until the other payment is {SAFE_DEPTH} deep, and from then on this command pays it. \
                 --pay-again does not wait. If the row is not to be paid, or that payment pays it, remove the row"
            ));
        }
        lines.push("Run the same command to finish".into());
        lines.join("\n")
    }

    /// What a run prints. `before` is how it found the rows.
    pub(super) fn outcome(&self, before: &Self) -> Outcome {
        let mut ids = Vec::new();
        let mut numbers = Vec::new();
        for (row, state) in self.rows.iter().zip(&self.states) {
            if let Some(payment) = state.payment() {
                ids.push(payment.id());
                numbers.push(row.number);
            }
        }
        let json = json!({
            "ids": ids,
            "rows": numbers,
            "paid_before": before.count("paid"),
            "sent_before": before.count("sent"),
            "payments": self.payments(),
        });
        Outcome::new(json, self.lines())
    }

    /// What `--dry-run` prints.
    pub(super) fn dry_outcome(&self, sheet: &Sheet) -> Outcome {
        let json = json!({
            "address_column": sheet.address_column,
            "amount_column": sheet.amount_column,
            "payments": self.payments(),
        });
        Outcome::new(json, self.lines())
    }

    fn count(&self, name: &str) -> usize {
        self.states.iter().filter(|state| state.name() == name).count()
    }

    /// A line for each of the first rows that need attention. Rows behind one obstacle share a line.
    fn troubles(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut last_obstacle = None;
        let mut has_unknown = false;
        for (row, state) in self.rows.iter().zip(&self.states) {
            match state {
                State::Unsent | State::Paid { .. } | State::Sent { obstacle: None, .. } => continue,
                State::Sent { obstacle, .. } if *obstacle == last_obstacle => continue,
                State::Sent { obstacle, .. } => last_obstacle = *obstacle,
                State::Unknown if has_unknown => continue,
                State::Unknown => has_unknown = true,
                _ => {}
            }
            lines.push(format!("row {}: {state}", row.number));
            if lines.len() == MAX_EXPLAINED {
                break;
            }
        }
        lines
    }

    fn payments(&self) -> Vec<Value> {
        let payment = |(row, state): (&Row, &State)| {
            json!({
                "row": row.number,
                "to": row.to,
                "amount": row.amount.to_string(),
                "state": state.name(),
                "id": state.payment().map(|payment| payment.id()),
            })
        };
        self.rows.iter().zip(&self.states).map(payment).collect()
    }

    fn lines(&self) -> Vec<String> {
        let line = |(row, state): (&Row, &State)| {
            let id = state.payment().map(|payment| payment.id().to_string()).unwrap_or_default();
            [row.number.to_string(), row.to.to_string(), zpu(row.amount), id, state.name().into()]
        };
        let head = ["row", "to", "amount", "transaction", "state"].map(String::from);
        table([head].into_iter().chain(self.rows.iter().zip(&self.states).map(line)))
    }
}

fn is_queued(state: &State) -> bool {
    matches!(state, State::Sent { status: TransactionStatus::Queued, .. })
}

/// The numbers of the rows whose index is `chosen`, as in `rows 2-7, 9`.
pub(super) fn list_rows(rows: &[Row], chosen: impl Fn(usize) -> bool) -> String {
    let indexes: Vec<_> = (0..rows.len()).filter(|index| chosen(*index)).collect();
    let span = |run: &[usize]| match *run {
        [first, .., last] => format!("{}-{}", rows[first].number, rows[last].number),
        _ => rows[run[0]].number.to_string(),
    };
    let spans: Vec<_> = indexes.chunk_by(|a, b| a + 1 == *b).map(span).collect();
    match indexes.len() {
        0 => "no row".into(),
        1 => format!("row {}", spans[0]),
        _ => format!("rows {}", spans.join(", ")),
    }
}
