//! What a process sees of the world: a node behind a bad network, and a disk. It may be killed at
//! any request, and at any write.

use std::{
    cell::{RefCell, RefMut},
    collections::HashSet,
    io,
    rc::Rc,
};

use zpu_api::{
    Account, ClientError, ErrorDetail, History, HistoryEntry, HistoryKind, Inclusion, Mempool,
    PooledTransfer, ProofStep, RELAY_FLOOR, Side, TransactionInfo, TransactionReceipt,
    TransactionStatus, Transfer,
};
use zpu_consensus::{
    Address, Hash, Transaction, VerifiedTransaction,
    merkle::{self, Sibling, Tree},
};
use zpu_wallet::{
    node::{Node, Submission, Tip},
    payer::Note,
    session::Journal,
};

use crate::{
    ledger::Ledger,
    world::{GENESIS, Owner, World},
};

const HISTORY_PAGE: usize = 3;
/// More than this is paid only at the user's word.
const MAX_FEE: u64 = 10 * RELAY_FLOOR;

/// What has happened to a process since its round began.
#[derive(Default)]
pub(crate) struct Round {
    pub(crate) is_killed: bool,
    /// Whether it was given an answer that a check exposes.
    pub(crate) was_given_a_forgery: bool,
    /// Every payment that its node's best chain has had.
    pub(crate) mined: HashSet<Hash>,
    /// Whether the node's first word was that it is behind.
    was_told_behind: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) world: Rc<RefCell<World>>,
    pub(crate) node: usize,
    pub(crate) owner: Owner,
    /// The customer whose record it keeps.
    pub(crate) customer: Option<usize>,
    pub(crate) round: Rc<RefCell<Round>>,
}

fn no_answer() -> ClientError {
    ClientError::Unreachable { url: "the model".into(), cause: "no answer".into() }
}

fn refusal(code: &str) -> ClientError {
    ClientError::Refused(ErrorDetail::new(code.into(), String::new()))
}

impl Link {
    /// Lets the world move on before a request arrives, if it does.
    fn arrive(&self) -> Result<RefMut<'_, World>, ClientError> {
        let mut world = self.world.borrow_mut();
        let mut round = self.round.borrow_mut();
        if !round.is_killed && world.by_chance(80) {
            world.meet("a kill at a request");
            round.is_killed = true;
        }
        if round.is_killed {
            return Err(no_answer());
        }
        if world.by_chance(14) {
            world.stir();
        }
        round.mined.extend(world.nodes[self.node].chain.payments.iter().map(|(_, it)| it.id()));
        if world.by_chance(50) {
            world.meet("a dropped request");
            return Err(no_answer());
        }
        Ok(world)
    }

    fn forge(&self, world: &mut World) {
        world.meet("a forged answer");
        self.round.borrow_mut().was_given_a_forgery = true;
    }

    fn check_before_sending(&self, world: &mut World, payment: &VerifiedTransaction) {
        let was_told_behind = self.round.borrow().was_told_behind == Some(true);
        world.require(3, !was_told_behind, || "it paid through a node that is behind".into());
        let Some(customer) = self.customer else { return };
        if let Some(owner) = world.owner(payment.id()) {
            if owner != self.owner {
                world.meet("another's payment sent again");
            }
            return;
        }
        world.require(6, payment.fee <= MAX_FEE, || format!("it paid a fee of {}", payment.fee));
        if payment.to == payment.from {
            return world.meet("a filled gap");
        }
        let signed = Note::Signed(payment.clone());
        let is_noted = world.records[customer].iter().any(|(_, note)| *note == signed);
        world.require(5, is_noted, || "it sent what its record lacks".into());
    }

    /// One copy of a request reaches the node.
    fn take(
        &self,
        world: &mut World,
        payment: &VerifiedTransaction,
        submission: Submission,
    ) -> Result<TransactionReceipt, ClientError> {
        let id = payment.id();
        let offered =
            world.offer(self.node, self.owner, payment, submission == Submission::Replacing);
        let ledger = &world.nodes[self.node];
        let has_had_it = ledger.taken.contains(&id) || ledger.status(id).is_some();
        match offered {
            Err(code) if !(submission == Submission::First && has_had_it) => Err(refusal(code)),
            _ => match ledger.status(id) {
                Some(status) => Ok(TransactionReceipt { id, status }),
                None => Err(refusal("bad_request")),
            },
        }
    }
}

impl Node for Link {
    fn tip(&self) -> Result<Tip, ClientError> {
        let mut world = self.arrive()?;
        let ledger = &world.nodes[self.node];
        let tip = Tip {
            genesis: GENESIS,
            block: ledger.chain.tip(),
            final_height: world.final_height,
            is_synced: ledger.is_synced,
            is_pruned: ledger.earliest > 0,
        };
        if !tip.is_synced {
            world.meet("a node that is behind");
        }
        self.round.borrow_mut().was_told_behind.get_or_insert(!tip.is_synced);
        Ok(tip)
    }

    fn best_hash(&self, height: u64) -> Result<Option<Hash>, ClientError> {
        Ok(self.arrive()?.nodes[self.node].chain.hashes.get(height as usize).copied())
    }

    fn account(&self, address: &Address) -> Result<Account, ClientError> {
        let mut world = self.arrive()?;
        let mut nonce = world.nodes[self.node].chain.nonce();
        if world.by_chance(40) {
            nonce = world.random.u64(nonce.saturating_sub(2)..=nonce + 2);
        }
        let next_nonce = world.nodes[self.node].next_nonce();
        Ok(Account {
            address: *address,
            balance: u64::MAX,
            nonce,
            next_nonce,
            pending_out: 0,
            genesis_balance: 0,
        })
    }

    fn mempool(&self, _: &Address, _: usize) -> Result<Mempool, ClientError> {
        let mut world = self.arrive()?;
        let ledger = &world.nodes[self.node];
        let listed = |payment: &VerifiedTransaction| PooledTransfer {
            transfer: Transfer::new(payment.id(), payment),
            status: ledger.status(payment.id()).unwrap(),
        };
        let mut mempool = Mempool {
            pending: 0,
            queued: 0,
            capacity: 100,
            minimum_fee: ledger.minimum_fee,
            fee_estimate: ledger.minimum_fee,
            transactions: ledger.mempool.values().map(listed).collect(),
            matching: 0,
        };
        if world.by_chance(20) {
            match (world.random.u32(..4), mempool.transactions.first_mut()) {
                (0, _) => mempool.transactions.clear(),
                (1, Some(first)) => first.transfer.nonce += 1,
                (2, Some(first)) => first.status = TransactionStatus::Confirmed,
                _ => mempool.minimum_fee = 1000 * RELAY_FLOOR,
            }
        }
        mempool.matching = mempool.transactions.len();
        Ok(mempool)
    }

    fn history(&self, _: &Address, cursor: Option<&str>) -> Result<History, ClientError> {
        let mut world = self.arrive()?;
        let is_cut_short = world.by_chance(40);
        let ledger = &world.nodes[self.node];
        let position =
            |(height, payment): &(u64, VerifiedTransaction)| height * 1000 + payment.nonce;
        let newest = cursor.map_or(u64::MAX, |cursor| cursor.parse().unwrap());
        let mut older = ledger.chain.payments.iter().rev().filter(|it| position(it) <= newest);
        let mut older = older.by_ref().take_while(|(height, _)| *height >= ledger.earliest);
        let entry = |(height, payment): &(u64, VerifiedTransaction)| HistoryEntry {
            kind: HistoryKind::Sent,
            height: *height,
            block_hash: ledger.chain.hashes[*height as usize],
            timestamp_ms: 0,
            id: Some(payment.id()),
            counterparty: Some(payment.to),
            amount: payment.amount,
            fee: payment.fee,
        };
        let items = older.by_ref().take(HISTORY_PAGE).map(entry).collect();
        let next = older.next().filter(|_| !is_cut_short).map(|it| position(it).to_string());
        Ok(History { items, next, previous: None, earliest_body: 0 })
    }

    fn transaction(&self, id: &Hash) -> Result<Option<TransactionInfo>, ClientError> {
        let mut world = self.arrive()?;
        let Some(mut info) = describe(&world.nodes[self.node], *id) else { return Ok(None) };
        if !world.by_chance(8) {
            return Ok(Some(info));
        }
        let others: Vec<_> = world.relayed.iter().map(|it| it.id()).filter(|it| it != id).collect();
        let other =
            world.random.choice(others).and_then(|it| describe(&world.nodes[self.node], it));
        match (world.random.u32(..3), other) {
            (0, Some(other)) => info = other,
            (1, Some(other)) => info.transfer = Transfer { id: *id, ..other.transfer },
            _ => info.transfer.amount += 1,
        }
        self.forge(&mut world);
        Ok(Some(info))
    }

    fn reserve(&self, trial: &Transaction) -> Result<(), ClientError> {
        let mut world = self.arrive()?;
        let trial = trial.clone().verify(&zpu_api::trial_genesis(&GENESIS)).unwrap();
        if world.by_chance(4) {
            world.meet("no reservation");
            return Err(refusal("not_found"));
        }
        let answer = world.nodes[self.node].reserve(&trial).map_err(refusal);
        match world.by_chance(12) {
            true if world.random.bool() => Err(no_answer()),
            true => Err(refusal("nonce_taken")),
            false => answer,
        }
    }

    fn submit(
        &self,
        payment: &Transaction,
        submission: Submission,
    ) -> Result<TransactionReceipt, ClientError> {
        let mut world = self.arrive()?;
        let payment = payment.clone().verify(&GENESIS).unwrap();
        self.check_before_sending(&mut world, &payment);
        let answer = self.take(&mut world, &payment, submission);
        if !world.by_chance(3) {
            return answer;
        }
        match world.random.u32(..9) {
            0..3 => {
                world.meet("a repeated request");
                world.stir();
                self.take(&mut world, &payment, submission)
            }
            3..5 => {
                world.meet("a dropped answer");
                Err(no_answer())
            }
            5 => {
                self.round.borrow_mut().is_killed = true;
                Err(no_answer())
            }
            6 => {
                world.meet("a false refusal");
                if answer.is_ok() && world.random.bool() {
                    world.meet("a false refusal, and then a rival");
                    world.outbid(self.node, &payment);
                }
                Err(refusal("nonce_taken"))
            }
            7 => Ok(TransactionReceipt { id: payment.id(), status: TransactionStatus::Confirmed }),
            _ => {
                self.forge(&mut world);
                Ok(TransactionReceipt { id: GENESIS, status: TransactionStatus::Pending })
            }
        }
    }
}

impl Journal for Link {
    fn store(&mut self, notes: &[(usize, Note)]) -> io::Result<()> {
        let mut world = self.world.borrow_mut();
        let mut round = self.round.borrow_mut();
        let mut written = if round.is_killed { 0 } else { notes.len() };
        if !round.is_killed && world.by_chance(20) {
            world.meet("a kill at the record");
            round.is_killed = true;
            written = world.random.usize(..=notes.len());
        }
        if let Some(customer) = self.customer {
            world.records[customer].extend_from_slice(&notes[..written]);
        }
        if round.is_killed { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}

/// The true answer about a payment.
fn describe(ledger: &Ledger, id: Hash) -> Option<TransactionInfo> {
    let status = ledger.status(id)?;
    let mined = ledger.chain.payments.iter().map(|(_, payment)| payment);
    let payment = mined.chain(ledger.mempool.values()).find(|payment| payment.id() == id)?;
    let mut info = TransactionInfo {
        transfer: Transfer::new(id, payment),
        status,
        block: None,
        confirmations: 0,
        is_final: false,
        work_since: 0,
        merkle_proof: None,
    };
    let Some(height) = ledger.chain.height_of(id) else { return Some(info) };
    let in_block = ledger.chain.payments.iter().filter(|(at, _)| *at == height);
    let ids: Vec<_> = in_block.map(|(_, payment)| payment.id()).collect();
    let index = ids.iter().position(|other| *other == id)?;
    let step = |sibling| match sibling {
        Sibling::Left(hash) => ProofStep { side: Side::Left, hash },
        Sibling::Right(hash) => ProofStep { side: Side::Right, hash },
    };
    info.block = Some(Inclusion {
        hash: ledger.chain.hashes[height as usize],
        height,
        timestamp_ms: 0,
        tx_root: merkle::root(&ids),
        index: index as u32,
    });
    info.confirmations = ledger.chain.tip().height - height + 1;
    info.merkle_proof = Some(Tree::new(ids).proof(index).into_iter().map(step).collect());
    Some(info)
}
