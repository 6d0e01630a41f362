//! `send --batch`: every row of a spreadsheet, exactly once however often it is run.

mod doubts;
mod journal;
mod preview;
mod progress;
mod repeats;

use std::{fs::File, path::Path, sync::atomic::Ordering};

use anyhow::{Context, Result, anyhow, bail};
use zpu_api::{Client, RELAY_FLOOR};
use zpu_support::time::format_duration;
use zpu_wallet::{
    payer::{Consent, Goal, Payer, State},
    record::{Access, Location, Record},
    sheet::{self, Columns, Row, Sheet},
};

use self::{
    journal::BatchJournal,
    progress::{EarlierRuns, Progress},
};
use super::{
    account::{Account, payer_name},
    args::SendArgs,
    prompt::ask,
    report::ProgressLog,
};
use crate::{
    key::{Key, address::check_payee},
    output::Outcome,
};

pub(crate) fn run(client: &Client, path: &Path, args: &SendArgs) -> Result<Outcome> {
    let options = &args.options;
    let sheet = read_sheet(client, path, args)?;
    let rows = &sheet.rows[..];

    // Find out what earlier runs have sent, and stop if the record may not be this sheet's.
    let key = Key::of(&args.payer)?;
    let mut account = Account::open(client, key.address(), options)?;
    let location = match &args.record {
        Some(record) => Location::named(record.clone()),
        None => Location::of(path).context("nothing was sent")?,
    };
    if args.record.is_none() && !args.new_payments {
        doubts::ensure_no_record_is_stray(&account, path, &location.path, rows)?;
    }
    let is_edited = doubts::is_newer_than_its_record(path, &location.path);
    let mut record = open_record(&mut account, &location.path, rows, args)?;
    let mut locked_key = Some(key);
    // It takes the key to tell a row's bump from an equal payment that another payer has made.
    if has_lookalike(&account.session.payer)
        && let Some(key) = locked_key.take()
    {
        account.unlock(key)?;
    }
    doubts::ensure_no_row_is_gone(&account.session.payer, rows.len(), args.new_payments)?;
    if !args.same_payments {
        doubts::ensure_no_row_has_changed(&record, &sheet)?;
        if is_edited {
            doubts::ensure_old_rows_are_undated(&record, &sheet)?;
        }
    }

    // Work out what is left to send, and show it.
    let due = due_rows(&account.session.payer, rows.len(), args);
    let earlier = EarlierRuns::of(&account.session.payer, &record, rows);
    let before = Progress::of(&account.session.payer, rows, &earlier);
    let gaps = account.session.payer.gaps(args.pay_again);
    let has_lost_replacements = account.session.payer.lost_replacements().next().is_some();
    let has_work = !due.is_empty() || !gaps.is_empty() || has_lost_replacements;
    let fees = options.fees(args.fee);
    let fee = match fees.choose(account.view().fee_estimate) {
        Err(_) if !has_work => RELAY_FLOOR,
        chosen => chosen?,
    };
    if !args.new_payments {
        repeats::ensure_no_row_is_paid(client, &account, &record, rows, &due)?;
    }
    let replace = options.may_replace();
    let consent = Consent { fee, fees, replace, pay_again: args.pay_again, fills_gaps: true };
    if has_work || args.dry_run {
        preview::show(&account, &sheet, &before, &due, &consent)?;
    }
    if args.dry_run {
        return Ok(before.dry_outcome(&sheet));
    }

    // Get the user's consent, and the lock that keeps other batches of the account out.
    let record_path = location.move_home();
    let record_path =
        record_path.context("nothing was sent: cannot move the record beside its sheet")?;
    let goal = options.goal(Goal::Sent);
    let mut batch_lock = None;
    if has_work {
        ask("Send them?", options)?;
        batch_lock = repeats::wait_for_lock(&mut account, options.timeout)?;
    }
    // A copy of the sheet may have been paid meanwhile.
    if has_work && !args.new_payments {
        account.look()?;
        repeats::ensure_no_row_is_paid(client, &account, &record, rows, &due)?;
    }
    record.accept_sheet(&sheet.title).context("nothing was sent: cannot write the record")?;
    if has_work || !account.session.payer.is_done(goal) {
        if let Some(key) = locked_key {
            account.unlock(key)?;
        }
        account.session.payer.authorise(consent);
    }
    account.session.payer.set_name(payer_name(&record_path));

    // Pay, and say how far each row has come.
    let mut journal = BatchJournal::new(record, &record_path, account.activity.clone(), rows);
    let ended = pay(&mut account, &mut journal, rows, &earlier, batch_lock, args);
    let after = Progress::of(&account.session.payer, rows, &earlier);
    let failure = match ended {
        Ok(()) if after.has_met(goal) => None,
        Ok(()) => Some("the batch is not finished".into()),
        Err(error) => Some(format!("{error:#}")),
    };
    if failure.is_none() && !has_work && before.has_met(Goal::Paid(1)) {
        tracing::warn!(
            "every row was paid before, and this run has paid nothing. Only if all are owed again, copy the sheet to a new name, and pay that with --new-payments"
        );
    }
    let failure = failure.map(|cause| anyhow!("{cause}\n{}", after.explain()));
    Ok(after.outcome(&before).failing(failure))
}

/// Reads the sheet, and checks that each of its payees may be paid.
fn read_sheet(client: &Client, path: &Path, args: &SendArgs) -> Result<Sheet> {
    let columns =
        Columns { address: args.address_column.clone(), amount: args.amount_column.clone() };
    let sheet = sheet::read(path, &columns);
    let sheet = sheet.with_context(|| format!("nothing was sent from {}", path.display()))?;
    for row in &sheet.rows {
        let context = || format!("nothing was sent: row {}", row.number);
        check_payee(client, &row.to).with_context(context)?;
    }
    Ok(sheet)
}

/// Opens the record, gives the payer the intents, and finds out what has become of them.
fn open_record(
    account: &mut Account,
    path: &Path,
    rows: &[Row],
    args: &SendArgs,
) -> Result<Record> {
    let access = if args.dry_run { Access::Read } else { Access::Write };
    let opened = Record::open(path, access, account.genesis, account.view().address, rows);
    let (record, intents) = opened
        .with_context(|| format!("nothing was sent: cannot use the record {}", path.display()))?;
    for intent in intents {
        account.session.payer.add(intent);
    }
    account.look()?;
    Ok(record)
}

/// Whether an intent's nonce is held by another payment with its payee and amount.
fn has_lookalike(payer: &Payer) -> bool {
    payer.states().iter().enumerate().any(|(index, state)| {
        matches!(state, State::Displaced { rival, .. } if payer.intent(index).has_terms_of(rival))
    })
}

/// The indexes of the rows that this run is to send.
fn due_rows(payer: &Payer, rows: usize, args: &SendArgs) -> Vec<usize> {
    let states = payer.states();
    let is_due = |index: &usize| match states[*index] {
        State::Unsent => true,
        State::Displaced { confirmations: 0, .. } if args.options.replace => true,
        _ => payer.may_pay_again(*index, args.pay_again),
    };
    (0..rows).filter(is_due).collect()
}

/// Runs the payer. The first Ctrl-C stops it between two payments, and the second at once.
fn pay(
    account: &mut Account,
    journal: &mut BatchJournal,
    rows: &[Row],
    earlier: &EarlierRuns,
    mut batch_lock: Option<File>,
    args: &SendArgs,
) -> Result<()> {
    let goal = args.options.goal(Goal::Sent);
    let is_interrupted = account.session.interrupter();
    zpu_support::signals::on_first_stop(move || {
        is_interrupted.store(true, Ordering::Relaxed);
    })?;
    let timeout = args.options.timeout;
    let mut log = ProgressLog::default();
    let ended = account.session.run(goal, timeout, journal, |payer, error| {
        // Other batches need not wait for this one's blocks.
        if batch_lock.is_some() && payer.is_done(Goal::Sent) {
            batch_lock = None;
        }
        match error {
            Some(error) => log.if_changed(format!("waiting: {error}")),
            None => log.if_changed(Progress::of(payer, rows, earlier).headline()),
        }
    });
    match ended {
        Err(zpu_wallet::Error::TimedOut) => {
            bail!("gave up after {}", format_duration(timeout.as_secs_f64()))
        }
        other => Ok(other?),
    }
}
