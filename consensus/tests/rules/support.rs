//! A chain in memory that takes blocks through every stage, and plain models to compare it with.

use std::{collections::BTreeMap, convert::Infallible};

use shake::{ExtendableOutput, Shake128, Update, XofReader};
use zpu_consensus::*;
use zpu_pow::Epoch;

pub(crate) const MINER: Address = Address([0xee; 32]);
pub(crate) const FUNDS: u64 = 1_000_000;
pub(crate) const REWARD: u64 = 5000;
/// A clock by which no timestamp is early.
pub(crate) const LATE: u64 = u64::MAX;

pub(crate) type Accounts = BTreeMap<Address, Account>;

pub(crate) fn address(key: u32) -> Address {
    zpu_genesis::dev_key(key).address()
}

/// Cheap blocks at a fixed difficulty, and [`FUNDS`] for keys 0 and 1.
pub(crate) fn spec() -> ChainSpec {
    ChainSpec {
        base_difficulty: 2,
        half_life_ms: 0,
        initial_reward: REWARD,
        tail_reward: 0,
        allocations: vec![(address(0), FUNDS), (address(1), FUNDS)],
        ..zpu_genesis::dev()
    }
}

pub(crate) fn code<T>(result: Result<T, RuleError>) -> &'static str {
    result.map_or_else(|error| error.code(), |_| "ok")
}

/// The state root, one account and one lane at a time.
pub(crate) fn plain_root(accounts: &Accounts) -> Hash {
    let mut lanes = [0u16; 1024];
    for (address, account) in accounts.iter().filter(|(_, it)| it.balance != 0 || it.nonce != 0) {
        let mut shake = Shake128::default();
        shake.update(b"zpu/account/");
        shake.update(&address.0);
        shake.update(&account.balance.to_le_bytes());
        shake.update(&account.nonce.to_le_bytes());
        let mut reader = shake.finalize_xof();
        for lane in &mut lanes {
            let mut pair = [0; 2];
            reader.read(&mut pair);
            *lane = lane.wrapping_add(u16::from_le_bytes(pair));
        }
    }
    Hash::tagged("zpu/state/", &[lanes.map(u16::to_le_bytes).as_flattened()])
}

/// A child of `parent` that passes the cheap rules.
pub(crate) fn child(params: &Params, parent: &Entry, timestamp_ms: u64) -> Header {
    Header {
        version: params.rules(parent.height() + 1).version,
        height: parent.height() + 1,
        parent: parent.hash,
        miner: MINER,
        timestamp_ms,
        difficulty: params.difficulty(parent, timestamp_ms),
        ..Header::default()
    }
}

#[derive(Clone)]
pub(crate) struct Chain {
    pub(crate) params: Params,
    pub(crate) branch: Branch,
    pub(crate) accounts: Accounts,
    accumulator: Accumulator,
}

impl Chain {
    pub(crate) fn new(spec: ChainSpec) -> Self {
        let params = Params::new(spec).unwrap();
        let branch = Branch::genesis(&params);
        let changes = params.genesis_changes();
        let (accounts, accumulator) = Default::default();
        let mut chain = Self { params, branch, accounts, accumulator };
        for change in changes {
            chain.set(change.address, change.after);
        }
        chain
    }

    pub(crate) fn account(&self, address: Address) -> Account {
        self.accounts.get(&address).copied().unwrap_or_default()
    }

    /// Changes an account by decree, to reach values that no spec allows.
    pub(crate) fn set(&mut self, address: Address, after: Account) {
        self.accumulator.apply(&[Change { address, before: self.account(address), after }]);
        self.accounts.insert(address, after);
    }

    pub(crate) fn pay(&self, key: u32, to: Address, amount: u64, fee: u64, n: u64) -> Transaction {
        zpu_genesis::dev_key(key)
            .transfer(&self.params.genesis().hash, Terms { to, amount, fee, nonce: n })
    }

    /// The next block. Its state root is what the transactions give if no rule stops them.
    pub(crate) fn block(&self, transactions: Vec<Transaction>) -> Block {
        let parent = self.branch.last();
        let mut header = child(&self.params, parent, parent.header.timestamp_ms + 1000);
        let mut accounts = self.accounts.clone();
        let mut add = |address, units: u64, nonces| {
            let account = accounts.entry(address).or_default();
            account.balance = account.balance.wrapping_add(units);
            account.nonce = account.nonce.wrapping_add(nonces);
        };
        for it in &transactions {
            add(it.from, it.amount.wrapping_add(it.fee).wrapping_neg(), 1);
            add(it.to, it.amount, 0);
            add(MINER, it.fee, 0);
        }
        add(MINER, self.params.reward(header.height), 0);
        header.state_root = plain_root(&accounts);
        header.tx_root = merkle::root(&Vec::from_iter(transactions.iter().map(Transaction::id)));
        Block { header: self.seal(header, true), transactions }
    }

    /// The header with a nonce that wins, or with one that loses.
    pub(crate) fn seal(&self, header: Header, wins: bool) -> Header {
        let epoch = self.epoch(&self.branch.next_anchors(&self.params).0);
        let won = |it: &Header| epoch.digests(&[it.attempt()])[0] < target(it.difficulty);
        (0..10_000).map(|nonce| Header { nonce, ..header }).find(|it| won(it) == wins).unwrap()
    }

    pub(crate) fn epoch(&self, anchor: &Hash) -> std::sync::Arc<Epoch> {
        Epoch::shared(self.params.pow_profile, self.params.epoch_seed(anchor))
    }

    pub(crate) fn proven(&self, header: &Header, now_ms: u64) -> Result<Proven, RuleError> {
        let linked = self.branch.clone().extend(&self.params, header, now_ms)?;
        prove(&self.params, &self.epoch(&linked.anchor), &[linked]).remove(0)
    }

    pub(crate) fn accept(&mut self, bytes: &[u8], now_ms: u64) -> Result<(), RuleError> {
        self.params.check_encoded_version(bytes)?;
        let Block { header, transactions } = Block::decode(bytes)?;
        let proven = self.proven(&header, now_ms)?;
        let block = VerifiedBlock::check(&self.params, proven, transactions, |_| Vec::new())?;
        let Ok(mut changes) = Changes::load(block.transactions(), Some(header.miner), |wanted| {
            Ok::<_, Infallible>(wanted.iter().map(|it| self.account(*it)).collect())
        });
        (self.accumulator, _) =
            changes.apply_block(&self.params, &header, block.transactions(), &self.accumulator)?;
        self.accounts.extend(changes.iter().map(|it| (it.address, it.after)));
        self.branch.extend(&self.params, &header, now_ms).map(drop)
    }

    /// The code that this block gets as the next one.
    pub(crate) fn verdict(&self, block: &Block) -> &'static str {
        code(self.clone().accept(&encode(block), LATE))
    }

    /// The code that a block of these transactions gets.
    pub(crate) fn verdict_on(&self, transactions: &[Transaction]) -> &'static str {
        self.verdict(&self.block(transactions.to_vec()))
    }

    pub(crate) fn mine(&mut self, transactions: Vec<Transaction>) {
        self.accept(&encode(&self.block(transactions)), LATE).unwrap();
    }
}
