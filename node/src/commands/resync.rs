//! `resync`: an independent check of another node's tip.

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
/// More than status messages alone bring in that time.
const PROGRESS_BYTES: u64 = 128 << 10;
const POLL: Duration = Duration::from_millis(10);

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
        return Err(Usage(
            "resync needs a node to sync from: give --bootnodes ADDR or --from URL".into(),
        )
        .into());
    }
    let scratch =
        tempfile::TempDir::with_prefix("zpu-resync-").context("cannot make a temporary folder")?;
    // The other node is the measure here, however little work it has.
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
        result = follow(&handles) => result,
        error = chain.failure() => Err(error.into()),
        () = stop.asked() => Err(anyhow!("interrupted")),
        error = supervisor.failure() => Err(error),
    };
    supervisor.cancel_all();
    chain.close().ok();
    let (reached, difference) = result?;
    if let Some(difference) = &difference {
        complain(difference);
    }
    let passed = difference.is_none();
    let report = Report::of_tip(
        if passed { "the tips are equal" } else { "the tips differ" },
        &reached,
        began,
    );
    Ok(Report { passed, ..report.with("equal", passed) })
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
    let builtin = zpu_genesis::builtin(&status.chain).filter(|_| settings.chain.is_none());
    let params = builtin.map_or_else(|| settings.params(), Ok)?;
    let theirs = status.genesis_hash;
    let ours = params.genesis().hash;
    ensure!(
        theirs == ours,
        "{url} is on the chain with genesis {theirs}, and ours is {ours}: give its spec with --chain"
    );

    // We dial the host that the user named, at the node's port, and no host that a reply names.
    let uri: axum::http::Uri = client.url().parse()?;
    let host = uri.host().context("the URL has no host")?;
    let mut addresses = Vec::new();
    for listed in status.listen_addrs.iter().filter_map(|listed| listed.parse::<PeerAddress>().ok())
    {
        let text = listed.to_string();
        let Some((port, id)) = text.split_once("/tcp/").and_then(|(_, rest)| rest.split_once('/'))
        else {
            continue;
        };
        let named: PeerAddress = format!("{host}:{port}").parse()?;
        let local = |address: &PeerAddress| Scope::of(address.multiaddr()) == Some(Scope::Loopback);
        let address = if local(&listed) && (local(&named) || host == "localhost") {
            listed
        } else {
            format!("{named}/{id}").parse()?
        };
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

/// Syncs until our chain has the tip that the first peer began with. Returns that block, or else
/// our tip and the reason.
async fn follow(handles: &Handles) -> anyhow::Result<(Entry, Option<String>)> {
    let info = handles.network.info();
    let mut target: Option<(PeerId, Status)> = None;
    // How far sync had come at its last progress, and when that was.
    let mut marked_work = 0;
    let mut marked_bytes = 0;
    let mut marked_at = Instant::now();
    loop {
        tokio::time::sleep(POLL).await;
        if let Some(earliest @ 2..) = info.borrow().earliest_body() {
            bail!(
                "the other node is pruned, and has no blocks below {earliest}: resync from an archive node"
            );
        }
        let snapshot = handles.chain.snapshot();
        let info = info.borrow();
        let tip = *snapshot.tip();
        if let Some(ban) = info.recent_bans.first() {
            return Ok((
                tip,
                Some(format!("the other node broke a rule, {}: {}", ban.code, ban.reason)),
            ));
        }
        target = target.or_else(|| info.peers.iter().next().map(|(id, peer)| (*id, peer.status)));
        let Some((peer, status)) = &mut target else {
            if marked_at.elapsed() > CONNECT_TIMEOUT {
                bail!(
                    "{}",
                    info.bootnode_errors.first().map_or("no node answered", String::as_str)
                );
            }
            continue;
        };
        if info.peers.get(peer).is_some_and(|peer| peer.is_on_other_branch) {
            let pin = snapshot.pins().last().map_or(String::new(), |pin| pin.to_string());
            let reason =
                format!("the other node's chain lacks the checkpoint {pin}, or one below it");
            return Ok((tip, Some(reason)));
        }
        if snapshot.meets_pins() && snapshot.best_hash(status.height)? == Some(status.best_hash) {
            return Ok((snapshot.stored(&status.best_hash)?, None));
        }
        // We have the work but not the block: the other node has changed branch.
        if tip.total_work >= status.total_work {
            *status = info.peers.get(peer).map_or(*status, |peer| peer.status);
        }
        if tip.total_work > marked_work || info.bytes_received > marked_bytes + PROGRESS_BYTES {
            marked_work = tip.total_work;
            marked_bytes = info.bytes_received;
            marked_at = Instant::now();
        } else if marked_at.elapsed() > STALL_TIMEOUT {
            let reason = format!(
                "the other node claims block {} at height {}, and does not deliver it",
                status.best_hash, status.height
            );
            return Ok((tip, Some(reason)));
        }
    }
}
