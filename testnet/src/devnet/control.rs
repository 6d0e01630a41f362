//! How the other commands reach a running `up`, which owns the nodes.
//!
//! It listens on loopback, and writes its port and a secret into a file that only its user can read.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Error, Result, ensure};
use clap::Subcommand;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use zpu_support::{
    durable,
    file::{KIB, MIB},
};

use super::output::Report;
use crate::PATIENCE;

const FILE: &str = "devnet.json";
const ORDER_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Subcommand, Serialize, Deserialize)]
pub(super) enum Order {
    /// Show a running devnet's nodes, and whether their tips are equal
    Status(DevnetDir),
    /// Add a node to it
    Add {
        /// Have it mine
        #[arg(long)]
        mine: bool,
        #[command(flatten)]
        devnet: DevnetDir,
    },
    /// Stop one of its nodes
    Stop(NodeNumber),
    /// Start that node again
    Start(NodeNumber),
    /// Cut it into groups that cannot reach each other
    Partition {
        /// Node numbers, as in 0,1 2,3. Those left out make one more group
        #[arg(required = true, value_name = "GROUP", value_parser = group)]
        groups: Vec<Group>,
        #[command(flatten)]
        devnet: DevnetDir,
    },
    /// Join the groups again, and wait for their tips to meet
    Heal(DevnetDir),
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(super) struct DevnetDir {
    /// The --dir of the running `zpu-devnet up`
    #[arg(long, value_name = "DIR")]
    #[serde(skip)]
    dir: PathBuf,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(super) struct NodeNumber {
    /// The node's number
    #[arg(value_name = "N")]
    pub(super) node: usize,
    #[command(flatten)]
    devnet: DevnetDir,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Group(pub(super) Vec<usize>);

fn group(text: &str) -> Result<Group, &'static str> {
    let numbers: Result<_, _> = text.split(',').map(|number| number.trim().parse()).collect();
    numbers.map(Group).map_err(|_| "expected node numbers, as in 0,1")
}

#[derive(Serialize, Deserialize)]
struct ControlAddress {
    port: u16,
    secret: String,
}

fn read_json<T: DeserializeOwned>(socket: &TcpStream, patience: Duration) -> Result<T> {
    socket.set_read_timeout(Some(patience))?;
    let mut line = String::new();
    BufReader::new(socket.take(MIB)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn write_json(mut socket: &TcpStream, value: impl Serialize) -> Result<()> {
    Ok(writeln!(socket, "{}", serde_json::to_string(&value)?)?)
}

/// Has the running devnet carry out an order.
pub(super) fn send(order: &Order) -> Result<Report> {
    let (Order::Status(devnet)
    | Order::Heal(devnet)
    | Order::Add { devnet, .. }
    | Order::Partition { devnet, .. }
    | Order::Stop(NodeNumber { devnet, .. })
    | Order::Start(NodeNumber { devnet, .. })) = order;
    let exchange = || {
        let ControlAddress { port, secret } =
            serde_json::from_slice(&zpu_support::file::read(&devnet.dir.join(FILE), KIB)?)?;
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        write_json(&socket, (secret, order))?;
        read_json::<Result<Report, String>>(&socket, 2 * PATIENCE)
    };
    let absent = || {
        format!(
            "no devnet answers in {0}: start one with `zpu-devnet up --dir {0}`",
            devnet.dir.display()
        )
    };
    exchange().with_context(absent)?.map_err(Error::msg)
}

/// The listening end. Its file goes when it is dropped.
pub(super) struct ControlServer {
    listener: TcpListener,
    secret: String,
    file: PathBuf,
}

impl ControlServer {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(Error::msg)?;
        let address =
            ControlAddress { port: listener.local_addr()?.port(), secret: hex::encode(secret) };
        let file = folder.join(FILE);
        durable::replace(&file, &serde_json::to_vec(&address)?)?;
        Ok(Self { listener, secret: address.secret, file })
    }

    /// Answers an order, if one is waiting.
    pub(super) fn serve(&self, carry_out: impl FnOnce(Order) -> Result<Report>) {
        let exchange = || {
            let (socket, _) = self.listener.accept()?;
            socket.set_nonblocking(false)?;
            let (secret, order): (String, Order) = read_json(&socket, ORDER_TIMEOUT)?;
            ensure!(secret == self.secret, "it is for another devnet");
            write_json(&socket, carry_out(order).map_err(|error| format!("{error:#}")))
        };
        // The caller meets any failure too, and reports it.
        exchange().ok();
    }
}

impl Drop for ControlServer {
    fn drop(&mut self) {
        fs::remove_file(&self.file).ok();
    }
}
