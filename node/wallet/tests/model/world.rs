//! Two nodes, the truth about every payment, and what happens to them by chance.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use zpu_api::RELAY_FLOOR;
use zpu_consensus::{Address, Hash, SecretKey, Terms, VerifiedTransaction};
use zpu_wallet::{
    node::Reservation,
    payer::{Consent, Intent, Note, Payer},
    view::{SAFE_DEPTH, View},
};

use crate::ledger::Ledger;

pub(crate) const GENESIS: Hash = Hash([1; 32]);
/// Every customer may pay this payee, and so may strangers, all the same amount.
pub(crate) const SHARED_PAYEE: Address = Address([0xaa; 32]);
pub(crate) const AMOUNT: u64 = 1000;
/// Only this node prunes.
pub(crate) const PRUNING_NODE: usize = 1;
const MAX_REORGANISATION: u64 = 3;

#[derive(Default)]
pub(crate) struct Findings {
    /// The first breach of each invariant, by its number.
    pub(crate) broken: BTreeMap<u8, String>,
    pub(crate) met: BTreeSet<&'static str>,
}

/// For whom a payment was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Customer(usize),
    Stranger,
}

pub(crate) struct World {
    pub(crate) random: fastrand::Rng,
    pub(crate) key: SecretKey,
    pub(crate) nodes: [Ledger; 2],
    /// Whatever was ever handed to a node, taken or not. It can be mined at any time.
    pub(crate) relayed: Vec<VerifiedTransaction>,
    /// Every payment that was ever sent.
    pub(crate) sent: HashMap<Hash, (Owner, VerifiedTransaction)>,
    /// What each customer has on disk.
    pub(crate) records: Vec<Vec<(usize, Note)>>,
    /// The bumps and cancellations that customers' processes can read of, by the ids that they replace.
    pub(crate) replacements: Vec<(Hash, VerifiedTransaction)>,
    /// The payment that each bump was made from.
    pub(crate) parents: HashMap<Hash, Hash>,
    /// Both nodes have a pin at this height.
    pub(crate) final_height: Option<u64>,
    /// While this holds, nothing goes wrong.
    pub(crate) is_calm: bool,
    pub(crate) findings: Findings,
}

impl World {
    pub(crate) fn new(seed: u64, customers: usize) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            key: SecretKey::from_bytes(&[2; 32]),
            nodes: [Ledger::new(GENESIS), Ledger::new(GENESIS)],
            relayed: Vec::new(),
            sent: HashMap::new(),
            records: vec![Vec::new(); customers],
            replacements: Vec::new(),
            parents: HashMap::new(),
            final_height: None,
            is_calm: false,
            findings: Findings::default(),
        }
    }

    /// True one time in `times`, unless the world is calm.
    pub(crate) fn by_chance(&mut self, times: u32) -> bool {
        !self.is_calm && self.random.u32(..times) == 0
    }

    pub(crate) fn meet(&mut self, trouble: &'static str) {
        self.findings.met.insert(trouble);
    }

    pub(crate) fn require(&mut self, invariant: u8, holds: bool, detail: impl Fn() -> String) {
        if !holds {
            self.findings.broken.entry(invariant).or_insert_with(detail);
        }
    }

    pub(crate) fn random_hash(&mut self) -> Hash {
        let mut bytes = [0; 32];
        self.random.fill(&mut bytes);
        Hash(bytes)
    }

    pub(crate) fn owner(&self, id: Hash) -> Option<Owner> {
        self.sent.get(&id).map(|(owner, _)| *owner)
    }

    /// Whether one payment is a bump of another, or of its bumps.
    pub(crate) fn descends(&self, id: Hash, ancestor: Hash) -> bool {
        let parent_of = |id: &Hash| self.parents.get(id).copied();
        std::iter::successors(parent_of(&id), parent_of).any(|parent| parent == ancestor)
    }

    /// Hands a node a payment, which is `owner`'s unless another has sent the same bytes before.
    pub(crate) fn offer(
        &mut self,
        node: usize,
        owner: Owner,
        payment: &VerifiedTransaction,
        may_replace: bool,
    ) -> Result<(), &'static str> {
        self.sent.entry(payment.id()).or_insert((owner, payment.clone()));
        self.relayed.push(payment.clone());
        self.nodes[node].admit(payment, may_replace)
    }

    pub(crate) fn mine(&mut self, node: usize, most: usize) {
        let hash = self.random_hash();
        self.nodes[node].mine(hash, most);
    }

    /// Both nodes take the longer chain.
    pub(crate) fn converge(&mut self) {
        let winner =
            usize::from(self.nodes[1].chain.hashes.len() > self.nodes[0].chain.hashes.len());
        let chain = self.nodes[winner].chain.clone();
        self.nodes[1 - winner].adopt(chain);
    }

    /// Puts about [`SAFE_DEPTH`] empty blocks on top of one chain.
    pub(crate) fn bury(&mut self) {
        self.converge();
        for _ in 0..self.random.u64(SAFE_DEPTH - 3..SAFE_DEPTH + 6) {
            self.mine(0, 0);
        }
        self.converge();
    }

    /// Any of the payments that wait in a node's mempool.
    pub(crate) fn any_waiting(&mut self, node: usize) -> Option<VerifiedTransaction> {
        let waiting: Vec<_> = self.nodes[node].mempool.values().cloned().collect();
        self.random.choice(waiting)
    }

    /// One thing happens.
    pub(crate) fn stir(&mut self) {
        let node = self.random.usize(..2);
        match self.random.u32(..26) {
            0..4 => {
                let most = self.random.usize(..4);
                self.mine(node, most);
            }
            4..6 => self.converge(),
            6..9 => self.gossip(node),
            9..12 => {
                self.meet("a lost mempool");
                self.nodes[node].restart_without_mempool();
            }
            12 => _ = self.nodes[node].mempool.pop_last(),
            13..15 => self.reorganise(node),
            15..17 => self.bring_back(node),
            17..20 => self.pay_as_stranger(node),
            20 => self.bump_by_another_program(node),
            21 => self.bury(),
            22 => {
                self.bury();
                let ledger = &mut self.nodes[PRUNING_NODE];
                ledger.earliest = ledger.chain.tip().height - SAFE_DEPTH / 2;
            }
            23 => self.nodes[node].is_synced = self.random.u32(..3) > 0,
            24 => self.nodes[node].minimum_fee = RELAY_FLOOR * self.random.u64(1..4),
            _ => self.pin(),
        }
    }

    /// Makes the tip final.
    fn pin(&mut self) {
        self.meet("a pin");
        self.converge();
        self.final_height = Some(self.nodes[0].chain.tip().height);
    }

    fn gossip(&mut self, from: usize) {
        for payment in self.nodes[from].mempool.clone().values() {
            self.nodes[1 - from].admit(payment, true).ok();
        }
    }

    /// Replaces a node's latest blocks with one more that are empty.
    fn reorganise(&mut self, node: usize) {
        let mut chain = self.nodes[node].chain.clone();
        let above_the_pin = chain.tip().height - self.final_height.unwrap_or(0);
        let depth = self.random.u64(1..=MAX_REORGANISATION).min(above_the_pin);
        let fork = chain.tip().height - depth;
        chain.hashes.truncate(fork as usize + 1);
        chain.payments.retain(|(height, _)| *height <= fork);
        for _ in 0..=depth {
            chain.hashes.push(self.random_hash());
        }
        if chain.nonce() < self.nodes[node].chain.nonce() {
            self.meet("a reorganisation");
        }
        self.nodes[node].adopt(chain);
    }

    /// A miner somewhere has kept a payment that the nodes may have lost, and mines it.
    pub(crate) fn bring_back(&mut self, node: usize) {
        let nonce = self.nodes[node].chain.nonce();
        let fitting: Vec<_> = self.relayed.iter().filter(|it| it.nonce == nonce).cloned().collect();
        if let Some(payment) = self.random.choice(fitting) {
            self.nodes[node].mempool.insert(nonce, payment);
            self.mine(node, 1);
        }
    }

    /// Somebody else uses the key: for a payment like the customers', or to replace one.
    fn pay_as_stranger(&mut self, node: usize) {
        let is_equal = self.random.bool();
        let fee = RELAY_FLOOR * self.random.u64(1..5);
        let mut nonce = self.nodes[node].next_nonce();
        let payment = if is_equal {
            self.meet("an equal payment of another's");
            self.sign_as_new(fee, nonce)
        } else {
            nonce = self.random.u64(self.nodes[node].chain.nonce()..=nonce);
            let payment = self
                .key
                .transfer(&GENESIS, Terms { to: Address([0xbb; 32]), amount: AMOUNT, fee, nonce });
            payment.verify(&GENESIS).unwrap()
        };
        self.offer(node, Owner::Stranger, &payment, !is_equal).ok();
    }

    /// Somebody else takes a waiting payment's nonce.
    pub(crate) fn outbid(&mut self, node: usize, old: &VerifiedTransaction) {
        let terms = Terms { to: Address([0xbb; 32]), fee: old.fee + old.fee / 5, ..Terms::of(old) };
        let rival = self.key.transfer(&GENESIS, terms).verify(&GENESIS).unwrap();
        self.offer(node, Owner::Stranger, &rival, true).ok();
    }

    /// What another payer would sign for the shared payee.
    fn sign_as_new(&mut self, fee: u64, nonce: u64) -> VerifiedTransaction {
        let view = View {
            address: self.key.address(),
            tip: self.nodes[0].chain.tip(),
            final_height: None,
            is_synced: true,
            balance: u64::MAX,
            nonce,
            minimum_fee: fee,
            fee_estimate: fee,
            holders: BTreeMap::new(),
        };
        let mut payer = Payer::new(GENESIS, view.clone());
        payer.add(Intent::new(SHARED_PAYEE, AMOUNT));
        payer.unlock(self.key.clone(), self.random_hash().0);
        payer.authorise(Consent { fee, ..Consent::default() });
        payer.observe(view);
        payer.next_step();
        payer.reserved(Reservation::Granted);
        payer.intent(0).latest().unwrap().clone()
    }

    /// A plain signature cannot say which of two equal intents it bumps, so this leaves the
    /// shared payee alone.
    fn bump_by_another_program(&mut self, node: usize) {
        let Some(old) = self.any_waiting(node).filter(|old| old.to != SHARED_PAYEE) else { return };
        let fee = old.fee + old.fee / 5;
        let new = self
            .key
            .transfer(&GENESIS, Terms { to: old.to, amount: old.amount, fee, nonce: old.nonce });
        let owner = self.owner(old.id()).unwrap();
        self.meet("a bump by another program");
        self.offer(node, owner, &new.verify(&GENESIS).unwrap(), true).ok();
    }
}
