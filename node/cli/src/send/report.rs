//! Running the payer for one payment, and saying what has come of it.

use anyhow::{Error, Result, anyhow};
use serde::Serialize;
use zpu_api::{TransactionStatus, Transfer};
use zpu_consensus::Terms;
use zpu_support::time::format_duration;
use zpu_wallet::{
    payer::{Consent, Goal, Payer, State},
    session::NoJournal,
    view::SAFE_DEPTH,
};

use super::{
    account::{Account, note_activity},
    args::PayOptions,
};
use crate::output::{Outcome, printable, zpu};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    transfer: Transfer,
    /// As the API has it, if the node holds the payment.
    status: Option<TransactionStatus>,
    state: &'static str,
    /// Of its block.
    height: Option<u64>,
    confirmations: u64,
    #[serde(rename = "final")]
    is_final: bool,
}

/// Logs each line that differs from the one before.
#[derive(Default)]
pub(super) struct ProgressLog(String);

impl ProgressLog {
    pub(super) fn if_changed(&mut self, line: String) {
        if line != self.0 {
            tracing::info!("{}", printable(&line));
            self.0 = line;
        }
    }
}

/// Pays the account's only intent, of which the user was `shown` these terms.
pub(super) fn pay_one(
    mut account: Account,
    consent: Consent,
    shown: Terms,
    options: &PayOptions,
) -> Result<Outcome> {
    let goal = options.goal(Goal::Offered);
    // A waiting payment with the same nonce is replaced. Other processes learn of that from the
    // activity log.
    let waiting = account.view().holders.get(&shown.nonce).filter(|holder| !holder.is_mined());
    let has_fixed_nonce = account.session.payer.intent(0).has_fixed_nonce();
    let mut replaced = waiting.filter(|_| has_fixed_nonce).map(|holder| holder.payment.id());
    let Account { session, activity, .. } = &mut account;
    let mut log = ProgressLog::default();
    let mut was_sent = false;
    session.payer.authorise(consent);
    let ended = session.run(goal, options.timeout, &mut NoJournal, |payer, error| {
        let state = &payer.states()[0];
        was_sent |= state.payment().is_some();
        if let State::Sent { payment, .. } = state
            && let Some(old) = replaced.take_if(|old| *old != payment.id())
        {
            note_activity(activity, |activity| activity.note_replacement(old, payment));
        }
        match (error, state) {
            (Some(error), _) => log.if_changed(format!("waiting: {error}")),
            (None, State::Unsent | State::Refused(_)) => {}
            (None, State::Displaced { .. }) if !was_sent => {}
            (None, state) => log.if_changed(state.to_string()),
        }
    });
    let intent = session.payer.intent(0);
    let state = session.payer.states().swap_remove(0);
    let failure = match ended {
        Ok(()) if goal.is_met_by(&state) => None,
        ended => Some(explain(&session.payer, &state, ended.err(), was_sent, options)),
    };
    let Some(payment) = state.payment().or(intent.latest()).filter(|_| was_sent) else {
        return Err(failure.unwrap_or_else(|| anyhow!("nothing was sent")));
    };
    if payment.nonce != shown.nonce {
        tracing::info!("other payments came in between, so this one has nonce {}", payment.nonce);
    }
    if payment.fee != shown.fee {
        tracing::info!("its fee is {}", zpu(payment.fee));
    }
    let mut report = Report {
        transfer: Transfer::new(payment.id(), payment),
        status: None,
        state: state.name(),
        height: None,
        confirmations: 0,
        is_final: false,
    };
    match state {
        State::Sent { status, .. } => report.status = Some(status),
        State::Paid { height, confirmations, is_final, .. } => {
            report.is_final = is_final;
            report.status = Some(TransactionStatus::Confirmed);
            report.height = Some(height);
            report.confirmations = confirmations;
        }
        _ => {}
    }
    Ok(Outcome::new(report, vec![payment.id().to_string()]).failing(failure))
}

/// Why the goal was not met, and what it is safe to do next.
fn explain(
    payer: &Payer,
    state: &State,
    error: Option<zpu_wallet::Error>,
    was_sent: bool,
    options: &PayOptions,
) -> Error {
    let cause = match error {
        None => state.to_string(),
        Some(zpu_wallet::Error::TimedOut) => {
            format!("gave up after {}: {state}", format_duration(options.timeout.as_secs_f64()))
        }
        Some(error) => error.to_string(),
    };
    let intent = payer.intent(0);
    let holder = intent.nonce().and_then(|nonce| payer.view().holders.get(&nonce));
    let is_settled = holder.is_some_and(|holder| payer.view().is_settled(holder));
    let advice = match (state, intent.latest()) {
        (State::Displaced { confirmations: 0, .. }, _) if !was_sent && intent.has_fixed_nonce() => {
            "The node has not taken this one. To take that one's place, pass --replace, with a tenth more fee".into()
        }
        (_, None) => "Nothing was sent".into(),
        (State::Refused(_) | State::Deferred(_), _) if !was_sent && intent.has_fixed_nonce() => {
            "The node has not taken it".into()
        }
        (State::Displaced { rival, .. }, Some(own)) if intent.has_terms_of(rival) && rival.fee > own.fee => {
            "That one has its payee and amount. If it is a bump of this one, made on another machine, do not repeat it".into()
        }
        (State::Displaced { .. }, _) if is_settled => "It is not paid".into(),
        (State::Displaced { confirmations: 1.., .. }, _) => format!(
            "It is not paid, but a reorganisation could bring it back until that one is final or {SAFE_DEPTH} deep"
        ),
        (State::Unknown | State::Paid { .. }, Some(payment)) => {
            format!("Do not repeat it: see `zpu-cli tx {}`", payment.id())
        }
        (_, Some(payment)) if was_sent => format!(
            "The payment can still be mined, so do not repeat it: see `zpu-cli pending {}`",
            payment.from
        ),
        (State::Displaced { .. }, Some(payment)) => format!(
            "This one, {}, may have arrived somewhere too, so do not repeat it until the other is final or {SAFE_DEPTH} deep",
            payment.id()
        ),
        (_, Some(payment)) => format!(
            "The payment may have arrived or not. Look for {}, or repeat it safely with --nonce {}",
            payment.id(),
            payment.nonce
        ),
    };
    anyhow!("{cause}\n{advice}")
}
