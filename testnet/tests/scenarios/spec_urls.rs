//! Joining by the URL of a spec, and what a URL that fails or changes can do.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use serde_json::json;
use zpu_api::MAX_SPEC_SIZE;
use zpu_consensus::{ChainSpec, Params, Upgrade};
use zpu_testnet::{Launch, command, easy_params, easy_spec, wait_until};

use crate::{
    guide::{Machine, free_address},
    support::*,
};

/// More than any test here makes.
const MAX_REQUESTS: usize = 100;

/// A web server that gives every request the same reply, until that is changed.
struct Site {
    url: String,
    reply: Arc<Mutex<Vec<u8>>>,
}

impl Site {
    fn new() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/spec.toml", listener.local_addr()?);
        let reply = Arc::new(Mutex::new(Vec::new()));
        let current = reply.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().take(MAX_REQUESTS).flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                lines.take_while(|line| !line.is_empty()).for_each(drop);
                stream.write_all(&current.lock().unwrap()).ok();
            }
        });
        Ok(Self { url, reply })
    }

    /// The body ends where the connection does.
    fn answer(&self, head: &str, body: &[u8]) {
        let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
        *self.reply.lock().unwrap() = [head.as_bytes(), body].concat();
    }

    fn serve(&self, spec: ChainSpec) -> Result<()> {
        self.answer("200 OK", zpu_genesis::to_toml(&Params::new(spec)?).as_bytes());
        Ok(())
    }
}

fn node_command(machine: &Machine, url: &str, args: &[&str]) -> Result<Ran> {
    let mut node = command("zpu-node");
    run(node.args(["--chain", url, "--data-dir"]).arg(machine.path("data")).args(args))
}

fn start_line(url: &str) -> String {
    format!("zpu-node --chain {url} --data-dir data")
}

fn wait_spec_warning(machine: &Machine) -> Result<String> {
    let is_of_spec = |warning: &zpu_api::Warning| warning.code == "spec";
    let status = machine.wait("the warning", |status| status.warnings.iter().any(is_of_spec))?;
    Ok(status.warnings.into_iter().find(is_of_spec).unwrap().message)
}

#[test]
fn the_url_of_a_node_is_enough_to_join_and_every_command_works_while_it_is_down() -> Result<()> {
    let chain = busy_chain(&easy_params(), 5, 1);
    let listen = free_address()?;
    let flags = ["--bootstrap", "--listen", &listen, "--external-address", &listen];
    let mut host = Launch::new(chain.params())?.holding(&chain)?.args(flags).start()?;
    let url = format!("{}/#/blocks", host.api().url());
    let newcomer = Machine::new()?;
    assert_eq!(node_command(&newcomer, &url, &["resync", "--json"])?.json()["equal"], true);
    assert!(!newcomer.path("data").exists());
    let node = newcomer.start_node(&start_line(&url))?;
    newcomer.wait("the host's tip", |status| status.best_hash == chain.tip().hash)?;
    node.stop()?;

    host.stop()?;
    let node = newcomer.start_node(&start_line(&url))?;
    wait_until("a note of the failure", || node.log().contains("runs by its copy"))?;
    assert_eq!(newcomer.api.status()?.best_hash, chain.tip().hash);
    let file = newcomer.path("chain.bin").display().to_string();
    let backup = newcomer.path("backup").display().to_string();
    for args in [&["genesis", "show"][..], &["export", &file], &["db", "backup", &backup]] {
        node_command(&newcomer, &url, args)?.ok();
    }
    node.stop()?;
    for args in [&["db", "reset"][..], &["import", &file], &["db", "check"], &["--print-config"]] {
        node_command(&newcomer, &url, args)?.ok();
    }
    let _restored = newcomer.start_node(&format!("zpu-node --chain {url} --data-dir backup"))?;
    assert_eq!(newcomer.api.status()?.best_hash, chain.tip().hash);
    Ok(())
}

#[test]
fn a_changed_spec_warns_and_only_genesis_update_takes_it() -> Result<()> {
    let site = Site::new()?;
    let url = &site.url;
    let machine = Machine::new()?;
    let update =
        |args: &[&str]| node_command(&machine, url, &[&["genesis", "update"], args].concat());
    site.serve(easy_spec())?;
    update(&[])?.fails(1, &["no node has joined", "--data-dir"]);
    machine.start_node(&start_line(url))?.stop()?;
    assert_eq!(update(&["--json"])?.json(), json!({ "updated": false, "changes": [] }));

    let steward = dev_address(9);
    let upgrades = vec![Upgrade { height: 50, block_time_ms: Some(7), ..Upgrade::default() }];
    site.serve(ChainSpec { steward: Some(steward), upgrades, ..easy_spec() })?;
    // Another spelling of the URL gets round the copy no more than the first.
    for url in [format!("{url}?again"), url.clone()] {
        let _node = machine.start_node(&start_line(&url))?;
        assert_mentions(&wait_spec_warning(&machine)?, &["steward and upgrades", "genesis update"]);
        assert_eq!(machine.api.status()?.steward, None);
    }
    let changes = [&format!("+ steward: {steward}"), "+ upgrades: height = 50, block_time_ms = 7"];
    assert_mentions(update(&["--dry-run"])?.ok(), &changes);
    assert_eq!(update(&["--json"])?.json(), json!({ "updated": true, "changes": changes }));

    let copy = fs::read(machine.path("data/easy/spec.toml"))?;
    for name in ["easy", "renamed"] {
        site.serve(ChainSpec { name: name.into(), tail_reward: 1, ..easy_spec() })?;
        update(&[])?.fails(1, &["another chain", "another --data-dir"]);
        let _node = machine.start_node(&start_line(url))?;
        assert_mentions(&wait_spec_warning(&machine)?, &["another chain"]);
        let status = machine.api.status()?;
        assert_eq!(status.genesis_hash, easy_params().genesis().hash);
        assert_eq!(status.steward, Some(steward));
    }
    assert_eq!(fs::read(machine.path("data/easy/spec.toml"))?, copy);
    Ok(())
}

#[test]
fn a_url_that_gives_no_spec_names_the_cause_and_the_next_step() -> Result<()> {
    let site = Site::new()?;
    let machine = Machine::new()?;
    let show = |url: &str| node_command(&machine, url, &["genesis", "show"]);
    let oversized = vec![b'#'; MAX_SPEC_SIZE as usize + 1];
    let moved = format!("302 Found\r\nlocation: {}", site.url);
    for (head, body, words) in [
        ("404 Not Found", &b""[..], ["404 Not Found", "Check the URL"]),
        ("502 Bad Gateway\r\ncontent-type: text/html", b"<p>", ["502", "ask the network's host"]),
        (&moved, b"", ["302", "Check the URL"]),
        ("200 OK\r\ncontent-type: text/html; charset=utf-8", b"<p>", ["web page", "raw spec file"]),
        ("200 OK", b"name = 'x'\n\x1b[2J", ["is no spec", "check the URL"]),
        ("200 OK\r\ncontent-length: 99999999999", b"", ["too large", "16 MiB"]),
        ("200 OK", &oversized, ["too large", "16 MiB"]),
        ("200 OK\r\ncontent-length: 900", b"name = 'x'", ["cannot fetch", "try again later"]),
    ] {
        site.answer(head, body);
        let ran = show(&site.url)?;
        ran.fails(1, &words);
        assert!(!ran.stderr.contains('\x1b'), "{ran:?}");
    }
    let down = show(&format!("http://me:secret@{}", free_address()?))?;
    down.fails(1, &["cannot fetch a spec from", "try again later"]);
    assert!(!down.stderr.contains("secret"), "{down:?}");
    show("ftp://127.0.0.1/spec.toml")?.fails(2, &["--chain", "https://"]);
    assert!(!machine.path("data").exists());

    site.answer("200 OK", format!("\u{feff}{}", zpu_genesis::to_toml(&easy_params())).as_bytes());
    assert_mentions(show(&site.url)?.ok(), &[&easy_params().genesis().hash.to_string()]);
    Ok(())
}
