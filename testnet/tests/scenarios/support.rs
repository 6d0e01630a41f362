//! Chains, commands and checks that several scenarios use.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub(crate) use anyhow::Result;
use anyhow::{Context, ensure};
use serde_json::Value;
use zpu_api::{ErrorCode, Submission};
use zpu_consensus::{Address, Block, Branch, ChainSpec, Hash, Params, Transaction, encode};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};

use zpu_storage::{Audit, Durability, Store, View};
use zpu_testnet::{ChainBuilder, Launch, Node, PATIENCE, wait_for, wait_for_condition};

/// A chain on which one CPU thread finds ten blocks a second, with a new epoch every eight.
pub(crate) fn quick_params() -> Params {
    let spec = ChainSpec {
        name: "quick".into(),
        block_time_ms: 100,
        base_difficulty: 64,
        half_life_ms: 1000,
        stall_ms: 1200,
        epoch_length: 8,
        epoch_lag: 2,
        ..zpu_genesis::dev()
    };
    Params::new(spec).unwrap()
}

pub(crate) fn dev_address(index: u32) -> Address {
    dev_key(index).address()
}

/// Adds blocks in which `payers` dev accounts each pay a new account. `salt` sets branches apart.
pub(crate) fn grow_busy(chain: &mut ChainBuilder, blocks: u64, payers: u32, salt: u8) {
    assert!(payers <= DEV_ACCOUNTS);
    chain.set_miner(Address([salt; 32]));
    for _ in 0..blocks {
        let to = |payer: u32| Hash::tagged("payee", &[&chain.tip().hash.0, &[salt, payer as u8]]);
        let payments = (0..payers).map(|payer| chain.payment(payer, Address(to(payer).0), 1000));
        chain.push(payments.collect());
    }
}

pub(crate) fn busy_chain(params: &Params, blocks: u64, payers: u32) -> ChainBuilder {
    let mut chain = ChainBuilder::new(params);
    grow_busy(&mut chain, blocks, payers, 1);
    chain
}

/// A running node that has `chain`.
pub(crate) fn node_with(chain: &ChainBuilder) -> Result<Node> {
    Launch::new(chain.params())?.holding(chain)?.start()
}

pub(crate) fn submit(node: &Node, blocks: &[Block]) -> Result<()> {
    for block in blocks {
        node.api().submit_block(encode(block))?;
    }
    Ok(())
}

/// Mines one block through the API of a node whose chain has difficulty 1.
pub(crate) fn mine_one(node: &Node) -> Result<Hash> {
    wait_for("work that is accepted", PATIENCE, || {
        match node.api().work(Some(&dev_address(9)), None) {
            Err(error) if error.code() == Some(&ErrorCode::NotSynced) => Ok(None),
            work => {
                Ok(node.api().submit(&Submission { work_id: work?.work_id, nonce: 0 })?.block_hash)
            }
        }
    })
}

/// The value of a metric, named with its labels.
pub(crate) fn metric(node: &Node, name: &str) -> Result<f64> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let text =
        agent.get(format!("{}/metrics", node.api().url())).call()?.body_mut().read_to_string()?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    Ok(value.with_context(|| format!("there is no metric {name}"))?.parse()?)
}

/// Waits until status and the metrics both show a warning, and returns its message.
pub(crate) fn wait_warning(node: &Node, code: &str) -> Result<String> {
    let raised = || {
        let found = node.api().status()?.warnings.into_iter().find(|warning| warning.code == code);
        let is_counted = metric(node, &format!("zpu_warnings{{code=\"{code}\"}}"))? > 0.0;
        Ok(found.filter(|_| is_counted).map(|warning| warning.message))
    };
    wait_for(&format!("the warning {code}"), PATIENCE, raised).with_context(|| node.log_ending())
}

/// Waits until neither does.
pub(crate) fn wait_cleared(node: &Node, code: &str) -> Result<()> {
    wait_for_condition(&format!("the warning {code} to clear"), PATIENCE, || {
        let is_listed = node.api().status()?.warnings.iter().any(|warning| warning.code == code);
        Ok(!is_listed && metric(node, &format!("zpu_warnings{{code=\"{code}\"}}"))? == 0.0)
    })
}

/// A wrapper that runs `setup` in a shell, and then the node in its place.
pub(crate) fn after(setup: &str) -> [String; 4] {
    ["sh".into(), "-c".into(), format!("{setup} && exec \"$@\""), "sh".into()]
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// Runs a command to its end, which must come.
pub(crate) fn run(command: &mut Command) -> Result<Ran> {
    let stdout = tempfile::NamedTempFile::new()?;
    let stderr = tempfile::NamedTempFile::new()?;
    command.stdin(Stdio::null()).stdout(stdout.reopen()?).stderr(stderr.reopen()?);
    let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
    let status = wait_for("a command to end", 4 * PATIENCE, || Ok(child.try_wait()?));
    child.kill()?;
    child.wait()?;
    let stdout = fs::read_to_string(stdout)?;
    let stderr = fs::read_to_string(stderr)?;
    let code = status.with_context(|| format!("{command:?}: {stderr}"))?.code();
    Ok(Ran { code, stdout, stderr })
}

impl Ran {
    /// The stdout of a command that succeeded.
    #[track_caller]
    pub(crate) fn ok(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:#?}");
        &self.stdout
    }

    /// The one JSON line of a command that succeeded.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        assert_eq!(self.ok().lines().count(), 1, "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Checks the exit status, and that the error has each of `words`.
    #[track_caller]
    pub(crate) fn fails(&self, code: i32, words: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:#?}");
        assert_mentions(&self.stderr, words);
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, words: &[&str]) {
    assert!(!text.contains("panicked"), "{text}");
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

/// Runs a node that should refuse to start.
pub(crate) fn refused(launch: &Launch, args: &[&str]) -> Result<Ran> {
    let mut command = launch.command();
    for flag in ["--listen", "--api"].into_iter().filter(|flag| !args.contains(flag)) {
        command.args([flag, "127.0.0.1:0"]);
    }
    run(command.args(args))
}

pub(crate) fn database(launch: &Launch) -> PathBuf {
    launch.chain_folder().join("db")
}

/// Reads a node's database, whether or not the node runs.
pub(crate) fn inspect<T>(launch: &Launch, read: impl FnOnce(&View) -> Result<T>) -> Result<T> {
    let scratch = tempfile::tempdir()?;
    read(&Store::read_only(&database(launch), scratch.path(), launch.params())?)
}

/// Writes a next block into a stopped node's database, whatever its timestamp and signatures.
pub(crate) fn plant(launch: &Launch, block: &Block) -> Result<()> {
    let params = launch.params();
    let store = Store::open(&database(launch), params)?;
    let branch = Branch::at(params, &store.view()?, &block.header.parent)?;
    let linked = branch.context("no parent")?.extend(params, &block.header, u64::MAX)?;
    let ids = Transaction::ids(&block.transactions);
    let mut edit = store.edit()?;
    edit.store_body(*linked, &block.transactions);
    edit.apply(params, &linked, &block.transactions, &ids)??;
    store.commit(edit, Durability::Synced)?;
    Ok(store.close()?)
}

/// Every account and index of a node, after checking the accounts against its tip.
pub(crate) fn audit(launch: &Launch) -> Result<Audit> {
    inspect(launch, |view| {
        let audit = view.audit()?;
        ensure!(audit.state_root == view.tip().header.state_root, "the accounts are not the tip's");
        Ok(audit)
    })
}

/// The audit of a fresh node that has imported `chain`.
pub(crate) fn replayed(chain: &ChainBuilder) -> Result<Audit> {
    audit(&Launch::new(chain.params())?.holding(chain)?)
}

/// The contents of every file under `folder`, by its path from there.
pub(crate) fn files(folder: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if entry.file_type()?.is_dir() {
            found.extend(
                files(&entry.path())?.into_iter().map(|(it, bytes)| (name.join(it), bytes)),
            );
        } else {
            found.insert(name, fs::read(entry.path())?);
        }
    }
    Ok(found)
}

/// Makes `to` a copy of the folder `from`, in place of what it held.
pub(crate) fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    for (path, bytes) in files(from)? {
        fs::create_dir_all(to.join(&path).parent().context("a file has a folder")?)?;
        fs::write(to.join(path), bytes)?;
    }
    Ok(())
}
