//! `faucet serve` and `faucet get`.

use std::{
    collections::HashSet,
    fs,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use anyhow::Result;
use serde_json::{Value, json};
use zpu_api::{ClaimState, Client, FaucetState};
use zpu_consensus::{Address, amount::UNITS_PER_ZPU};
use zpu_testnet::{Launch, Node, PATIENCE, Signal, easy_params, wait_for, wait_until};

use crate::{
    process::{Cli, fetch, file, place, regtest},
    support::*,
};

struct Faucet {
    process: Cli,
    url: String,
}

/// An answer's status, its `Retry-After`, and its body.
struct Answer {
    status: u16,
    retry_after: Option<u64>,
    json: Value,
}

fn serve(node: &Node, flags: &[&str]) -> Result<Cli> {
    let data_dir = format!("--data-dir={}", place(node, "faucet"));
    Cli::start(node, &[&["faucet", "serve", "--listen=127.0.0.1:0", &data_dir], flags].concat())
}

impl Faucet {
    fn start(node: &Node, flags: &[&str]) -> Result<Self> {
        let process = serve(node, flags)?;
        let url = process.logged_after("the faucet is at ")?;
        Ok(Self { process, url })
    }

    fn api(&self) -> Client {
        Client::new(&self.url, None)
    }

    fn get(&self, address: &Address) -> Result<Cli> {
        Cli::alone(&["faucet", "get", &self.url, "--json", "--address", &address.to_string()])
    }

    fn wait_state(&self, state: FaucetState) -> Result<()> {
        wait_until("the faucet's state", || self.api().faucet().is_ok_and(|it| it.state == state))
    }

    fn wait_metric(&self, line: &str) -> Result<()> {
        let has_it = |text: String| text.lines().any(|it| it == line);
        wait_until(line, || fetch(&format!("{}metrics", self.url)).is_ok_and(has_it))
    }
}

fn post(url: &str, headers: &[(&str, &str)], body: &str) -> Result<Answer> {
    let request = ureq::post(format!("{url}v1/claims"));
    let mut request = request.config().proxy(None).http_status_as_error(false).build();
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let mut reply = request.send(body)?;
    let retry_after = reply.headers().get("retry-after");
    Ok(Answer {
        status: reply.status().as_u16(),
        retry_after: retry_after.and_then(|value| value.to_str().ok()?.parse().ok()),
        json: serde_json::from_str(&reply.body_mut().read_to_string()?)?,
    })
}

/// Claims for a payee, as a proxy would for a visitor. It gives the refusal's code, or `granted`.
fn claim(url: &str, number: u64, visitor: &str) -> Result<String> {
    let body = json!({ "address": payee(number) }).to_string();
    let answer = post(url, &[("x-forwarded-for", visitor)], &body)?;
    let is_within_a_day = answer.retry_after.is_some_and(|it| (80_000..=86_400).contains(&it));
    assert_eq!(answer.status == 429, is_within_a_day, "{}", answer.json);
    Ok(answer.json["error"]["code"].as_str().unwrap_or("granted").into())
}

#[test]
fn a_newcomer_gets_coins_and_pays_someone() -> Result<()> {
    let node = Launch::new(&easy_params())?.args(["--bootstrap"]).start()?;
    let faucet = Faucet::start(&node, &[PAYER, "--amount=2.5"])?;
    let key = file(&node, "my.key", hex::encode([5; 32]))?;
    // A proxy may leave its prefix on.
    let url = format!("{}under/a/prefix/", faucet.url);
    let mut getting = Cli::alone(&["faucet", "get", &url, "--address", &key, "--json"])?;
    getting.wait_log("waiting for the block")?;
    wait_mempool(&node, 1)?;
    let miner = payee(9).to_string();
    Cli::json(&node, &["mine", "--backend=cpu", "--max-blocks=1", "--address", &miner])?;
    let claim = getting.result(0)?;
    assert_eq!((text(&claim["state"])?, text(&claim["amount"])?), ("paid", "250000000"));
    Cli::json(&node, &["send", "--yes", "--key", &key, "--amount=2", "--to", &miner])?;

    let address = text(&claim["address"])?;
    let get = |url: &str| Cli::alone(&["faucet", "get", url, "--address", address]);
    get(&faucet.url)?.fails("come back in 2")?;
    get(node.api().url())?.fails("there is no faucet at")?;
    get("127.0.0.1:0")?.fails("cannot reach a faucet")?;
    serve(&node, &[PAYER])?.fails("another faucet is running")?;
    serve(&node, &[PAYER, "--amount=2", "--daily=1"])?.finish(2)?;

    let with_address = |address: &str| json!({ "address": address }).to_string();
    for (body, code, cause) in [
        (with_address(&address.replace("tzpu1q", "tzpu1p")), "bad_address", "key show"),
        (with_address("<script>"), "bad_address", "tzpu1"),
        (with_address(&payer().to_string()), "bad_address", "the faucet's own"),
        (with_address(&Address::default().to_string()), "bad_address", "zero"),
        ("address=x".into(), "bad_request", "no claim"),
        (with_address(&"x".repeat(1024)), "bad_request", "1 KiB"),
    ] {
        let Answer { status, json, .. } = post(&faucet.url, &[], &body)?;
        assert_eq!((status, text(&json["error"]["code"])?), (400, code));
        assert!(text(&json["error"]["message"])?.contains(cause), "{json}");
    }
    let from_another_site = [("origin", "https://other.example"), ("content-type", "text/plain")];
    assert_eq!(post(&faucet.url, &from_another_site, &with_address(&miner))?.status, 400);
    faucet.wait_metric("zpu_faucet_claims_total{result=\"bad_address\"} 4")
}

#[test]
fn every_limit_outlasts_a_kill_and_only_a_trusted_proxy_names_the_visitor() -> Result<()> {
    let node = regtest()?;
    let flags = [PAYER, "--amount=1", "--daily=6", "--per-subnet=2"];
    let faucet = Faucet::start(&node, &flags)?;
    assert_eq!(claim(&faucet.url, 1, "192.0.2.1")?, "granted");
    assert_eq!(claim(&faucet.url, 2, "198.51.100.1")?, "granted");
    assert_eq!(claim(&faucet.url, 3, "203.0.113.1")?, "subnet_limit");
    drop(faucet);

    let flags = [&flags[..], &["--trusted-proxy=127.0.0.1"]].concat();
    for (number, visitor, result) in [
        (1, "192.0.2.1", "too_soon"),
        (3, "192.0.2.1", "granted"),
        (4, "192.0.2.200", "granted"),
        (5, "198.51.100.1, 192.0.2.3", "subnet_limit"),
        (5, "2001:db8::1", "granted"),
        (6, "198.51.100.1", "granted"),
        (7, "203.0.113.1", "daily_limit"),
    ] {
        let faucet = Faucet::start(&node, &flags)?;
        assert_eq!(claim(&faucet.url, number, visitor)?, result, "payee {number}");
    }

    // A line that a crash has cut does no harm, and a damaged one stops the start.
    let genesis = node.api().status()?.genesis_hash;
    let path = place(&node, &format!("faucet/zpu-cli/{genesis}/{}/faucet/claims.jsonl", payer()));
    let whole = fs::read_to_string(&path)?;
    fs::write(&path, whole.replacen("number", "n", 1))?;
    serve(&node, &flags)?.fails("line 1 of claims.jsonl is damaged")?;
    fs::write(&path, whole + "{\"number\":")?;
    let faucet = Faucet::start(&node, &flags)?;
    assert_eq!(faucet.api().faucet()?.state, FaucetState::DailyLimit);
    wait_mempool(&node, 6)?;
    mine(&node, 1)?;
    faucet.wait_metric("zpu_faucet_waiting_claims 0.0")?;
    assert_eq!(node.api().account(&payer())?.next_nonce, 6);
    Ok(())
}

#[test]
fn it_says_when_it_is_dry_or_has_no_node_and_pays_what_the_node_has_lost() -> Result<()> {
    let mut node = regtest()?;
    let key = file(&node, "faucet.key", hex::encode([6; 32]))?;
    let faucet = Faucet::start(&node, &["--key", &key, "--amount=1"])?;
    let own = faucet.api().faucet()?.address.to_string();
    faucet.get(&payee(1))?.fails(&format!("to pay {own} (dry)"))?;
    faucet.wait_metric("zpu_faucet_dry 1.0")?;

    // That is two claims with their fees, and a third without.
    paying(node.api().url(), &["send", "--amount=3.002", "--to", &own])?.result(0)?;
    mine(&node, 1)?;
    faucet.wait_state(FaucetState::Open)?;
    faucet.wait_metric("zpu_faucet_dry 0.0")?;
    let sent = faucet.get(&payee(1))?.result(0)?;
    assert_eq!(sent["state"], "sent");

    node.kill()?;
    faucet.wait_state(FaucetState::Unavailable)?;
    faucet.get(&payee(2))?.fails("cannot use its node")?;
    node.restart()?;
    lose_mempool(&mut node)?;
    wait_mempool(&node, 1)?;
    faucet.wait_state(FaucetState::Open)?;
    faucet.get(&payee(2))?.result(0)?;
    faucet.get(&payee(3))?.fails("the faucet is dry")?;

    mine(&node, 1)?;
    let is_paid =
        || Ok(Some(faucet.api().latest_claim(&payee(1))?).filter(|it| it.height.is_some()));
    let paid = wait_for("the block", PATIENCE, is_paid)?;
    assert_eq!((paid.state, json!(paid.id)), (ClaimState::Paid, sent["id"].clone()));
    Ok(())
}

#[test]
fn five_hundred_claims_at_once_with_kills_pay_nobody_twice_and_keep_to_the_days_total() -> Result<()>
{
    const CLAIMS: u64 = 500;
    /// Some addresses are claimed for twice at once.
    const PAYEES: u64 = 400;
    const DAILY: usize = 300;

    let node = regtest()?;
    let daily = format!("--daily={DAILY}");
    let flags = [PAYER, "--amount=1", &daily, "--trusted-proxy=127.0.0.1"];
    let mut faucet = Faucet::start(&node, &flags)?;
    let url = Mutex::new(faucet.url.clone());
    let unanswered = AtomicUsize::new(0);
    let visit = |visitor: u64| {
        let from = format!("2001:db8:{visitor:x}::1");
        let number = visitor % PAYEES;
        // A visitor who gets no answer asks again.
        let result = wait_for("an answer", PATIENCE, || {
            let url = url.lock().unwrap().clone();
            let result = claim(&url, number, &from).ok().filter(|result| result != "unavailable");
            unanswered.fetch_add(result.is_none().into(), SeqCst);
            Ok(result)
        });
        anyhow::Ok((number, result?))
    };
    let results = thread::scope(|scope| {
        let visitors: Vec<_> = (0..CLAIMS).map(|it| scope.spawn(move || visit(it))).collect();
        for sent in [1, 60, 150] {
            wait_until("payments", || node.api().status().is_ok_and(|it| it.mempool >= sent))?;
            // Visitors wait here, so that none calls a port that another test may have taken.
            let mut url = url.lock().unwrap();
            faucet.process.signal(Signal::KILL)?;
            wait_until("the faucet's end", || faucet.process.has_ended().unwrap_or(false))?;
            faucet = Faucet::start(&node, &flags)?;
            *url = faucet.url.clone();
        }
        visitors.into_iter().map(|visitor| visitor.join().unwrap()).collect::<Result<Vec<_>>>()
    })?;
    assert!(unanswered.load(SeqCst) > 0, "no kill met a claim");

    wait_mempool(&node, DAILY)?;
    mine(&node, 1)?;
    faucet.wait_metric("zpu_faucet_waiting_claims 0.0")?;
    let mut granted = HashSet::new();
    let mut promised = HashSet::new();
    for (number, result) in results {
        assert!(result != "granted" || granted.insert(number), "payee {number} was granted twice");
        if result != "daily_limit" {
            promised.insert(number);
        }
    }
    assert_eq!(promised.len(), DAILY);
    for number in 0..PAYEES {
        let due = if promised.contains(&number) { UNITS_PER_ZPU } else { 0 };
        assert_eq!(node.api().account(&payee(number))?.balance, due, "payee {number}");
    }
    let account = node.api().account(&payer())?;
    assert_eq!(account.next_nonce, DAILY as u64);
    Ok(())
}
