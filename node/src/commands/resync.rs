//! `resync`: an independent check of another node's tip.
//!
//! It syncs into a temporary folder and verifies every block. It reads nothing of the chain's own folder
//! that bears on the choice of branch, such as exclusions, because the question is whether the other
//! node's chain is valid. That node serves only its best chain, so a branch that it has excluded does
//! not come into the comparison.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use zpu_api::ErrorCode;
use zpu_consensus::{ChainIndex, Entry, Params};
use zpu_p2p::{PeerAddress, PeerId, Scope, wire::Status};

use super::{Report, complain};
use crate::{
    folder::Folder,
    services::{self, Handles, Retention, SavedState},
    settings::{Settings, Usage},
    stop::Stop,
    supervisor::Supervisor,
    system::random_seed,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Sync may go this long without storing a block or receiving a batch of headers.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// This many bytes count as progress. Status messages alone bring fewer in that time.
const PROGRESS_BYTES: u64 = 128 << 10;
const POLL: Duration = Duration::from_millis(10);

/// How a resync has ended.
enum Comparison {
    /// Our chain has this block, which the other node had named as its tip.
    Equal(Entry),
    Differs {
        our_tip: Entry,
        reason: String,
    },
}

/// How far sync had come when it last made progress, and when that was.
struct LastProgress {
    total_work: u128,
    bytes_received: u64,
    at: Instant,
}

pub(crate) async fn resync(
    settings: &Settings,
    from: Option<String>,
    stop: &Stop,
) -> anyhow::Result<Report> {
    let began = Instant::now();
    let (params, bootnodes) = match from {
        Some(url) => locate(settings, &url)?,
        None => {
            let params = settings.params()?;
            let bootnodes = settings.bootnodes_for(&params)?;
            (params, bootnodes)
        }
    };
    if bootnodes.is_empty() {
        let message = "resync needs a node to sync from: give --bootnodes ADDR or --from URL";
        bail!(Usage(message.into()));
    }
    let scratch =
        tempfile::TempDir::with_prefix("zpu-resync-").context("cannot make a temporary folder")?;
    // The other node's chain is synced however little work it has.
    let params =
        Params::new(zpu_consensus::ChainSpec { minimum_total_work: 0, ..(*params).clone() })?;
    let folder = Folder::new(settings, scratch.path(), &params);
    let chain = folder.open_with_pins(params, settings, stop)?;
    let config = zpu_p2p::Config {
        params: chain.params().clone(),
        identity: random_seed()?,
        listen: Vec::new(),
        external: Vec::new(),
        bootnodes,
        saved: zpu_p2p::SavedPeers::default(),
        discovery: false,
        mdns: false,
        upnp: false,
        inbound_sockets: 0,
        status: chain.snapshot().tip().into(),
        responder: services::responder(chain.clone()),
    };
    let supervisor = Supervisor::new(None);
    let retention = Retention { folder: scratch.path().into(), ..Retention::default() };
    let handles =
        services::start(chain.clone(), config, SavedState::default(), retention, &supervisor)
            .await?;
    if let Some(steward) = folder.steward(chain.params(), settings) {
        let file = folder.checkpoint_file();
        services::Checkpoints::start(steward, file, chain.clone(), &handles.network, &supervisor);
    }
    let result = tokio::select! {
        biased;
        result = sync_and_compare(&handles) => result,
        error = chain.failure() => Err(error.into()),
        () = stop.asked() => Err(anyhow!("interrupted")),
        error = supervisor.failure() => Err(error),
    };
    supervisor.cancel_all();
    chain.close().ok();
    match result? {
        Comparison::Equal(tip) => {
            Ok(Report::of_tip("the tips are equal", &tip, began).with("equal", true))
        }
        Comparison::Differs { our_tip, reason } => {
            complain(reason);
            let report = Report::of_tip("the tips differ", &our_tip, began).with("equal", false);
            Ok(Report { passed: false, ..report })
        }
    }
}

/// Asks a node's API for its chain and its address.
fn locate(settings: &Settings, url: &str) -> anyhow::Result<(Params, Vec<PeerAddress>)> {
    let client = settings.client_of(url)?;
    let status = client.status().map_err(|error| match error.code() {
        Some(ErrorCode::Unauthorized) => {
            anyhow!(
                "{error}. Give that node's token on the command line, with --api-token-file FILE"
            )
        }
        _ => error.into(),
    })?;
    let params = match zpu_genesis::builtin(&status.chain) {
        Some(builtin) if settings.chain.is_none() => builtin,
        _ => settings.params()?,
    };
    let theirs = status.genesis_hash;
    let ours = params.genesis().hash;
    ensure!(
        theirs == ours,
        "{url} is on the chain with genesis {theirs}, and ours is {ours}: give its spec with --chain"
    );

    let uri: axum::http::Uri = client.url().parse()?;
    let host = uri.host().context("the URL has no host")?;
    let mut addresses = Vec::new();
    for listed in &status.listen_addrs {
        let Ok(listed) = listed.parse::<PeerAddress>() else { continue };
        let Some(address) = address_to_dial(listed, host)? else { continue };
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    ensure!(
        !addresses.is_empty(),
        "{url} shows no TCP address, as behind a proxy it does not: give its address with --bootnodes"
    );
    Ok((params, addresses))
}

/// A node's TCP address, with the host that the user named in place of the one that the node lists.
/// A reply could otherwise make us dial any machine. Only between two names of loopback does the
/// listed one stay.
fn address_to_dial(listed: PeerAddress, host: &str) -> anyhow::Result<Option<PeerAddress>> {
    let text = listed.to_string();
    let Some((_, after_host)) = text.split_once("/tcp/") else { return Ok(None) };
    let Some((port, peer_id_part)) = after_host.split_once('/') else { return Ok(None) };
    let named: PeerAddress = format!("{host}:{port}").parse()?;
    let is_loopback =
        |address: &PeerAddress| Scope::of(address.multiaddr()) == Some(Scope::Loopback);
    if is_loopback(&listed) && (is_loopback(&named) || host == "localhost") {
        return Ok(Some(listed));
    }
    Ok(Some(format!("{named}/{peer_id_part}").parse()?))
}

/// Syncs until our chain has the tip that the first peer began with, or it is clear that it will not.
async fn sync_and_compare(handles: &Handles) -> anyhow::Result<Comparison> {
    let network_info = handles.network.info();
    let mut target: Option<(PeerId, Status)> = None;
    let mut progress = LastProgress { total_work: 0, bytes_received: 0, at: Instant::now() };
    loop {
        tokio::time::sleep(POLL).await;
        let snapshot = handles.chain.snapshot();
        let tip = *snapshot.tip();
        let differs = |reason| Ok(Comparison::Differs { our_tip: tip, reason });
        let info = network_info.borrow();
        if let Some(earliest @ 2..) = info.earliest_body() {
            bail!(
                "the other node is pruned, and has no blocks below {earliest}: resync from an \
                 archive node"
            );
        }
        if let Some(ban) = info.recent_bans.first() {
            return differs(format!("the other node broke a rule, {}: {}", ban.code, ban.reason));
        }
        if target.is_none() {
            target = info.peers.iter().next().map(|(id, peer)| (*id, peer.status));
        }
        let Some((peer_id, claimed)) = &mut target else {
            if progress.at.elapsed() > CONNECT_TIMEOUT {
                let cause = info.bootnode_errors.first().map_or("no node answered", String::as_str);
                bail!("{cause}");
            }
            continue;
        };
        let peer = info.peers.get(peer_id);
        if peer.is_some_and(|peer| peer.is_on_other_branch) {
            let pin = snapshot.pins().last().map_or(String::new(), |pin| pin.to_string());
            return differs(format!(
                "the other node's chain lacks the checkpoint {pin}, or one below it"
            ));
        }
        if snapshot.meets_pins() && snapshot.best_hash(claimed.height)? == Some(claimed.best_hash) {
            return Ok(Comparison::Equal(snapshot.stored(&claimed.best_hash)?));
        }
        // We have the work but not the block. So the other node has changed branch, or another of
        // several nodes has given us its own.
        if tip.total_work >= claimed.total_work
            && let Some((id, heaviest)) = info.peers.iter().max_by_key(|(_, peer)| {
                let is_at_our_tip = peer.status.best_hash == tip.hash;
                (peer.status.total_work, is_at_our_tip)
            })
        {
            *peer_id = *id;
            *claimed = heaviest.status;
        }
        let bytes_received = info.bytes_received;
        let has_progressed = tip.total_work > progress.total_work
            || bytes_received > progress.bytes_received + PROGRESS_BYTES;
        if has_progressed {
            progress =
                LastProgress { total_work: tip.total_work, bytes_received, at: Instant::now() };
        } else if progress.at.elapsed() > STALL_TIMEOUT {
            return differs(format!(
                "the other node claims block {} at height {}, and does not deliver it",
                claimed.best_hash, claimed.height
            ));
        }
    }
}
