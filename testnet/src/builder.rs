//! Chains built in memory, for tests.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use zpu_consensus::{
    Account, Address, Block, ChainSpec, Entry, Header, Params, Terms, Transaction, merkle,
};
use zpu_storage::chain_file;

use crate::head::{Head, NextBlock};

/// The lowest fee that nodes relay.
pub const FEE: u64 = 100_000;

/// The dev chain at a fixed difficulty of 1, where blocks cost nothing to build. A node that
/// mines it makes blocks as fast as it can store them.
pub fn easy_spec() -> ChainSpec {
    ChainSpec { name: "easy".into(), base_difficulty: 1, half_life_ms: 0, ..zpu_genesis::dev() }
}

/// [`easy_spec`], checked.
pub fn easy_params() -> Params {
    Params::new(easy_spec()).expect("the dev chain's limits hold at difficulty 1")
}

/// Builds a chain from genesis. Clone it to fork; set another miner, or the branches are equal.
///
/// Unless told otherwise, each block comes one block time after its parent, so the chain lies
/// as far in the past as its genesis and stays at the base difficulty.
#[derive(Clone)]
pub struct ChainBuilder {
    head: Head,
    blocks: Vec<Block>,
    miner: Address,
    spacing_ms: Option<u64>,
}

impl ChainBuilder {
    /// A chain of only its genesis block.
    pub fn new(params: &Params) -> Self {
        let miner = Address([0xee; 32]);
        Self { head: Head::genesis(params), blocks: Vec::new(), miner, spacing_ms: None }
    }

    /// Pays later blocks to `miner`.
    pub fn set_miner(&mut self, miner: Address) -> &mut Self {
        self.miner = miner;
        self
    }

    /// Stamps later blocks this long after their parents.
    pub fn set_spacing_ms(&mut self, spacing_ms: u64) -> &mut Self {
        self.spacing_ms = Some(spacing_ms);
        self
    }

    /// Adds `count` empty blocks.
    pub fn grow(&mut self, count: u64) -> &mut Self {
        for _ in 0..count {
            self.push(Vec::new());
        }
        self
    }

    /// Adds a block. Signatures and the number of transactions are not checked, so a forged
    /// transaction gives a block that is wrong in nothing else.
    ///
    /// # Panics
    /// If a transaction has the wrong nonce or overspends: see [`Self::push_wrong`].
    pub fn push(&mut self, transactions: Vec<Transaction>) -> &Block {
        self.push_at(self.next_timestamp_ms(), transactions)
    }

    /// Like [`Self::push`], with this timestamp, which may be in the future.
    pub fn push_at(&mut self, timestamp_ms: u64, transactions: Vec<Transaction>) -> &Block {
        let next = self
            .head
            .next_block(self.miner, timestamp_ms, &transactions)
            .expect("valid transactions");
        self.append(Block { header: next.header, transactions }, next)
    }

    /// Adds a block whose header is valid and whose body need not be, so that more can follow it.
    /// Transactions that do not apply leave the accounts alone, and `spoil` may change a root.
    pub fn push_wrong(
        &mut self,
        transactions: Vec<Transaction>,
        spoil: impl FnOnce(&mut Header),
    ) -> &Block {
        let (mut block, next) = self.draft(transactions);
        spoil(&mut block.header);
        self.append(block, next)
    }

    /// A next block, which is not added. `spoil` may break any rule before the nonce is mined.
    pub fn candidate(
        &self,
        transactions: Vec<Transaction>,
        spoil: impl FnOnce(&mut Header),
    ) -> Block {
        let (mut block, _) = self.draft(transactions);
        spoil(&mut block.header);
        self.head.clone().seal(&mut block.header);
        block
    }

    /// A transfer from a dev account, with its next nonce at the tip and a fee of [`FEE`].
    pub fn payment(&self, dev_account: u32, to: Address, amount: u64) -> Transaction {
        let key = zpu_genesis::dev_key(dev_account);
        let nonce = self.account(&key.address()).nonce;
        key.transfer(&self.params().genesis().hash, Terms { to, amount, fee: FEE, nonce })
    }

    /// The chain's parameters.
    pub fn params(&self) -> &Params {
        &self.head.params
    }

    /// The last block's header, hash and work.
    pub fn tip(&self) -> &Entry {
        self.head.tip()
    }

    /// The blocks from height 1: the one at `height` has the index `height - 1`.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// An account at the tip.
    pub fn account(&self, address: &Address) -> Account {
        self.head.account(address)
    }

    /// Every account at the tip, in no order.
    pub fn accounts(&self) -> impl Iterator<Item = (Address, Account)> {
        let accounts = self.head.accounts.iter().map(|(address, account)| (*address, *account));
        accounts.filter(|(_, account)| account.exists())
    }

    /// Writes the chain as a file for `zpu-node import`.
    pub fn write_chain_file(&self, path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        chain_file::write_start(&mut file, &self.params().genesis().hash)?;
        for block in &self.blocks {
            chain_file::write_block(&mut file, block)?;
        }
        file.flush()
    }

    fn next_timestamp_ms(&self) -> u64 {
        let block_time_ms = self.params().rules(self.tip().height() + 1).block_time_ms;
        self.tip().header.timestamp_ms + self.spacing_ms.unwrap_or(block_time_ms.into())
    }

    fn draft(&self, transactions: Vec<Transaction>) -> (Block, NextBlock) {
        let with =
            |transactions| self.head.next_block(self.miner, self.next_timestamp_ms(), transactions);
        let next = with(&transactions).or_else(|_| with(&[])).expect("a reward that fits");
        let tx_root = merkle::root(&Transaction::ids(&transactions));
        (Block { header: Header { tx_root, ..next.header }, transactions }, next)
    }

    fn append(&mut self, mut block: Block, next: NextBlock) -> &Block {
        self.head.seal(&mut block.header);
        self.head.advance(&block.header, next).expect("a header that follows the tip");
        self.blocks.push(block);
        &self.blocks[self.blocks.len() - 1]
    }
}
