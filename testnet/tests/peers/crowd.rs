//! Every limit on clients reached at once: rigs, API clients and peers, none of whom reads.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use zpu_api::{ErrorCode, stratum};
use zpu_consensus::{Address, Block, Hash, Terms, Transaction, encode};
use zpu_p2p::{
    limits::{MAX_INBOUND, MAX_INBOUND_SOCKETS},
    wire::{Request, Response},
};
use zpu_testnet::{ChainBuilder, FEE, Launch, Node, PATIENCE, wait_for, wait_until};

use crate::{
    arena::{Arena, Mode, STRANGER},
    raw::{Frame, RawPeer, Script},
};

/// More than any limit on connections.
const MANY: usize = 5000;
/// How long a rig's jobs are kept.
const JOB_LIFETIME: Duration = Duration::from_secs(31);

struct Crowd {
    mode: Mode,
    file_limit: u64,
    /// How many of each the budget has room for, when the rigs come first.
    rigs: usize,
    api_clients: usize,
    peers: usize,
    pooled_payments: u64,
}

#[test]
fn a_crowd_is_refused_within_1024_open_files_and_the_node_goes_on() -> Result<()> {
    let mode = Mode::Patient;
    Crowd { mode, file_limit: 1024, rigs: 462, api_clients: 66, peers: 4, pooled_payments: 0 }.run()
}

#[test]
#[ignore = "asserts on speed: scripts/soak runs it"]
fn long_every_limit_is_reached_at_once() -> Result<()> {
    Crowd::whole(8192, 4096, 1024).run()
}

#[test]
#[ignore = "asserts on speed: scripts/soak runs it"]
fn long_the_same_within_1024_open_files() -> Result<()> {
    Crowd::whole(1024, 462, 66).run()
}

impl Crowd {
    /// On the production proof of work, with every inbound slot taken and the mempool full.
    fn whole(file_limit: u64, rigs: usize, api_clients: usize) -> Self {
        let peers = MAX_INBOUND - 1;
        Self { mode: Mode::Timed, file_limit, rigs, api_clients, peers, pooled_payments: 65_536 }
    }

    fn run(self) -> Result<()> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        let mut chain = self.mode.chain(|_| ());
        let count = chain.params().max_block_transactions.into();
        let full = payments(&chain, 0, count);
        let block = chain.push(full).header;

        let limit = format!(r#"ulimit -n {} && exec "$@""#, self.file_limit);
        let launch = Launch::new(chain.params())?.through(["sh", "-c", &limit, "sh"]);
        let launch = launch.args(["--bootstrap", "--stratum", "127.0.0.1:0"]);
        fs::create_dir(launch.chain_folder())?;
        let pooled = encode(&payments(&chain, 1, self.pooled_payments));
        fs::write(launch.chain_folder().join("mempool.bin"), [b"ZPUPOOL1", &pooled[..]].concat())?;
        let mut arena = Arena::around(self.mode, chain, launch)?;
        let node = &arena.node;
        assert_eq!(node.api().status()?.mempool as u64, self.pooled_payments);

        let rigs = Vec::from_iter((0..MANY).map_while(|number| rig(node, number)));
        assert_eq!(rigs.len(), self.rigs);
        if self.mode == Mode::Timed {
            std::thread::sleep(JOB_LIFETIME);
        }

        let requests = vec![Frame::of(&Request::Bodies(vec![block.hash()])); 12];
        let script = Script { answer: Frame::of(&Response::Busy), requests, ..Script::default() };
        let peers = (0..self.peers).map(|_| RawPeer::joining(node, script.clone()));
        let peers = peers.collect::<Result<Vec<_>>>()?;
        wait_until("each peer to be asked", || peers.iter().all(RawPeer::has_answered))?;
        let handshakes =
            (0..MAX_INBOUND_SOCKETS).map(|_| TcpStream::connect(("127.0.0.1", node.port())));
        let _handshakes = handshakes.collect::<Result<Vec<_>, _>>()?;

        // The test's own client holds one connection.
        node.api().status()?;
        let mut clients = Vec::from_iter((0..MANY).map_while(|_| api_client(node)));
        let expected = self.api_clients - 2..=self.api_clients;
        ensure!(expected.contains(&clients.len()), "{} API clients", clients.len());
        clients.truncate(clients.len() - 2);
        for (number, client) in clients.iter_mut().enumerate() {
            ask_and_never_read(client, number, block.height)?;
        }

        // The newest request for a large reply is refused, and small ones are served.
        let refusal = wait_for("a refusal", PATIENCE, || Ok(node.api().block(block.height).err()))?;
        assert_eq!(refusal.code(), Some(&ErrorCode::RateLimited), "{refusal}");
        assert!(refusal.to_string().contains("large replies"), "{refusal}");
        node.api().block(1)?;
        arena.keeps_up()?;

        drop(clients);
        let api = arena.node.api();
        let served = wait_for("the block", PATIENCE, || Ok(api.block(block.height).ok()))?;
        assert_eq!(served.transactions.len() as u64, count);
        Ok(())
    }
}

fn payments(chain: &ChainBuilder, dev_account: u32, count: u64) -> Vec<Transaction> {
    let genesis = chain.params().genesis().hash;
    let key = zpu_genesis::dev_key(dev_account);
    let pay = |nonce| key.transfer(&genesis, Terms { to: STRANGER, amount: 1, fee: FEE, nonce });
    (0..count).into_par_iter().map(pay).collect()
}

/// Connects, sends `greeting`, and gives the connection if the first line of the reply has `welcome`.
fn greet(url: &str, greeting: &str, welcome: &str) -> Option<TcpStream> {
    let (_, address) = url.split_once("://")?;
    let mut socket = TcpStream::connect(address).ok()?;
    socket.set_read_timeout(Some(PATIENCE)).ok()?;
    socket.write_all(greeting.as_bytes()).ok()?;
    let mut line = String::new();
    BufReader::new(&socket).read_line(&mut line).ok()?;
    line.contains(welcome).then_some(socket)
}

/// Each pays an address of its own, and so needs work of its own.
fn rig(node: &Node, number: usize) -> Option<TcpStream> {
    let payee = Address(Hash::tagged("crowd/payee/", &[&number.to_le_bytes()]).0);
    let user = format!("{payee}.{number:048}");
    let greeting = stratum::Request::Subscribe { agent: "crowd".into() }.encode(1)
        + &stratum::Request::Authorize { user, password: String::new() }.encode(2);
    greet(node.stratum(), &greeting, stratum::PROTOCOL)
}

fn api_client(node: &Node) -> Option<TcpStream> {
    greet(node.api().url(), "GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n", "200 OK")
}

fn ask_and_never_read(client: &mut TcpStream, number: usize, height: u64) -> Result<()> {
    if number < 4 {
        return upload_all_but_the_end(client);
    }
    let path = match number % 8 {
        0 => "/v1/events".into(),
        1 => "/metrics".into(),
        2 => "/v1/mining".into(),
        3 => "/v1/mempool?limit=500".into(),
        4 => format!("/v1/blocks/{height}/raw"),
        _ => format!("/v1/blocks/{height}"),
    };
    let padding = "x".repeat(15_000);
    let request = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\ncookie: {padding}\r\n\r\n");
    client.write_all(request.as_bytes()).context("the node hung up")
}

fn upload_all_but_the_end(client: &mut TcpStream) -> Result<()> {
    let size = 2 * Block::MAX_SIZE;
    write!(
        client,
        "POST /v1/blocks HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         content-length: {size}\r\n\r\n"
    )?;
    // The node does not read an upload that waits for its turn.
    client.set_write_timeout(Some(Duration::from_millis(200)))?;
    client.write_all(&vec![b' '; size - 1]).ok();
    Ok(())
}
