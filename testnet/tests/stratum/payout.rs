//! A rig mines only for its own address, and gives each token only to its own node.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use anyhow::Result;
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_genesis::dev_key;
use zpu_testnet::{Launch, Node, command, easy_spec, wait_until};

use crate::{process::*, proxy::Proxy, rigs::rig};

/// The address of [`rig`].
const PAYEE: Address = Address([7; 32]);
const OTHER: Address = Address([8; 32]);
const ONE_BLOCK: [&str; 4] = ["mine", "--backend=cpu", "--threads=1", "--max-blocks=1"];

fn swap(text: &str, from: Address, to: Address) -> String {
    text.replace(&from.to_string(), &to.to_string())
}

/// A proxy for one Stratum connection, which changes the lines in both directions. Gives its URL.
fn stratum_proxy(node: &Node, alter: fn(&str) -> String) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("stratum+tcp://{}", listener.local_addr()?);
    let target = node.stratum().replace("stratum+tcp://", "");
    let carry = move |from: TcpStream, mut to: TcpStream| {
        for line in BufReader::new(from).lines() {
            to.write_all(format!("{}\n", alter(&line?)).as_bytes())?;
        }
        to.shutdown(Shutdown::Both)
    };
    thread::spawn(move || {
        let (rig, _) = listener.accept()?;
        let node = TcpStream::connect(target)?;
        let rig_copy = rig.try_clone()?;
        let node_copy = node.try_clone()?;
        thread::spawn(move || carry(rig_copy, node_copy));
        carry(node, rig)
    });
    Ok(url)
}

/// Makes a job look like one of release 0.2.0.
fn without_header(line: &str) -> String {
    line.replace("header_without_nonce", "unknown")
}

#[test]
fn work_from_the_api_that_pays_somebody_else_is_not_mined() -> Result<()> {
    let node = stratum_launch(8)?.start()?;
    for (is_hidden, cause) in [(false, format!("pays {OTHER}")), (true, "may pay anyone".into())] {
        let proxy = Proxy::start(&node, move |mut request| {
            request.target = swap(&request.target, PAYEE, OTHER);
            let mut reply = request.forward()?;
            if is_hidden && let Some(header) = reply.json["header_without_nonce"].as_str() {
                let header = header.replace(&"08".repeat(32), &"07".repeat(32));
                reply.json["header_without_nonce"] = header.into();
            }
            Ok(reply)
        })?;
        rig(proxy.url(), &["--max-blocks=1"])?.fails(&cause)?;
        assert_eq!(node.api().account(&OTHER)?.balance, 0);

        let with_a_spare = format!("{},{}", proxy.url(), node.api().url());
        assert_eq!(rig(&with_a_spare, &["--max-blocks=1"])?.result(0)?["accepted"], 1);
        assert_eq!(node.api().account(&OTHER)?.balance, 0);
    }
    Ok(())
}

#[test]
fn a_stratum_job_that_pays_somebody_else_is_not_mined() -> Result<()> {
    let node = stratum_launch(8)?.start()?;
    let through = |alter| rig(&stratum_proxy(&node, alter)?, &["--max-blocks=1"]);
    through(|line| swap(line, PAYEE, OTHER))?.fails(&format!("pays {OTHER}"))?;
    through(|line| swap(line, PAYEE, OTHER).replace(&"08".repeat(32), &"07".repeat(32)))?
        .fails("may pay anyone")?;
    through(|line| without_header(&swap(line, PAYEE, OTHER)))?
        .fails("do not show whom they pay")?;
    assert_eq!(node.api().status()?.height, 0);

    let old_node = stratum_proxy(&node, without_header)?;
    rig(&old_node, &["--max-blocks=1", "--allow-unchecked-work"])?.finish(0)?;
    assert!(node.api().account(&PAYEE)?.balance > 0);
    Ok(())
}

#[test]
fn a_rig_with_no_address_says_whom_it_pays() -> Result<()> {
    let node = stratum_launch(8)?.args(["--coinbase", &OTHER.to_string()]).start()?;
    let old_node = stratum_proxy(&node, without_header)?;
    for (url, notice) in [
        (node.api().url(), format!("paying {OTHER}, the --coinbase of")),
        (node.stratum(), format!("paying {OTHER}, the --coinbase of")),
        (&old_node, "which it does not show".into()),
    ] {
        let mut miner = Cli::alone(&[&ONE_BLOCK[..], &["--node", url]].concat())?;
        miner.finish(0)?;
        assert!(miner.log().contains(&notice), "{}", miner.log());
    }
    Ok(())
}

#[test]
fn a_wallet_stands_for_its_address() -> Result<()> {
    let node = stratum_launch(8)?.start()?;
    let wallet = place(&node, "my.wallet");
    Cli::text(&node, &["wallet", "new", &wallet])?;
    Cli::text(&node, &[&ONE_BLOCK[..], &["--address", &wallet]].concat())?;
    assert_eq!(Cli::text(&node, &["balance", &wallet])?, "10 ZPU\n");
    Ok(())
}

#[test]
fn a_dev_account_is_not_mined_to_where_the_chain_does_not_fund_it() -> Result<()> {
    let params = Params::new(ChainSpec { allocations: Vec::new(), ..easy_spec() })?;
    let node = Launch::new(&params)?.args(["--bootstrap", "--stratum=127.0.0.1:0"]).start()?;
    let public = dev_key(0).address().to_string();
    for url in [node.api().url(), node.stratum()] {
        let args = [&ONE_BLOCK[..], &["--node", url, "--address", &public]].concat();
        Cli::alone(&args)?.fails("dev account 0, whose key is public")?;
    }

    let config = file(&node, "rig.toml", printed("docs/farm.md", "the same file", "toml")?)?;
    let mut copied = Cli::start(&node, &["mine", "--config", &config])?;
    copied.finish(2)?;
    assert!(copied.log().contains("`address` is wrong"), "{}", copied.log());
    assert_eq!(node.api().status()?.height, 0);
    Ok(())
}

#[test]
fn a_dev_account_is_neither_paid_nor_a_coinbase_where_the_chain_does_not_fund_it() -> Result<()> {
    let params = Params::new(ChainSpec { allocations: Vec::new(), ..easy_spec() })?;
    let node = Launch::new(&params)?.args(["--bootstrap"]).start()?;
    let public = dev_key(0).address().to_string();
    let cause = "dev account 0, whose key is public";
    let sheet = file(&node, "sheet.csv", format!("{public},1"))?;
    let testnet = Params::new(zpu_genesis::testnet())?.genesis().hash.to_string();
    let offline = format!("--offline --genesis={testnet} --nonce=0 --fee=0.001");
    for terms in [
        format!("--to={public} --amount=1"),
        format!("--to={public} --amount=1 {offline}"),
        format!("--batch={sheet}"),
    ] {
        let send = ["send", "--yes", "--dev-account=1"].into_iter().chain(terms.split(' '));
        Cli::start(&node, &send.collect::<Vec<_>>())?.fails(cause)?;
    }

    let mut miner = command("zpu-node");
    miner.args(["--listen=127.0.0.1:0", "--api=127.0.0.1:0", "--coinbase", &public]);
    miner.args(["--chain", &file(&node, "unfunded.toml", zpu_genesis::to_toml(&params))?]);
    let mut miner = Cli::spawn(miner.args(["--data-dir", &place(&node, "second")]))?;
    miner.finish(2)?;
    assert!(miner.log().contains(cause), "{}", miner.log());
    Ok(())
}

/// A way to a node that notes the token of the latest request.
struct Listener {
    proxy: Proxy,
    token: Arc<Mutex<Option<String>>>,
}

impl Listener {
    fn start(node: &Node) -> Result<Self> {
        let token = Arc::new(Mutex::new(None));
        let noted = token.clone();
        let proxy = Proxy::start(node, move |mut request| {
            let token = request.authorization.take().unwrap_or_default();
            *noted.lock().unwrap() = Some(token.replace("Bearer ", ""));
            request.forward()
        })?;
        Ok(Self { proxy, token })
    }

    /// Empty if the request had none.
    fn token(&self) -> Result<String> {
        wait_until("a request", || self.token.lock().unwrap().is_some())?;
        Ok(self.token.lock().unwrap().clone().unwrap_or_default())
    }
}

#[test]
fn a_token_goes_only_to_the_node_that_it_is_for() -> Result<()> {
    let node = stratum_launch(1 << 40)?.start()?;
    let ours = file(&node, "ours.token", "ours")?;
    let spare = file(&node, "spare.token", "spare")?;
    // In the flags, the config and the variables, FIRST and SECOND stand for the two URLs.
    let tokens_under = |flags: &str, config: &str, variables: &[(&str, &str)]| {
        let first = Listener::start(&node)?;
        let second = Listener::start(&node)?;
        let fill = |text: &str| {
            let text = text.replace("FIRST", first.proxy.url()).replace("OURS", &ours);
            text.replace("SECOND", second.proxy.url()).replace("SPARE", &spare)
        };
        let mut miner = command("zpu-cli");
        miner.args(ONE_BLOCK).args(["--address", &PAYEE.to_string()]);
        miner.args(["--config", &file(&node, "rig.toml", fill(config))?]);
        miner.args(flags.split_whitespace().map(fill));
        miner.envs(variables.iter().map(|(name, value)| (name, fill(value))));
        let _miner = Cli::spawn(&mut miner)?;
        anyhow::Ok([first.token()?, second.token()?])
    };
    let config = "node = ['FIRST', 'SECOND']\napi-token-file = 'OURS'\n";
    let variables = [("ZPU_NODE", "FIRST"), ("ZPU_API_TOKEN_FILE", "OURS")];
    let both = "--node=FIRST,SECOND --api-token-file=OURS";
    assert_eq!(tokens_under(both, "", &[])?, ["ours", ""]);
    assert_eq!(tokens_under("--node=SECOND,FIRST", config, &[])?, ["ours", ""]);
    assert_eq!(tokens_under("--node=SECOND,FIRST", "", &variables)?, ["ours", ""]);

    let by_name = format!("{both} --node-token-file=SECOND/=SPARE");
    assert_eq!(tokens_under(&by_name, "", &[])?, ["ours", "spare"]);
    let by_name = format!("{config}node-token-file = {{ 'SECOND' = 'SPARE' }}");
    assert_eq!(tokens_under("", &by_name, &[])?, ["ours", "spare"]);
    Ok(())
}
