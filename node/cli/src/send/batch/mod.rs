//! `send --batch`: every row of a spreadsheet, exactly once however often it is run.

mod amounts;
mod fate;
mod record;
mod sheet;

use std::{
    collections::HashSet,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;
use zpu_api::{Client, Status, SyncState, TransactionStatus};
use zpu_consensus::{Address, Hash, SecretKey, Transaction};
use zpu_plumbing::file::{MIB, read_text};

use self::{fate::Fate, record::Record, sheet::Payment};
use super::{
    MAX_TRIES, ask,
    follow::{Report, follow},
    plan::choose_fee,
};
use crate::{
    args::{Manner, SendArgs},
    key::Key,
    output::{Outcome, show, table, zpu},
    query::patiently,
};

const MAX_SIZE: u64 = 4 * MIB;
/// A pool takes only so many payments of one sender. It is asked this often whether there is room.
const FULL_POOL_PAUSE: Duration = Duration::from_millis(500);

struct Batch<'a> {
    client: &'a Client,
    genesis: Hash,
    payments: Vec<Payment>,
    record: Record,
    /// The transaction that pays each, once the node has it.
    ids: Vec<Option<Hash>>,
    is_interrupted: Arc<AtomicBool>,
    patience: Duration,
}

pub(crate) fn run(client: &Client, path: &Path, args: &SendArgs) -> Result<Outcome> {
    let payments =
        read_text(path, MAX_SIZE).map_err(Into::into).and_then(|text| sheet::parse(&text));
    let payments = payments.with_context(|| format!("nothing was sent from {}", path.display()))?;
    let (key, status) = (Key::of(&args.payer)?, client.status()?);
    ensure!(
        status.sync == SyncState::Synced,
        "the node has not caught up, and cannot tell what has been paid"
    );
    let beside = || path.with_added_extension("paid");
    let record_path = args.record.clone().unwrap_or_else(beside);
    let record = Record::open(&record_path, status.genesis_hash, key.address(), &payments)
        .with_context(|| {
            format!(
                "nothing was sent: cannot use the record {} (--record names another)",
                record_path.display()
            )
        })?;
    let mut batch = Batch {
        client,
        genesis: status.genesis_hash,
        ids: vec![None; payments.len()],
        payments,
        record,
        is_interrupted: Arc::default(),
        patience: args.manner.timeout,
    };
    batch.recall()?;
    let earlier = batch.ids.iter().flatten().count();
    let mut failure = None;
    if earlier < batch.ids.len() {
        let fee = choose_fee(client, args.fee)?;
        batch.show(status, key.address(), fee)?;
        ask("Send them?", &args.manner)?;
        failure = batch.pay(&key.unlock()?, fee).err();
    } else {
        tracing::warn!(
            "every row has been paid. To pay them again, move {} away",
            record_path.display()
        );
    }
    if let Some(error) = failure.take() {
        let (paid, unpaid) = (batch.rows(true), batch.rows(false));
        failure = Some(anyhow!(
            "{error:#}\npaid: {paid}\nnot known to be paid: {unpaid}\nRun the same command to finish"
        ));
    } else if args.manner.wait {
        failure = batch.wait(&args.manner).err();
    }
    Ok(batch.outcome(earlier).failing(failure))
}

impl Batch<'_> {
    /// Finds out what earlier runs have paid.
    fn recall(&mut self) -> Result<()> {
        for (place, payment) in self.payments.iter().enumerate() {
            let Some(signed) = self.record.signed.get(&place) else { continue };
            let fate = fate::of(self.client, signed);
            match fate
                .with_context(|| format!("nothing was sent, as row {} is in doubt", payment.row))?
            {
                Fate::Paid(id) => self.ids[place] = Some(id),
                Fate::Unsent => {}
                Fate::Void => _ = self.record.signed.remove(&place),
            }
        }
        Ok(())
    }

    /// The numbers of the rows that are paid, or of the others, as in `rows 2-7, 9`.
    fn rows(&self, is_paid: bool) -> String {
        let all: Vec<_> =
            self.payments.iter().zip(&self.ids).map(|(it, id)| (it.row, id.is_some())).collect();
        let runs = all.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1 == is_paid);
        let spans: Vec<_> = runs
            .map(|run| match run {
                [(first, _), .., (last, _)] => format!("{first}-{last}"),
                _ => run[0].0.to_string(),
            })
            .collect();
        if spans.is_empty() { "no row".into() } else { format!("rows {}", spans.join(", ")) }
    }

    fn show(&self, status: Status, from: Address, fee: u64) -> Result<()> {
        let (mut count, mut total, mut fees) = (0, 0, 0);
        for (place, payment) in
            self.payments.iter().enumerate().filter(|(it, _)| self.ids[*it].is_none())
        {
            count += 1;
            total += u128::from(payment.amount);
            fees += u128::from(self.record.signed.get(&place).map_or(fee, |signed| signed.fee));
        }
        let account = patiently(|| self.client.account(&from))?;
        let available = u128::from(account.balance).saturating_sub(account.pending_out);
        ensure!(
            total + fees <= available,
            "nothing was sent: {} cost {} with their fees, and {from} can spend {} (insufficient_balance)",
            self.rows(false),
            zpu(total + fees),
            zpu(available)
        );
        let mut seen = HashSet::new();
        if let Some(again) = self.payments.iter().find(|it| !seen.insert((it.to, it.amount))) {
            tracing::warn!(
                "row {} is the same as an earlier one; each such row is paid",
                again.row
            );
        }
        let mut rows = vec![("chain", status.chain), ("from", from.to_string())];
        rows.extend((count < self.ids.len()).then(|| ("paid before", self.rows(true))));
        rows.extend([
            ("payments", format!("{count}, in {}", self.rows(false))),
            ("total", zpu(total)),
            ("fees", zpu(fees)),
            ("left after", zpu(available - total - fees)),
        ]);
        show(rows)
    }

    fn pay(&mut self, key: &SecretKey, fee: u64) -> Result<()> {
        let flag = self.is_interrupted.clone();
        zpu_plumbing::signals::on_stop(move |_| {
            // Once the sending is over, nobody else holds the flag.
            if flag.swap(true, Ordering::Relaxed) || Arc::strong_count(&flag) == 1 {
                std::process::exit(1);
            }
        })?;
        let unpaid = (0..self.ids.len()).filter(|&place| self.ids[place].is_none());
        // What is signed goes first, as new payments would take its nonces.
        let (mut signed, new): (Vec<_>, Vec<_>) =
            unpaid.partition(|it| self.record.signed.contains_key(it));
        signed.sort_by_key(|place| self.record.signed[place].nonce);
        let mut nonce = None;
        let sent = signed.into_iter().chain(new).try_for_each(|place| {
            let id = match self.record.signed.get(&place) {
                Some(signed) => {
                    self.deliver(signed, Client::submit_transaction).map(|()| signed.id())
                }
                None => self.sign_and_deliver(key, place, fee, &mut nonce),
            };
            self.ids[place] =
                Some(id.with_context(|| format!("stopped at row {}", self.payments[place].row))?);
            anyhow::Ok(())
        });
        self.is_interrupted = Arc::default();
        sent
    }

    fn sign_and_deliver(
        &mut self,
        key: &SecretKey,
        place: usize,
        fee: u64,
        next: &mut Option<u64>,
    ) -> Result<Hash> {
        let Payment { to, amount, .. } = self.payments[place];
        let mut tries = 0;
        loop {
            let ask_node =
                || patiently(|| self.client.account(&key.address())).map(|it| it.next_nonce);
            let nonce = next.take().map_or_else(ask_node, Ok)?;
            let transaction = key.transfer(&self.genesis, to, amount, fee, nonce);
            self.record.note(place, &transaction)?;
            tries += 1;
            match self.deliver(&transaction, Client::submit_new_transaction) {
                // The node has refused it, so it has gone nowhere.
                Err(error) if code(&error) == Some("nonce_taken") && tries < MAX_TRIES => {}
                delivered => {
                    *next = Some(nonce + 1);
                    return delivered.map(|()| transaction.id());
                }
            }
        }
    }

    fn deliver<T>(
        &self,
        transaction: &Transaction,
        submit: fn(&Client, &Transaction) -> Result<T, zpu_api::ClientError>,
    ) -> Result<()> {
        let mut waited = Duration::ZERO;
        loop {
            ensure!(!self.is_interrupted.load(Ordering::Relaxed), "interrupted");
            match patiently(|| submit(self.client, transaction)) {
                Err(error) if error.code() == Some("pool_full") && waited < self.patience => {
                    if waited.is_zero() {
                        tracing::info!("waiting for a block: {error}");
                    }
                    thread::sleep(FULL_POOL_PAUSE);
                    waited += FULL_POOL_PAUSE;
                }
                other => return Ok(other.map(drop)?),
            }
        }
    }

    /// An account's payments confirm in order, so the last stands for all.
    fn wait(&self, manner: &Manner) -> Result<()> {
        let Some(last) = self.record.signed.values().max_by_key(|it| it.nonce) else {
            return Ok(());
        };
        follow(self.client, last, manner, &mut Report::new(last, TransactionStatus::Pending))
    }

    fn outcome(&self, earlier: usize) -> Outcome {
        let paid: Vec<_> =
            self.payments.iter().zip(&self.ids).filter_map(|(it, id)| Some((it, (*id)?))).collect();
        let (rows, ids): (Vec<_>, Vec<_>) =
            paid.iter().map(|(payment, id)| (payment.row, *id)).unzip();
        let line = |(it, id): &(&Payment, Hash)| {
            [it.row.to_string(), it.to.to_string(), zpu(it.amount), id.to_string()]
        };
        let head = ["row", "to", "amount", "transaction"].map(String::from);
        let lines = table([head].into_iter().chain(paid.iter().map(line)));
        Outcome::new(json!({ "ids": ids, "rows": rows, "paid_before": earlier }), lines)
    }
}

fn code(error: &anyhow::Error) -> Option<&str> {
    error.downcast_ref().and_then(zpu_api::ClientError::code)
}
