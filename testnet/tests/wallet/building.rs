//! What developers build on: regtest, the cursor, and the guide's example.

use std::{env, process::Command, thread, time::Duration};

use anyhow::{Context, Result};
use zpu_api::{ErrorCode, HistoryEntry, MempoolQuery};
use zpu_consensus::{Address, Hash, Terms, amount::UNITS_PER_ZPU};
use zpu_genesis::dev_key;
use zpu_testnet::{FEE, Launch, Node, binary, easy_params};

use crate::{process::*, proxy::Proxy};

/// Keeps nothing but the cursor, and the history that it builds.
struct Watcher {
    address: Address,
    cursor: Option<Hash>,
    entries: Vec<HistoryEntry>,
    removed: usize,
}

impl Watcher {
    /// Takes one page, and says whether there are more.
    fn step(&mut self, node: &Node, limit: usize) -> Result<bool> {
        let page = node.api().changes(&self.address, self.cursor.as_ref(), limit)?;
        let kept =
            self.entries.len().checked_sub(page.removed.len()).context("too many are removed")?;
        assert_eq!(self.entries.split_off(kept), page.removed);
        self.entries.extend(page.added);
        self.cursor = Some(page.next);
        self.removed += page.removed.len();
        Ok(page.more)
    }
}

#[test]
fn a_watcher_ends_with_the_true_history_through_reorganisations_and_restarts() -> Result<()> {
    for seed in 0..4 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut node = regtest()?;
        let genesis = node.launch().params().genesis().hash;
        let mut watcher = Watcher {
            address: dev_key(0).address(),
            cursor: None,
            entries: Vec::new(),
            removed: 0,
        };
        for step in 0..150 {
            let height = node.api().status()?.height;
            match dice.u8(..12) {
                _ if step == 50 => node.restart()?,
                _ if step == 100 => node.kill().and_then(|_| node.restart())?,
                0..4 => {
                    let key = dev_key(dice.u32(..3));
                    let to = dev_key(dice.u32(..3)).address();
                    let nonce = node.api().account(&key.address())?.next_nonce;
                    node.api().submit_transaction(&key.transfer(
                        &genesis,
                        Terms { to, amount: dice.u64(..1000), fee: FEE, nonce },
                    ))?;
                }
                4..6 => {
                    _ = node
                        .api()
                        .regtest_mine(dice.u64(1..4), Some(dev_key(dice.u32(..2)).address()))?
                }
                6 if height > 0 => {
                    assert_eq!(
                        node.api().regtest_reorg(dice.u64(1..=height.min(12)))?.height,
                        height + 1
                    );
                }
                _ => _ = watcher.step(&node, dice.usize(1..5))?,
            }
        }
        (0..1000).find(|_| !watcher.step(&node, 3).unwrap()).context("the pages do not end")?;
        let mut truth = node.api().history(&watcher.address, None, 500)?.items;
        truth.reverse();
        assert!(watcher.entries == truth && watcher.removed > 0, "seed {seed}");
    }
    Ok(())
}

#[test]
fn regtest_mines_only_when_asked_and_no_other_chain_does() -> Result<()> {
    let node = regtest()?;
    let send =
        ["send", "--yes", "--dev-account=1", "--amount=1", "--to", &Address([7; 32]).to_string()];
    let id = Cli::text(&node, &send)?.trim().parse()?;
    assert_eq!(Cli::json(&node, &["regtest", "mine", "40"])?["height"], 40);
    assert_eq!(node.api().transaction(&id)?.confirmations, 40);
    Cli::start(&node, &["regtest", "reorg", "41"])?.fails("holds 40 blocks")?;
    assert_eq!(Cli::json(&node, &["regtest", "reorg", "40"])?["height"], 41);
    assert_eq!((node.api().transaction(&id)?.confirmations, node.api().status()?.height), (0, 41));
    let unknown = node.api().changes(&Address([7; 32]), Some(&id), 5).unwrap_err();
    assert!(
        unknown.code() == Some(&ErrorCode::UnknownCursor)
            && unknown.to_string().contains("start again")
    );

    let other = Launch::new(&easy_params())?.args(["--bootstrap"]).start()?;
    assert_eq!(other.api().regtest_mine(1, None).unwrap_err().code(), Some(&ErrorCode::NotFound));
    Cli::start(&other, &["regtest", "mine", "1"])?.fails("--chain regtest")
}

const GUIDE: &str = "docs/building.md";
/// The example's own.
const CONFIRMATIONS: u64 = 100;

/// A program that runs in the node's folder, and finds the node and `zpu-cli` by itself.
fn beside(node: &Node, program: &str) -> Result<Command> {
    let programs = binary("zpu-cli").parent().context("no folder")?.to_owned();
    let path = env::join_paths([programs].into_iter().chain(env::split_paths(&env::var("PATH")?)))?;
    let mut command = Command::new(program);
    command.env_clear().env("PATH", path).env("ZPU_NODE", node.api().url());
    command.current_dir(node.launch().folder());
    Ok(command)
}

#[test]
fn the_guide_s_example_runs_as_printed() -> Result<()> {
    let node = regtest()?;
    file(&node, "exchange.py", printed(GUIDE, "## An example", "python")?)?;
    let commands = printed(GUIDE, "### Trying it", "sh")?;
    let output = Cli::spawn(beside(&node, "sh")?.args(["-ec", &commands]))?.finish(0)?;
    assert_eq!(output, printed(GUIDE, "### Trying it", "text")?);
    Ok(())
}

/// The guide's example, whose customer has deposited 25 ZPU in the latest block.
struct Exchange {
    node: Node,
    key: String,
    customer: Address,
    /// The customer's balance after the deposit.
    balance: u64,
}

impl Exchange {
    fn open() -> Result<Self> {
        let node = regtest()?;
        file(&node, "exchange.py", printed(GUIDE, "## An example", "python")?)?;
        let key = place(&node, "exchange.key");
        let address = Cli::text(&node, &["key", "new", "--unencrypted", &key])?;
        Cli::text(&node, &["send", "--yes", "--dev-account=1", "--amount=25", "--to", &address])?;
        node.api().regtest_mine(1, None)?;
        let customer = dev_key(1).address();
        let balance = node.api().account(&customer)?.balance;
        Ok(Self { node, key, customer, balance })
    }

    fn start(&self, withdrawal_zpu: Option<u64>) -> Result<Cli> {
        let mut python = beside(&self.node, "python3")?;
        python.args(["exchange.py", &self.customer.to_string()]);
        Cli::spawn(python.args(withdrawal_zpu.map(|zpu| (zpu * UNITS_PER_ZPU).to_string())))
    }

    fn run(&self, withdrawal_zpu: Option<u64>) -> Result<String> {
        self.start(withdrawal_zpu)?.finish(0)
    }

    fn mine(&self, blocks: u64) -> Result<()> {
        self.node.api().regtest_mine(blocks, None)?;
        Ok(())
    }

    /// A command of `zpu-cli` with the exchange's key.
    fn by_hand(&self, args: &[&str]) -> Result<String> {
        Cli::text(&self.node, &[args, &["--yes", "--key", &self.key]].concat())
    }

    /// Lets the example run until nothing more can happen, and gives what the customer has got.
    fn settle(&self) -> Result<u64> {
        for _ in 0..2 {
            self.mine(CONFIRMATIONS)?;
            self.run(None)?;
        }
        self.mine(1)?;
        Ok((self.node.api().account(&self.customer)?.balance - self.balance) / UNITS_PER_ZPU)
    }
}

#[test]
fn the_example_lets_no_shallow_deposit_be_withdrawn() -> Result<()> {
    let exchange = Exchange::open()?;
    exchange.start(Some(10))?.fails("not enough credit")?;
    exchange.mine(CONFIRMATIONS - 2)?;
    exchange.start(Some(10))?.fails("not enough credit")?;
    exchange.mine(1)?;
    assert_eq!(exchange.run(Some(10))?, "credit: 14.99900000\n");
    Ok(())
}

#[test]
fn runs_of_the_example_at_once_credit_a_deposit_once_and_pay_it_out_once() -> Result<()> {
    let exchange = Exchange::open()?;
    exchange.mine(CONFIRMATIONS)?;
    // Each run's page is held back, so that the other run reads the cursor meanwhile if it can.
    let proxy = Proxy::start(&exchange.node, |request| {
        if request.target.contains("/changes") {
            thread::sleep(Duration::from_secs(1));
        }
        request.forward()
    })?;
    let mut both = beside(&exchange.node, "sh")?;
    let run = format!("python3 exchange.py {} {}", exchange.customer, 20 * UNITS_PER_ZPU);
    both.args(["-c", &format!("{run} & {run} & wait")]).env("ZPU_NODE", proxy.url());
    let mut both = Cli::spawn(&mut both)?;
    assert_eq!(both.finish(0)?, "credit: 4.99900000\n");
    assert!(both.log().contains("not enough credit"), "{}", both.log());
    assert_eq!(exchange.settle()?, 20);
    Ok(())
}

#[test]
fn the_example_pays_each_withdrawal_once_whatever_is_paid_by_hand() -> Result<()> {
    let exchange = Exchange::open()?;
    exchange.mine(CONFIRMATIONS)?;
    let other = Address([7; 32]).to_string();
    let pay_other = ["send", "--amount=0.5", "--to", &other];

    // Nonce 0 is used before the first withdrawal.
    exchange.by_hand(&pay_other)?;
    exchange.mine(1)?;
    exchange.run(Some(1))?;
    // The second is pushed out of nonce 2.
    exchange.run(Some(2))?;
    exchange.by_hand(&[&pay_other[..], &["--nonce=2", "--fee=0.01"]].concat())?;
    // The third is bumped, and so is paid under another id.
    exchange.run(Some(4))?;
    let pool = exchange.node.api().mempool(MempoolQuery::default())?.transactions;
    let third = pool.iter().find(|it| it.transfer.nonce == 3).context("no third withdrawal")?;
    exchange.by_hand(&["bump", &third.transfer.id.to_string()])?;

    assert_eq!(exchange.settle()?, 1 + 2 + 4);
    assert_eq!(exchange.run(None)?, "credit: 17.99700000\n");
    Ok(())
}
