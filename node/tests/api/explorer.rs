//! `--explorer`: what the world can reach through it, and what a crowd cannot do.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use zpu_api::{Client, RigReport, Submission};
use zpu_consensus::{Address, Params};
use zpu_testnet::{ChainBuilder, Launch, Node, PATIENCE, easy_params, wait_until};

use crate::http::{Api, JSON};

const PAYEE: Address = Address([7; 32]);
const COINBASE: Address = Address([9; 32]);
/// All that the explorer takes from a visitor.
const WRITES: [&str; 3] = ["POST /v1/checkpoint", "POST /v1/reservations", "POST /v1/transactions"];

fn launch(params: &Params, flags: &[&str]) -> Result<Launch> {
    Ok(Launch::new(params)?.args(["--explorer=127.0.0.1:0"]).args(flags))
}

/// The node's own API, and then its explorer.
fn both(node: Node) -> Result<(Value, Api)> {
    let own = Api::of(node, &[])?;
    let document = own.document.clone();
    Ok((document, own.into_explorer()?))
}

/// Each operation of a document, as in `GET /health`, with the access that it declares.
fn operations(document: &Value) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for (path, item) in document["paths"].as_object().context("no paths")? {
        for (method, operation) in item.as_object().context("no operations")? {
            let access = operation["x-access"].as_str().context("no access")?;
            found.push((format!("{} {path}", method.to_uppercase()), access.into()));
        }
    }
    Ok(found)
}

/// Opens an event stream, and gives its status and the rest of its lines.
fn open_stream(node: &Node, query: &str, header: &str) -> Result<(String, BufReader<TcpStream>)> {
    let mut socket = TcpStream::connect(node.explorer().trim_start_matches("http://"))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(format!("GET /v1/events{query} HTTP/1.1\r\n{header}\r\n\r\n").as_bytes())?;
    let mut lines = BufReader::with_capacity(1024, socket);
    let mut status = String::new();
    lines.read_line(&mut status)?;
    Ok((status.split(' ').nth(1).context("no status")?.into(), lines))
}

fn next_event(lines: &mut BufReader<TcpStream>) -> Result<Value> {
    for line in lines.lines().take(100) {
        if let Some(data) = line?.strip_prefix("data: ") {
            return Ok(serde_json::from_str(data)?);
        }
    }
    bail!("the stream has no event")
}

#[test]
fn no_route_of_the_document_shows_the_world_anything_private_or_changes_the_node() -> Result<()> {
    // The node has all that there is to hide: a peer, a ban, a rig, a coinbase and a warning.
    let params = zpu_genesis::builtin("regtest").context("no regtest chain")?;
    let coinbase = COINBASE.to_string();
    let flags = ["--api-public", "--coinbase", &coinbase, "--mine", "--exec=false"];
    let faucet = "--faucet-url=https://faucet.test/";
    let node = launch(&params, &flags)?.args([faucet]).start()?;
    node.wait("a warning", |status| !status.warnings.is_empty())?;
    let lonely = Client::new(node.explorer(), None).status()?;
    assert!(lonely.warnings.is_empty() && !json!(lonely).to_string().contains("127.0.0.1"));

    let peer = Launch::new(&params)?.joining(&node).start()?;
    node.wait("a peer", |status| status.peers == 1)?;
    node.api().ban("192.0.2.77", None)?;
    let payment = ChainBuilder::new(&params).payment(0, PAYEE, 5);
    Client::new(node.explorer(), None).submit_transaction(&payment)?;
    let rig = RigReport { name: "secret-shed".into(), ..RigReport::default() };
    let work_id = node.api().work_for_rig(&PAYEE, None, &rig)?.work_id;
    node.api().submit_for_rig(&Submission { work_id, nonce: 0 }, &rig)?;

    let (document, explorer) = both(node)?;
    let node = &explorer.node;
    let cookie = explorer.cookie()?;
    let folder = node.launch().folder().display().to_string();
    let api_address = node.api().url().replace("http://", "");
    let peer_port = format!("/tcp/{}", peer.port());
    let secrets =
        [peer.peer_id(), &peer_port, "192.0.2.77", "secret-shed", &coinbase, &folder, &api_address];
    let before = (node.api().status()?.best_hash, node.api().peers()?.bans);

    // Neither the cookie nor asking for it opens anything here.
    let headers = [JSON, ("authorization", &cookie), ("zpu-find-cookie", "1")];
    let body = json!({ "target": "192.0.2.1", "blocks": 1, "depth": 1 }).to_string();
    let served: BTreeSet<_> = operations(&explorer.document)?.into_iter().collect();
    for operation in operations(&document)? {
        let (name, access) = &operation;
        let (method, path) = name.split_once(' ').context("no method")?;
        let is_for_all = access == "open" || access == "public";
        let is_allowed = is_for_all && (method == "GET" || WRITES.contains(&name.as_str()));
        assert_eq!(served.contains(&operation), is_allowed, "{name}");
        if path == "/v1/events" {
            continue;
        }
        let id = if path.contains("transactions") { payment.id().to_string() } else { "1".into() };
        let path = path.replace("{address}", &PAYEE.to_string()).replace("{id}", &id);
        let reply =
            explorer.call(method, &path.replace(['{', '}'], ""), &headers, body.as_bytes())?;
        let has_no_route = reply.status == 405 || reply.text.contains("no such route");
        assert_eq!(has_no_route, !is_allowed, "{name} gave {reply:?}");
        let shown = format!("{reply:?}");
        assert!(!shown.contains("zpu-cookie-file"), "{name}");
        // The spec must say where to join, which is where this node listens for peers.
        assert!(path == "/v1/spec" || !shown.contains("/ip4/"), "{name} gave {shown}");
        for secret in secrets {
            assert!(!shown.contains(secret), "{name} shows {secret}: {shown}");
        }
    }
    assert_eq!((node.api().status()?.best_hash, node.api().peers()?.bans), before);
    assert!(explorer.answered.borrow().contains("get /v1/transactions/{id}"));
    assert!(explorer.answered.borrow().len() >= 12);

    let status = explorer.get("/v1/status")?;
    assert_eq!((&status["height"], &status["disk_bytes"]), (&json!(1), &json!(0)));
    let site = json!({ "explorer": true, "faucet_url": "https://faucet.test/" });
    assert_eq!(explorer.get("/v1/site")?, site);
    assert!(explorer.call("GET", "/", &[], b"")?.text.contains("<html"));
    Ok(())
}

#[test]
fn any_site_may_call_it_by_any_name_though_the_api_has_a_token() -> Result<()> {
    let launch = launch(&easy_params(), &[])?;
    let token = launch.folder().join("token");
    fs::write(&token, "sesame-sesame-sesame")?;
    let node = launch.args(["--api-token-file"]).args([token]).start()?;
    assert!(node.api().status().is_err());
    let explorer = Api::of(node, &[("authorization", "Bearer sesame-sesame-sesame")])?;
    let explorer = explorer.into_explorer()?;

    let foreign = [
        ("host", "explorer.example"),
        ("origin", "https://shop.example"),
        ("sec-fetch-site", "cross-site"),
    ];
    for (path, status) in [("/v1/status", 200), ("/v1/blocks/9", 404)] {
        let reply = explorer.call("GET", path, &foreign, b"")?;
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), (status, "*"));
    }
    let asking = [foreign[1], ("access-control-request-method", "POST")];
    let preflight = explorer.open("OPTIONS", "/v1/transactions", &asking, b"")?;
    assert!(preflight.status().is_success());
    assert!(preflight.headers()["access-control-allow-headers"].to_str()?.contains("content-type"));
    Ok(())
}

#[test]
fn the_rate_goes_by_the_forwarded_address_only_behind_a_trusted_proxy() -> Result<()> {
    // Whether one of many requests is refused, each of which has this `X-Forwarded-For`.
    let is_limited = |api: &Api, forwarded: &dyn Fn(u8) -> String| {
        for number in 1..=60 {
            let reply =
                api.call("GET", "/health", &[("x-forwarded-for", &forwarded(number))], b"")?;
            if reply.status == 429 {
                assert_eq!(reply.header("retry-after"), "1");
                return Ok(true);
            }
        }
        anyhow::Ok(false)
    };
    let limits = ["--explorer-rate-limit=1", "--api-rate-limit=1"];
    let trusting = launch(&easy_params(), &limits)?.args(["--trusted-proxy=127.0.0.1, 10.1.2.3"]);
    let mut api = Api::of(trusting.start()?, &[])?;
    for _ in ["the API", "the explorer"] {
        assert!(!is_limited(&api, &|number| format!("192.0.2.{number}"))?);
        assert!(!is_limited(&api, &|number| format!("198.51.100.{number}:80, 10.1.2.3"))?);
        // A visitor can make up all but the entry that the proxy adds.
        assert!(is_limited(&api, &|number| format!("192.0.2.{number}, 203.0.113.1"))?);
        assert!(is_limited(&api, &|number| format!("2001:db8::{number}"))?);
        api = api.into_explorer()?;
    }

    let (_, unaware) = both(launch(&easy_params(), &limits[..1])?.start()?)?;
    assert!(is_limited(&unaware, &|number| format!("192.0.2.{number}"))?);
    unaware.node.wait_log("--trusted-proxy 127.0.0.1")?;
    unaware.node.api().status()?;
    Ok(())
}

#[test]
fn two_thousand_pages_hear_of_a_block_and_a_full_explorer_leaves_the_operator_alone() -> Result<()>
{
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let params = zpu_genesis::builtin("regtest").context("no regtest chain")?;
    let node = launch(&params, &["--trusted-proxy=127.0.0.1"])?.start()?;
    let open = |visitor: usize| {
        open_stream(&node, "?only=tip", &format!("x-forwarded-for: 192.0.2.{visitor}"))
    };
    let (_, mut everything) = open_stream(&node, "", "host: explorer.example")?;
    assert_eq!(open_stream(&node, "?only=peers", "host: explorer.example")?.0, "400");

    // Each visitor opens all the pages that one may, until the explorer is full.
    let mut pages = Vec::new();
    for visitor in 1..=17 {
        let before = pages.len();
        for _ in 0..200 {
            let (status, page) = open(visitor)?;
            if status != "200" {
                assert_eq!(status, "429");
                break;
            }
            pages.push(page);
        }
        assert!(pages.len() - before <= 128);
    }
    assert_eq!(pages.len(), 2047, "the limit on open files must be 5,000 or more");

    let payment = ChainBuilder::new(&params).payment(0, PAYEE, 5);
    Client::new(node.explorer(), None).submit_transaction(&payment)?;
    node.api().regtest_mine(1, None)?;
    for page in &mut pages {
        assert_eq!(next_event(page)?["height"], 0);
        assert_eq!(next_event(page)?["height"], 1);
    }
    node.api().regtest_reorg(1)?;
    let mut kinds = Vec::new();
    for _ in 0..4 {
        kinds.push(next_event(&mut everything)?["type"].take());
    }
    assert_eq!(kinds, ["tip", "transaction", "tip", "reorganisation"]);

    drop(pages);
    wait_until("room for a page", || open(1).is_ok_and(|(status, _)| status == "200"))
}

#[test]
fn the_probes_of_the_api_answer_under_any_name() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    api.node.wait("synced", |status| status.sync == zpu_api::SyncState::Synced)?;
    for (path, status) in [("/health", 200), ("/ready", 200), ("/v1/status", 403), ("/", 403)] {
        let reply = api.call("GET", path, &[("host", "zpu.default.svc")], b"")?;
        assert_eq!(reply.status, status, "{path}");
    }
    Ok(())
}

#[test]
fn a_wrong_setting_is_named() -> Result<()> {
    for (flag, cause) in [
        ("--explorer=9445", "give HOST:PORT"),
        ("--trusted-proxy=proxy.lan", "give an IP address"),
        ("--faucet-url=javascript:alert(1)", "https://"),
    ] {
        let output = Launch::new(&easy_params())?.command().arg(flag).output()?;
        let message = String::from_utf8(output.stderr)?;
        assert!(output.status.code() == Some(2) && message.contains(cause), "{message}");
    }
    Ok(())
}
