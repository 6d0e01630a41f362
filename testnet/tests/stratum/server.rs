//! The Stratum server, line by line.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::Command,
};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use zpu_consensus::{Address, Hash};
use zpu_pow::{Attempt, Epoch, Profile};
use zpu_testnet::{Launch, Node, PATIENCE, easy_params, wait_until};

use crate::process::*;

const PAYEE: Address = Address([7; 32]);

struct Rig {
    lines: BufReader<TcpStream>,
    user: String,
    prefix: u64,
    target: Hash,
    job: Value,
    blocks: Vec<Value>,
}

impl Rig {
    fn connect(node: &Node) -> Result<Self> {
        let socket = TcpStream::connect(node.stratum().trim_start_matches("stratum+tcp://"))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            lines: BufReader::new(socket),
            user: String::new(),
            prefix: 0,
            target: Hash::ZERO,
            job: Value::Null,
            blocks: Vec::new(),
        })
    }

    fn subscribed(node: &Node) -> Result<Self> {
        let mut rig = Self::connect(node)?;
        let reply = rig.call("mining.subscribe", json!(["test", "ZpuStratum/1.0.0"]))?;
        rig.prefix =
            u64::from_str_radix(reply["result"][1].as_str().context("no prefix")?, 16)? << 48;
        Ok(rig)
    }

    fn working(node: &Node, name: &str) -> Result<Self> {
        let mut rig = Self::subscribed(node)?;
        rig.user = format!("{PAYEE}.{name}");
        assert_eq!(rig.call("mining.authorize", json!([rig.user, ""]))?["result"], true);
        rig.wait_job(|_| true)?;
        Ok(rig)
    }

    /// `Null` once the connection is closed.
    fn read(&mut self) -> Result<Value> {
        let mut line = String::new();
        if self.lines.read_line(&mut line)? == 0 {
            return Ok(Value::Null);
        }
        let message: Value = serde_json::from_str(&line)?;
        match message["method"].as_str() {
            Some("mining.set_target") => {
                self.target = serde_json::from_value(message["params"][0].clone())?
            }
            Some("mining.notify") => self.job = message["params"].clone(),
            Some("mining.block") => self.blocks.push(message["params"][1].clone()),
            _ => {}
        }
        Ok(message)
    }

    fn until(&mut self, holds: impl Fn(&Self, &Value) -> bool) -> Result<Value> {
        for _ in 0..1000 {
            let message = self.read()?;
            if holds(self, &message) {
                return Ok(message);
            }
        }
        bail!("the message did not come")
    }

    fn wait_job(&mut self, holds: impl Fn(&Self) -> bool) -> Result<Value> {
        self.until(|rig, message| message["method"] == "mining.notify" && holds(rig))
    }

    fn send(&mut self, text: &str) -> Result<Value> {
        self.lines.get_mut().write_all(text.as_bytes())?;
        self.until(|_, message| message["method"].is_null())
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(&format!("{}\r\n", json!({ "id": 7, "method": method, "params": params })))
    }

    /// The error's code, or 0.
    fn submit(&mut self, job: &Value, nonce: u64, digest: Option<Hash>) -> Result<u64> {
        let reply = self
            .call("mining.submit", json!([self.user, job[0], format!("{nonce:016x}"), digest]))?;
        Ok(if reply["result"] == true {
            0
        } else {
            reply["error"][0].as_u64().context("no code")?
        })
    }

    /// A nonce of the present job, and its digest.
    fn find(&self, holds: impl Fn(Hash) -> bool) -> Result<(u64, Hash)> {
        let Hash(seed) = serde_json::from_value(self.job[1].clone())?;
        let Hash(challenge) = serde_json::from_value(self.job[2].clone())?;
        let epoch = Epoch::shared(Profile::DEV, seed);
        let batch = |first: u64| {
            let attempts: Vec<_> = (first..first + 256)
                .map(|it| Attempt { challenge, nonce: self.prefix | it })
                .collect();
            let digests = epoch.digests(&attempts).into_iter().map(Hash);
            attempts.iter().map(|it| it.nonce).zip(digests).find(|(_, digest)| holds(*digest))
        };
        (0..1 << 22).step_by(256).find_map(batch).context("no nonce will do")
    }

    fn last_words(&mut self) -> Result<String> {
        let fault =
            self.until(|_, message| message["id"].is_null() && message["method"].is_null())?;
        assert_eq!(self.read()?, Value::Null, "the connection is closed");
        Ok(fault["error"].to_string())
    }
}

#[test]
fn a_client_written_from_the_docs_mines_across_an_epoch_change() -> Result<()> {
    let node = stratum_launch(8)?.start()?;
    let port = node.stratum().rsplit(':').next().context("no port")?;
    let mut client = Command::new("python3");
    client.args([
        &source("testnet/farm/stratum_client.py"),
        "127.0.0.1",
        port,
        &format!("{PAYEE}.py"),
        "7",
    ]);
    let found = Cli::spawn(&mut client)?.finish(0)?;
    let (hashes, seeds): (Vec<_>, HashSet<_>) =
        found.lines().filter_map(|line| line.split_once(' ')).unzip();
    assert!(hashes.len() >= 7 && seeds.len() > 1, "{found}");
    for hash in hashes {
        let block = node.api().block(hash)?.summary;
        assert!(block.miner == PAYEE && block.confirmations > 0);
    }
    Ok(())
}

#[test]
fn each_share_gets_its_own_verdict_and_the_accounts_survive_a_restart() -> Result<()> {
    let mut node = stratum_launch(4096)?.start()?;
    let name = "<b>\"é\\";
    let mut rig = Rig::working(&node, name)?;
    let wins: Hash = serde_json::from_value(rig.job[4]["block_target"].clone())?;
    assert_eq!(
        (rig.target, &rig.job[3], &rig.job[4]["total_work"]),
        (wins, &json!(true), &json!("4096"))
    );
    rig.wait_job(|rig| rig.target > wins)?;
    let job = rig.job.clone();
    let target = rig.target;
    let (share, digest) = rig.find(|digest| (wins..target).contains(&digest))?;
    let (miss, _) = rig.find(|it| it >= target)?;
    let (winner, _) = rig.find(|it| it < wins)?;
    assert_eq!(rig.submit(&job, share, Some(digest))?, 0);
    assert_eq!(rig.submit(&job, share, None)?, 22);
    assert_eq!(rig.submit(&job, share ^ 1 << 63, None)?, 20);
    assert_eq!(rig.submit(&json!(["unknown"]), share, None)?, 21);
    assert!(!node.log().contains("false digest"));
    assert_eq!(rig.submit(&job, miss, Some(Hash::ZERO))?, 23);
    node.wait_log("false digest")?;

    // A winner counts though its rig is distrusted, and its job is not the latest.
    rig.wait_job(|_| true)?;
    assert_eq!(rig.submit(&job, winner, None)?, 0);
    assert_eq!(rig.blocks, [json!(node.api().status()?.best_hash)]);
    assert_eq!(rig.submit(&job, winner + 1, None)?, 21);
    let metrics = fetch(&format!("{}/metrics", node.api().url()))?;
    assert!(metrics.contains(r#"zpu_rig_blocks_total{rig="<b>\"é\\",address"#), "{metrics}");

    node.restart()?;
    let mining = node.api().mining()?;
    let [known] = &mining.rigs[..] else { bail!("{:?}", mining.rigs) };
    assert_eq!((&*known.name, known.address, known.connected), (name, PAYEE, false));
    assert_eq!([known.shares, known.stale, known.invalid, known.blocks], [2, 2, 3, 1]);
    assert_eq!(
        (mining.farm.blocks, mining.farm.earned),
        (1, node.api().account(&PAYEE)?.balance.into())
    );
    // Two shares, each a quarter of a block's work.
    assert_eq!(target, Hash(zpu_consensus::target(1024)));
    assert_eq!(mining.farm.luck, Some(2.0));
    Ok(())
}

#[test]
fn whatever_a_connection_does_wrong_costs_only_that_connection() -> Result<()> {
    let node = stratum_launch(1 << 40)?.start()?;
    let mut bystander = Rig::working(&node, "good")?;
    let flood = "{\"id\":1,\"method\":\"mining.ping\"}\n".repeat(600);
    let large_id = format!("{}\n", json!({ "id": vec![0; 500], "method": "mining.subscribe" }));
    for (text, cause) in [
        (large_id, "an id has"),
        ("x".repeat(5000), "4096 bytes"),
        ("{\"id\":\n".into(), "not a JSON"),
        (flood, "a second"),
    ] {
        let mut rig = Rig::connect(&node)?;
        rig.lines.get_mut().write_all(text.as_bytes())?;
        let words = rig.last_words()?;
        assert!(words.starts_with("[20,") && words.contains(cause), "{words}");
    }
    let mut rig = Rig::working(&node, "bad")?;
    assert_ne!(rig.prefix, bystander.prefix);
    for _ in 0..10 {
        assert_eq!(rig.submit(&rig.job.clone(), !rig.prefix, None)?, 20);
    }
    assert!(rig.last_words()?.contains("a tenth"));
    let job = bystander.job.clone();
    bystander.wait_job(|rig| rig.job[2] != job[2]).map(drop)
}

#[test]
fn only_a_rig_with_the_password_and_a_payee_gets_jobs() -> Result<()> {
    let launch = stratum_launch(1 << 40)?;
    let file = launch.folder().join("password");
    std::fs::write(&file, "\u{feff}hunter2\r\n")?;
    let node =
        launch.args(["--log-level=trace", "--stratum-password-file"]).args([file]).start()?;
    let authorize =
        |rig: &mut Rig, user: &str, password| rig.call("mining.authorize", json!([user, password]));
    assert_eq!(authorize(&mut Rig::connect(&node)?, ".a", "hunter2")?["error"][0], 25);
    let mut rig = Rig::subscribed(&node)?;
    assert_eq!(rig.submit(&json!(["1"]), 0, None)?, 24);
    let good = PAYEE.to_string();
    for (user, cause) in [
        (".a", "nobody would be paid"),
        (&good[1..], "ADDRESS.rig"),
        (&good[30..], "ADDRESS.rig"),
        (&format!("0x{}", "a7".repeat(20)), "ADDRESS.rig"),
        (&format!("{good}.a\nb"), "one line"),
    ] {
        let error = authorize(&mut rig, user, "hunter2")?["error"].to_string();
        assert!(error.starts_with("[24,") && error.contains(cause), "{error}");
    }
    assert_eq!(authorize(&mut rig, &good, "hunter3")?["error"][0], 24);
    rig.last_words()?;
    let mut rig = Rig::subscribed(&node)?;
    assert_eq!(authorize(&mut rig, &good, "hunter2")?["result"], true);
    rig.wait_job(|_| true)?;
    assert!(!node.log().contains("hunter"));
    Ok(())
}

#[test]
fn a_node_that_has_not_caught_up_sends_no_jobs_and_a_nameless_rig_pays_the_coinbase() -> Result<()>
{
    let flags = ["--stratum=127.0.0.1:0", "--coinbase", &PAYEE.to_string()];
    let node = Launch::new(&easy_params())?.args(flags).start()?;
    let mut rig = Rig::subscribed(&node)?;
    rig.call("mining.authorize", json!(["", null]))?;
    // A job would have come before this reply.
    assert_eq!((rig.submit(&json!(["1"]), 0, None)?, &rig.job), (21, &Value::Null));
    let _peer = Launch::new(&easy_params())?.args(["--bootstrap"]).joining(&node).start()?;
    rig.wait_job(|_| true)?;
    assert_eq!(rig.submit(&rig.job.clone(), rig.prefix, None)?, 0);
    wait_until("the reward", || node.api().account(&PAYEE).is_ok_and(|it| it.balance > 0))
}
