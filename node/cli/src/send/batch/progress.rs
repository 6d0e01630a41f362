//! How far each row of a batch has come, in words and as JSON.

use serde_json::{Value, json};
use zpu_api::TransactionStatus;
use zpu_wallet::{
    payer::{Goal, Payer, State},
    record::Record,
    sheet::{Row, Sheet},
    view::SAFE_DEPTH,
};

use crate::output::{Outcome, date, headed_table, zpu};

/// The names of the states, in the order in which they are listed.
const NAMES: [&str; 6] = ["paid", "sent", "unsent", "refused", "displaced", "unknown"];
/// So many rows are explained one by one.
const MAX_EXPLAINED: usize = 10;
/// So many of them are in each line of the log.
const MAX_LOGGED: usize = 3;

/// What earlier runs have sent.
pub(super) struct EarlierRuns {
    /// For each row, whether it was sent or paid when this run began.
    is_sent: Vec<bool>,
    /// For each such row, when that was, if the record says.
    times_ms: Vec<Option<u64>>,
}

impl EarlierRuns {
    pub(super) fn of(payer: &Payer, record: &Record, rows: &[Row]) -> Self {
        let states = payer.states();
        let is_sent: Vec<_> =
            states[..rows.len()].iter().map(|it| it.payment().is_some()).collect();
        let time = |index: usize| record.sent_at_ms(index).filter(|_| is_sent[index]);
        let times_ms = (0..rows.len()).map(time).collect();
        Self { is_sent, times_ms }
    }
}

/// The rows, each with its state.
pub(super) struct Progress<'a> {
    rows: &'a [Row],
    states: Vec<State>,
    earlier: &'a EarlierRuns,
}

impl<'a> Progress<'a> {
    pub(super) fn of(payer: &Payer, rows: &'a [Row], earlier: &'a EarlierRuns) -> Self {
        let mut states = payer.states();
        states.truncate(rows.len());
        Self { rows, states, earlier }
    }

    /// Whether every row has met `goal`, and none waits for what may never come.
    pub(super) fn has_met(&self, goal: Goal) -> bool {
        self.states.iter().all(|state| goal.is_met_by(state) && !is_queued(state))
    }

    /// The rows with each state's name, as in `("paid", "rows 2-7, 9")`, and those of earlier runs.
    pub(super) fn by_state(&self) -> Vec<(&'static str, String)> {
        let with_name = |name| {
            let has_name = |index: usize| self.states[index].name() == name;
            (self.count(name) > 0).then(|| (name, list_rows(self.rows, has_name)))
        };
        let earlier = self.earlier_rows().map(|text| ("earlier", text));
        NAMES.into_iter().filter_map(with_name).chain(earlier).collect()
    }

    /// Which rows are not this run's, and when the last of them was sent.
    fn earlier_rows(&self) -> Option<String> {
        let last = (0..self.rows.len()).filter(|index| self.earlier.is_sent[*index]);
        let last = last.max_by_key(|index| self.earlier.times_ms[*index])?;
        let rows = list_rows(self.rows, |index| self.earlier.is_sent[index]);
        Some(format!("{rows} by {}", self.sender(last)))
    }

    /// Which run has sent the row with this index. Without a time, its block says when.
    fn sender(&self, index: usize) -> String {
        match (self.earlier.is_sent[index], self.earlier.times_ms[index], &self.states[index]) {
            (true, Some(time), _) => format!("an earlier run, {}", date(time)),
            (true, None, State::Paid { height, .. }) => format!("an earlier run, block {height}"),
            (true, None, _) => "an earlier run".into(),
            (false, _, State::Sent { .. } | State::Paid { .. }) => "this run".into(),
            (false, ..) => String::new(),
        }
    }

    /// One line for the log: the counts, and the first rows that are in trouble.
    pub(super) fn headline(&self) -> String {
        let present = NAMES.into_iter().filter(|name| self.count(name) > 0);
        let counts: Vec<_> = present.map(|name| format!("{} {name}", self.count(name))).collect();
        let mut line = format!("rows: {}", counts.join(", "));
        if let Some(earlier) = self.earlier_rows() {
            line += &format!(" ({earlier})");
        }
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
        let has_waiting_rival =
            |state: &State| matches!(state, State::Displaced { confirmations: 0, .. });
        let has_mined_rival =
            |state: &State| matches!(state, State::Displaced { confirmations: 1.., .. });
        if self.states.iter().any(has_waiting_rival) {
            lines.push("Either a row or the waiting payment with its nonce may be mined. --replace puts the row in its place".into());
        }
        if self.states.iter().any(has_mined_rival) {
            lines.push(format!(
                "A reorganisation could bring a displaced row back until the other payment is final or {SAFE_DEPTH} deep. \
                 From then on this command pays the row, unless that payment cancels it or looks like its bump"
            ));
            lines.push("To pay such a row in any case, check that its payee lacks the money, and add --pay-again".into());
            lines.push("If the row is not to be paid, remove it from the sheet".into());
            lines.push("Then run the command again to finish".into());
        } else {
            lines.push("Run the same command to finish".into());
        }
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
        let payment = |(index, (row, state)): (usize, (&Row, &State))| {
            json!({
                "row": row.number,
                "to": row.to,
                "amount": row.amount.to_string(),
                "state": state.name(),
                "final": is_final(state),
                "id": state.payment().map(|payment| payment.id()),
                "earlier": self.earlier.is_sent[index],
                "earlier_at_ms": self.earlier.times_ms[index],
            })
        };
        self.rows.iter().zip(&self.states).enumerate().map(payment).collect()
    }

    fn lines(&self) -> Vec<String> {
        let line = |(index, (row, state)): (usize, (&Row, &State))| {
            let id = state.payment().map(|payment| payment.id().to_string()).unwrap_or_default();
            let number = row.number.to_string();
            [
                number,
                row.to.to_string(),
                zpu(row.amount),
                id,
                if is_final(state) { "paid, final" } else { state.name() }.into(),
                self.sender(index),
            ]
        };
        let head = ["row", "to", "amount", "transaction", "state", "sent by"];
        headed_table(head, self.rows.iter().zip(&self.states).enumerate().map(line))
    }
}

fn is_final(state: &State) -> bool {
    matches!(state, State::Paid { is_final: true, .. })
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
