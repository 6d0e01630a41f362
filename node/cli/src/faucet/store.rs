//! What the routes and the paying thread share: the claims, the limits, and what the account holds.
//!
//! A claim changes here only after the disk has the change. The one exception is the state of an open
//! claim, which the payer can find out again.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::IpAddr,
};

use zpu_api::{Claim, ClaimState, FaucetState, FaucetStatus};
use zpu_consensus::{Address, Hash};
use zpu_wallet::payer::Note;

use super::{
    claims::Entry,
    file::ClaimsFile,
    limits::{Allowance, DAY_MS, Grant, Limits, subnet_of},
    refusal::Refusal,
};

/// The most claims that may wait for a block. A node takes 4,096 payments of one account.
const MAX_WAITING: usize = 2000;

/// Whose faucet it is.
#[derive(Clone)]
pub(super) struct Identity {
    pub(super) chain: String,
    pub(super) genesis: Hash,
    pub(super) address: Address,
}

/// The account, as the node showed it last.
#[derive(Clone, Copy, Default)]
pub(super) struct Funds {
    /// Units that its waiting payments leave.
    pub(super) spendable: u128,
    /// What a payment costs besides its amount.
    pub(super) fee: u64,
}

/// What the payer has found out about the claim with this number.
pub(super) struct ClaimUpdate {
    pub(super) number: u64,
    pub(super) state: ClaimState,
    pub(super) id: Option<Hash>,
    pub(super) height: Option<u64>,
    pub(super) is_closed: bool,
}

pub(super) struct ClaimStore {
    identity: Identity,
    allowance: Allowance,
    file: ClaimsFile,
    /// By number: the claims of the last day, and any older ones that are open.
    entries: BTreeMap<u64, Entry>,
    /// The number of each address's latest claim among those.
    latest: HashMap<Address, u64>,
    next_number: u64,
    limits: Limits,
    funds: Funds,
    /// Units that unsent claims will take from those funds, with their fees.
    owed: u128,
    /// How many claims are unsent or sent.
    waiting: usize,
    /// Why the node cannot be paid through.
    outage: Option<&'static str>,
}

impl ClaimStore {
    pub(super) fn new(
        identity: Identity,
        allowance: Allowance,
        file: ClaimsFile,
        entries: BTreeMap<u64, Entry>,
    ) -> io::Result<Self> {
        let mut store = Self {
            identity,
            allowance,
            file,
            latest: entries.values().map(|entry| (entry.claim.address, entry.number)).collect(),
            next_number: entries.last_key_value().map_or(0, |(number, _)| number + 1),
            entries,
            limits: Limits::new(allowance),
            funds: Funds::default(),
            owed: 0,
            waiting: 0,
            outage: Some("the faucet is starting"),
        };
        for entry in store.entries.values() {
            store.limits.add(entry.grant());
        }
        store.count_open_claims();
        // A folder that cannot be written shows at the start.
        store.save(Vec::new())?;
        Ok(store)
    }

    /// Grants a claim, and returns once the disk has it.
    pub(super) fn claim(
        &mut self,
        to: Address,
        visitor: IpAddr,
        now_ms: u64,
    ) -> Result<Claim, Refusal> {
        self.limits.advance(now_ms);
        let subnet = subnet_of(visitor);
        if let Some(wait_ms) = self.limits.wait_of_address(&to) {
            return Err(Refusal::TooSoon { wait_ms });
        }
        if let Some(wait_ms) = self.limits.wait_of_subnet(&subnet) {
            return Err(Refusal::SubnetLimit { wait_ms });
        }
        if let Some(refusal) = self.refusal_of_everybody() {
            return Err(refusal);
        }
        let grant = Grant { at_ms: now_ms, to, subnet, amount: self.allowance.amount };
        let entry = Entry::new(self.next_number, grant);
        let claim = entry.claim.clone();
        if let Err(error) = self.save(vec![entry]) {
            tracing::error!("cannot write the claims, so one is refused: {error}");
            return Err(Refusal::Unavailable("the faucet cannot write to its disk"));
        }
        self.latest.insert(to, self.next_number);
        self.next_number += 1;
        self.limits.add(grant);
        self.owed += self.cost();
        self.waiting += 1;
        Ok(claim)
    }

    pub(super) fn latest_claim(&self, address: &Address) -> Option<Claim> {
        Some(self.entries.get(self.latest.get(address)?)?.claim.clone())
    }

    pub(super) fn status(&mut self, now_ms: u64) -> FaucetStatus {
        self.limits.advance(now_ms);
        let refusal = self.refusal_of_everybody();
        FaucetStatus {
            chain: self.identity.chain.clone(),
            genesis_hash: self.identity.genesis,
            address: self.identity.address,
            state: refusal.as_ref().map_or(FaucetState::Open, Refusal::state),
            notice: refusal.as_ref().map(Refusal::to_string),
            amount: self.allowance.amount,
            daily: self.allowance.daily,
            left_today: self.limits.left(),
            balance: u64::try_from(self.balance()).unwrap_or(u64::MAX),
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    /// The number that the next claim gets.
    pub(super) fn next_number(&self) -> u64 {
        self.next_number
    }

    /// The claims that the payer must follow, from this number on.
    pub(super) fn open_claims(&self, first: u64) -> Vec<Entry> {
        let entries = self.entries.range(first..).map(|(_, entry)| entry);
        entries.filter(|entry| !entry.is_closed).cloned().collect()
    }

    /// Returns once the disk has these notes, each on the claim with that number.
    pub(super) fn add_notes(&mut self, notes: &[(u64, &Note)]) -> io::Result<()> {
        let mut changed = BTreeMap::new();
        for (number, note) in notes {
            let Some(entry) = self.entries.get(number) else { continue };
            changed.entry(*number).or_insert_with(|| entry.clone()).add(note);
        }
        self.save(changed.into_values().collect())
    }

    /// Takes in one view of the account, with what it shows of the claims.
    pub(super) fn update(
        &mut self,
        funds: Funds,
        updates: Vec<ClaimUpdate>,
        now_ms: u64,
    ) -> io::Result<()> {
        let mut closed = Vec::new();
        for claim_update in updates {
            let entry = self.entries.get_mut(&claim_update.number);
            let Some(entry) = entry.filter(|entry| !entry.is_closed) else { continue };
            entry.claim.state = claim_update.state;
            entry.claim.id = claim_update.id;
            entry.claim.height = claim_update.height;
            if claim_update.is_closed {
                let mut entry = entry.clone();
                entry.is_closed = true;
                closed.push(entry);
            }
        }
        self.funds = funds;
        self.outage = None;
        self.forget_old_claims(now_ms);
        self.count_open_claims();
        if closed.is_empty() { Ok(()) } else { self.save(closed) }
    }

    pub(super) fn report_outage(&mut self, cause: &'static str) {
        self.outage = Some(cause);
    }

    /// Why no claim at all can be granted now, if so.
    fn refusal_of_everybody(&self) -> Option<Refusal> {
        if let Some(cause) = self.outage {
            return Some(Refusal::Unavailable(cause));
        }
        if self.balance() < self.cost() {
            return Some(Refusal::Dry(self.identity.address));
        }
        if let Some(wait_ms) = self.limits.wait_of_everybody() {
            return Some(Refusal::DailyLimit { wait_ms });
        }
        if self.waiting >= MAX_WAITING {
            return Some(Refusal::Unavailable(
                "too many of the faucet's payments wait for a block",
            ));
        }
        None
    }

    fn balance(&self) -> u128 {
        self.funds.spendable.saturating_sub(self.owed)
    }

    fn cost(&self) -> u128 {
        u128::from(self.allowance.amount) + u128::from(self.funds.fee)
    }

    fn count_open_claims(&mut self) {
        self.owed = 0;
        self.waiting = 0;
        for Entry { claim, .. } in self.entries.values().filter(|entry| !entry.is_closed) {
            if claim.state == ClaimState::Unsent {
                self.owed += u128::from(claim.amount) + u128::from(self.funds.fee);
            }
            if matches!(claim.state, ClaimState::Unsent | ClaimState::Sent) {
                self.waiting += 1;
            }
        }
    }

    fn forget_old_claims(&mut self, now_ms: u64) {
        let is_recent = |entry: &Entry| now_ms.saturating_sub(entry.claim.claimed_at_ms) < DAY_MS;
        self.entries.retain(|_, entry| is_recent(entry) || !entry.is_closed);
        self.latest.retain(|_, number| self.entries.contains_key(number));
    }

    /// Writes changed claims to the disk, and only then takes them in.
    fn save(&mut self, changed: Vec<Entry>) -> io::Result<()> {
        self.file.store(&changed, &self.entries)?;
        self.entries.extend(changed.into_iter().map(|entry| (entry.number, entry)));
        Ok(())
    }
}
