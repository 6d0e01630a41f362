//! Clients that stay connected: a rig, and a reader of events. Each reads only when it is asked to.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use anyhow::{Context, Result, bail, ensure};
use zpu_api::stratum::{FREE_BITS, Message, Request};
use zpu_consensus::Hash;
use zpu_testnet::{Node, PATIENCE};

/// A wait gives up after this many lines. Jobs and keep-alives come whether or not the tip does.
const MAX_LINES: usize = 1000;

struct Lines {
    reader: BufReader<TcpStream>,
}

impl Lines {
    fn connect(url: &str) -> Result<Self> {
        let (_, address) = url.split_once("://").context("the URL has no scheme")?;
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { reader: BufReader::new(socket) })
    }

    fn send(&mut self, text: &str) -> Result<()> {
        Ok(self.reader.get_mut().write_all(text.as_bytes())?)
    }

    /// Reads until `pick` takes a line.
    fn find<T>(
        &mut self,
        what: &str,
        mut pick: impl FnMut(&str) -> Result<Option<T>>,
    ) -> Result<T> {
        let began = std::time::Instant::now();
        for _ in (0..MAX_LINES).take_while(|_| began.elapsed() < PATIENCE) {
            let mut line = String::new();
            ensure!(self.reader.read_line(&mut line)? > 0, "the node hung up before {what}");
            if let Some(found) = pick(&line)? {
                return Ok(found);
            }
        }
        bail!("waited in vain for {what}")
    }
}

/// A stream of `/v1/events`.
pub(crate) struct Events {
    lines: Lines,
}

impl Events {
    pub(crate) fn open(node: &Node) -> Result<Self> {
        let mut lines = Lines::connect(node.api().url())?;
        // In this version the reply is not cut into chunks.
        lines.send("GET /v1/events HTTP/1.0\r\nhost: localhost\r\n\r\n")?;
        lines.find("the first event", |line| Ok(line.starts_with("data:").then_some(())))?;
        Ok(Self { lines })
    }

    pub(crate) fn wait_tip(&mut self, tip: &Hash) -> Result<()> {
        let field = format!(r#""hash":"{tip}""#);
        self.lines.find("the tip's event", |line| Ok(line.contains(&field).then_some(())))
    }
}

/// A rig on `regtest`, where every share is a block.
pub(crate) struct Rig {
    lines: Lines,
    user: String,
    next_nonce: u64,
    /// The latest job's id, and its parent.
    job: Option<(String, Hash)>,
}

impl Rig {
    pub(crate) fn connect(node: &Node, user: String) -> Result<Self> {
        let mut lines = Lines::connect(node.stratum())?;
        lines.send(&Request::Subscribe { agent: "soak".into() }.encode(1))?;
        let prefix = lines.find("a prefix", |line| match Message::decode(line.as_bytes())? {
            Some(Message::Reply { outcome, .. }) => Ok(outcome?[1].as_str().map(str::to_owned)),
            _ => Ok(None),
        })?;
        lines
            .send(&Request::Authorize { user: user.clone(), password: String::new() }.encode(2))?;
        let next_nonce = u64::from_str_radix(&prefix, 16)? << FREE_BITS;
        Ok(Self { lines, user, next_nonce, job: None })
    }

    /// Reads until `pick` takes a message, and keeps the latest job.
    fn find<T>(&mut self, what: &str, pick: impl Fn(&Message) -> Option<T>) -> Result<T> {
        let latest = &mut self.job;
        self.lines.find(what, |line| {
            let Some(message) = Message::decode(line.as_bytes())? else { return Ok(None) };
            match &message {
                Message::Notify { job, about, .. } => *latest = Some((job.clone(), about.parent)),
                Message::Reply { outcome: Err(fault), .. } => bail!("the node said: {fault}"),
                _ => {}
            }
            Ok(pick(&message))
        })
    }

    /// Reads until it has a job on this tip, and gives the job's id.
    pub(crate) fn wait_job(&mut self, tip: &Hash) -> Result<String> {
        if let Some((job, _)) = self.job.as_ref().filter(|(_, parent)| parent == tip) {
            return Ok(job.clone());
        }
        self.find("a job on the tip", |message| match message {
            Message::Notify { job, about, .. } if about.parent == *tip => Some(job.clone()),
            _ => None,
        })
    }

    /// Finds the block after `tip`, and gives its hash.
    pub(crate) fn mine(&mut self, tip: &Hash) -> Result<Hash> {
        let job = self.wait_job(tip)?;
        self.next_nonce += 1;
        let share =
            Request::Submit { user: self.user.clone(), job, nonce: self.next_nonce, digest: None };
        self.lines.send(&share.encode(3))?;
        self.find("its block", |message| match message {
            Message::Block { hash, .. } => Some(*hash),
            _ => None,
        })
    }
}
