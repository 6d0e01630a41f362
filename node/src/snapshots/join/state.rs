//! Fetches a snapshot's accounts from several peers, and checks them against its header.
//!
//! Only all the accounts together can be checked against the state root. So each peer first sends a
//! manifest with the hash of every chunk. A chunk that is not the listed one is its sender's fault, and
//! a manifest whose accounts fail the check is the fault of every peer that sent it.

use std::collections::{BTreeMap, BTreeSet};

use zpu_consensus::{Entry, RuleError};
use zpu_p2p::{
    PeerId, RequestError,
    wire::{
        Offer,
        snapshots::{Answer, Chunk, Manifest, Question},
    },
};
use zpu_storage::Staging;

use super::round::PhaseState;
use crate::{
    ledger::ChainError,
    snapshots::{
        report::{Activity, Need},
        step::{Context, Input},
    },
};

/// At most this many peers are asked at a time, because each manifest takes up to 2 MB.
const MAX_SERVERS: usize = 8;
/// The questions that may be unanswered at once.
const MAX_OPEN: usize = 6;
const MAX_OPEN_PER_PEER: usize = 2;
/// After the first manifest, the others get this long.
const MANIFEST_WAIT_MS: u64 = 2000;
const BUSY_PAUSE_MS: u64 = 300;
/// A peer that has brought nothing for this long is given up. Making a large snapshot takes minutes.
const STALL_MS: u64 = 900_000;
/// A peer is given up after this many failed requests in a row.
const MAX_FAILURES: u32 = 3;
/// When nothing else is left to ask for, a chunk that has been under way this long is asked for again.
const LATE_CHUNK_MS: u64 = 15_000;

struct Server {
    manifest: Option<Manifest>,
    failures: u32,
    not_before_ms: u64,
    progress_ms: u64,
}

struct Asked {
    peer: PeerId,
    /// `None` for the manifest.
    chunk: Option<u32>,
    since_ms: u64,
}

struct Download {
    manifest: Manifest,
    lacking: BTreeSet<u32>,
}

pub(super) struct Fetching {
    base: Entry,
    began_ms: u64,
    servers: BTreeMap<PeerId, Server>,
    /// Peers that are not asked again in this round.
    dismissed: BTreeSet<PeerId>,
    /// Whether one of them has said that it does not have this snapshot.
    is_gone: bool,
    /// The unanswered questions, by their tickets.
    open: BTreeMap<u64, Asked>,
    first_manifest_ms: Option<u64>,
    download: Option<Download>,
}

impl Fetching {
    pub(super) fn new(base: Entry, began_ms: u64) -> Self {
        Self {
            base,
            began_ms,
            servers: BTreeMap::new(),
            dismissed: BTreeSet::new(),
            is_gone: false,
            open: BTreeMap::new(),
            first_manifest_ms: None,
            download: None,
        }
    }

    pub(super) fn step(
        &mut self,
        cx: &mut Context,
        staging: &mut Staging,
        input: Input,
    ) -> Result<PhaseState, ChainError> {
        if let Some(download) = self.download.take_if(|download| download.lacking.is_empty()) {
            match staging.finish(cx.chain.params(), &self.base, download.manifest.accounts)? {
                Ok(()) => return Ok(PhaseState::Done),
                Err(error) => self.refute(cx, staging, &download.manifest, &error)?,
            }
        }
        if let Input::Answer(ticket, answer) = input
            && let Some(asked) = self.open.remove(&ticket)
        {
            self.take(cx, staging, &asked, answer)?;
        }
        self.review_servers(cx);
        if self.servers.is_empty() {
            // The snapshot point has moved on meanwhile, and the next round takes the latest.
            if self.is_gone {
                staging.abandon_accounts()?;
            }
            return Ok(PhaseState::Failed(None));
        }
        self.choose_manifest(cx, staging)?;
        self.ask(cx);
        match &self.download {
            Some(Download { lacking, .. }) if lacking.is_empty() => {
                cx.show(Activity::Check, 0, 1);
                cx.report.has_work = true;
            }
            Some(Download { manifest, lacking }) => cx.show(
                Activity::State,
                (manifest.chunks.len() - lacking.len()) as u64,
                manifest.chunks.len() as u64,
            ),
            None => {
                cx.show(Activity::State, 0, 1);
                if cx.now.steady_ms > self.began_ms + MANIFEST_WAIT_MS
                    && self.first_manifest_ms.is_none()
                {
                    cx.report.need = Some(Need::Snapshot);
                }
            }
        }
        Ok(PhaseState::Wait)
    }

    fn take(
        &mut self,
        cx: &mut Context,
        staging: &mut Staging,
        asked: &Asked,
        answer: Result<Answer, RequestError>,
    ) -> Result<(), ChainError> {
        let peer = asked.peer;
        let now_ms = cx.now.steady_ms;
        let Some(server) = self.servers.get_mut(&peer) else { return Ok(()) };
        match (answer, asked.chunk) {
            (Ok(Answer::Busy), _) => server.not_before_ms = now_ms + BUSY_PAUSE_MS,
            (Err(_), _) => {
                server.failures += 1;
                server.not_before_ms = now_ms + BUSY_PAUSE_MS;
            }
            (Ok(Answer::Manifest(manifest)), None)
                if manifest.accounts > staging.max_accounts(cx.chain.params())? =>
            {
                self.blame(cx, peer, "its manifest has more accounts than the chain can have made");
            }
            (Ok(Answer::Manifest(manifest)), None) => {
                server.manifest = Some(manifest);
                server.progress_ms = now_ms;
                self.first_manifest_ms.get_or_insert(now_ms);
            }
            (Ok(Answer::Chunk(chunk)), Some(index)) => {
                server.failures = 0;
                server.progress_ms = now_ms;
                match &server.manifest {
                    Some(manifest) if manifest.lists(index, &chunk) => {
                        self.add_chunk(cx, staging, peer, index, &chunk)?
                    }
                    _ => self.blame(cx, peer, "a chunk is not the one in its manifest"),
                }
            }
            (Ok(_), _) => {
                self.is_gone = true;
                self.dismiss(peer);
            }
        }
        Ok(())
    }

    fn add_chunk(
        &mut self,
        cx: &mut Context,
        staging: &mut Staging,
        peer: PeerId,
        index: u32,
        chunk: &Chunk,
    ) -> Result<(), ChainError> {
        let theirs = self.servers[&peer].manifest.as_ref();
        let Some(download) =
            self.download.as_mut().filter(|download| Some(&download.manifest) == theirs)
        else {
            return Ok(());
        };
        if let Err(error) = download.manifest.check(index, chunk) {
            let manifest = download.manifest.clone();
            self.refute(cx, staging, &manifest, &error)?;
        } else if download.lacking.remove(&index) {
            staging.add_chunk(index, chunk)?;
        }
        Ok(())
    }

    fn blame(&mut self, cx: &mut Context, peer: PeerId, reason: &str) {
        cx.ban(peer, &RuleError::Malformed { reason: reason.into() });
        self.dismiss(peer);
    }

    /// Blames all who sent a manifest, and drops what it has brought.
    fn refute(
        &mut self,
        cx: &mut Context,
        staging: &mut Staging,
        manifest: &Manifest,
        error: &RuleError,
    ) -> Result<(), ChainError> {
        for peer in Vec::from_iter(self.senders(manifest)) {
            cx.ban(peer, error);
            self.dismiss(peer);
        }
        self.download = None;
        Ok(staging.abandon_accounts()?)
    }

    fn dismiss(&mut self, peer: PeerId) {
        self.servers.remove(&peer);
        self.open.retain(|_, asked| asked.peer != peer);
        self.dismissed.insert(peer);
    }

    fn senders(&self, manifest: &Manifest) -> impl Iterator<Item = PeerId> {
        self.servers
            .iter()
            .filter(move |(_, server)| server.manifest.as_ref() == Some(manifest))
            .map(|(peer, _)| *peer)
    }

    /// Gives up the servers that fail, stall or have left, and takes new peers in their place.
    fn review_servers(&mut self, cx: &Context) {
        let now_ms = cx.now.steady_ms;
        let is_waited_for = |server: &Server| {
            server.manifest.is_none()
                || server.manifest.as_ref()
                    == self.download.as_ref().map(|download| &download.manifest)
        };
        let useless = self.servers.iter().filter(|(id, server)| {
            server.failures >= MAX_FAILURES
                || (is_waited_for(server) && now_ms > server.progress_ms + STALL_MS)
                || cx.peers.iter().all(|peer| peer.id != **id)
        });
        let useless: Vec<PeerId> = useless.map(|(peer, _)| *peer).collect();
        for peer in useless {
            self.dismiss(peer);
        }
        for peer in cx.peers.iter().filter(|peer| !self.dismissed.contains(&peer.id)) {
            if peer.offer.services & Offer::SNAPSHOTS != 0
                && peer.status.height > self.base.height()
                && self.servers.len() < MAX_SERVERS
            {
                self.servers.entry(peer.id).or_insert(Server {
                    manifest: None,
                    failures: 0,
                    not_before_ms: 0,
                    progress_ms: now_ms,
                });
            }
        }
    }

    /// Begins the download, if none is being served. It takes the manifest that most peers have sent,
    /// and of equals the smallest.
    fn choose_manifest(&mut self, cx: &Context, staging: &mut Staging) -> Result<(), ChainError> {
        let is_served = |download: &Download| {
            download.lacking.is_empty() || self.senders(&download.manifest).next().is_some()
        };
        let have_all_answered = self.servers.values().all(|server| server.manifest.is_some());
        let is_late =
            self.first_manifest_ms.is_some_and(|first| cx.now.steady_ms > first + MANIFEST_WAIT_MS);
        let must_wait = !have_all_answered && !is_late;
        if must_wait || self.download.as_ref().is_some_and(is_served) {
            return Ok(());
        }
        let manifests = self.servers.values().filter_map(|server| server.manifest.as_ref());
        if let Some(manifest) = manifests.max_by_key(|manifest| {
            (self.senders(manifest).count(), std::cmp::Reverse(manifest.accounts))
        }) {
            let lacking = staging.begin(self.base.hash, manifest.id(), manifest.chunks.len())?;
            self.download = Some(Download {
                manifest: manifest.clone(),
                lacking: lacking.into_iter().collect(),
            });
        }
        Ok(())
    }

    /// Sends each server that is ready one more question, if there is one for it.
    fn ask(&mut self, cx: &mut Context) {
        let now_ms = cx.now.steady_ms;
        for (&peer, server) in &self.servers {
            if now_ms < server.not_before_ms {
                continue;
            }
            let (chunk, question) = match &server.manifest {
                None if self.open_to(peer).count() == 0 => {
                    (None, Question::Manifest(self.base.hash))
                }
                None => continue,
                Some(manifest) => {
                    let Some(index) = self.next_chunk(peer, manifest, now_ms) else { continue };
                    (Some(index), Question::Chunk(self.base.hash, index))
                }
            };
            let ticket = cx.ask(peer, question);
            self.open.insert(ticket, Asked { peer, chunk, since_ms: now_ms });
        }
    }

    /// The questions that a peer has not answered yet.
    fn open_to(&self, peer: PeerId) -> impl Iterator<Item = &Asked> {
        self.open.values().filter(move |asked| asked.peer == peer)
    }

    /// When a chunk that is under way was last asked for.
    fn last_asked_ms(&self, index: u32) -> Option<u64> {
        let askings = self.open.values().filter(|asked| asked.chunk == Some(index));
        askings.map(|asked| asked.since_ms).max()
    }

    /// The chunk to ask for from a peer that has sent `manifest`. A peer with no open question gets
    /// one beyond [`MAX_OPEN`], and takes over a late chunk if there is no other.
    fn next_chunk(&self, peer: PeerId, manifest: &Manifest, now_ms: u64) -> Option<u32> {
        let download = self.download.as_ref().filter(|download| download.manifest == *manifest)?;
        let open_to_peer = self.open_to(peer).count();
        let is_idle = open_to_peer == 0;
        if open_to_peer >= MAX_OPEN_PER_PEER || (!is_idle && self.open.len() >= MAX_OPEN) {
            return None;
        }
        let lacking = || download.lacking.iter().copied();
        let unasked = lacking().find(|index| self.last_asked_ms(*index).is_none());
        if unasked.is_some() || !is_idle {
            return unasked;
        }
        lacking().find(|index| {
            self.last_asked_ms(*index).is_some_and(|since_ms| now_ms > since_ms + LATE_CHUNK_MS)
        })
    }
}
