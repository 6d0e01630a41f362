//! `faucet serve`: opens the claims, starts the server, and pays on this thread.

use std::{
    convert::Infallible,
    net::{IpAddr, TcpListener},
    sync::{Arc, Once, mpsc},
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::json;
use zpu_api::Client;
use zpu_support::output::Format;
use zpu_wallet::{activity::ActivityLog, fees::Fees, node::with_retries};

use super::{
    args::ServeArgs,
    file::ClaimsFile,
    limits::Allowance,
    metrics::Results,
    paying::Paying,
    routes::Routes,
    store::{ClaimStore, Identity},
};
use crate::{
    access::usage,
    key::Key,
    output::{self, Outcome, zpu},
    send::data_dir,
    server,
};

/// The day's total is for this many claims, unless it is given.
const DAILY_CLAIMS: u64 = 200;
/// Requests that are served at once. With the usual limit of 1,024 files, that leaves room.
const CLIENTS: usize = 512;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn run(client: Client, args: &ServeArgs, format: Format) -> Result<Infallible> {
    let allowance = allowance(args)?;
    let data_dir = data_dir(args.data_dir.clone());
    let data_dir =
        data_dir.ok_or_else(|| usage("this user has no data folder: give --data-dir"))?;
    let key = Key::of(&args.payer)?.unlock()?;
    let status = with_retries(|| client.status())?;
    let identity =
        Identity { chain: status.chain, genesis: status.genesis_hash, address: key.address() };
    let activity = ActivityLog::new(&data_dir, identity.genesis, identity.address);

    let folder = activity.folder().join("faucet");
    let open = || {
        let (file, entries) = ClaimsFile::open(&folder)?;
        anyhow::Ok(ClaimStore::new(identity.clone(), allowance, file, entries)?)
    };
    let store =
        open().with_context(|| format!("cannot keep the claims in {}", folder.display()))?;
    let store = Arc::new(Mutex::new(store));
    let listener = TcpListener::bind(args.listen.trim()).with_context(|| {
        format!("cannot serve on {:?}: --listen must be a free HOST:PORT", args.listen)
    })?;
    // Every change is on disk before it takes effect, so there is nothing to save at the end.
    zpu_support::signals::on_stop(|_| std::process::exit(0))?;

    let (wake, granted) = mpsc::sync_channel(1);
    let routes = Routes {
        store: store.clone(),
        client: client.clone(),
        own_address: identity.address,
        trusted_proxies: args.trusted_proxy.iter().map(IpAddr::to_canonical).collect(),
        granted: wake,
        results: Results::new(),
        proxy_warning: Once::new(),
    };
    let fees = Fees { given: None, limit: args.max_fee };
    let paying = Paying { client, key, identity, fees, activity, store: &store, granted };
    paying.run(|| start_server(listener, routes, allowance, format))
}

fn allowance(args: &ServeArgs) -> Result<Allowance> {
    let amount = args.amount;
    let daily = args.daily.unwrap_or(amount.saturating_mul(DAILY_CLAIMS));
    if amount == 0 {
        return Err(usage("--amount must be more than 0"));
    }
    if daily < amount {
        return Err(usage(format!("--daily must be at least the --amount of {}", zpu(amount))));
    }
    Ok(Allowance { amount, daily, per_subnet: args.per_subnet as usize })
}

fn start_server(
    listener: TcpListener,
    routes: Routes,
    allowance: Allowance,
    format: Format,
) -> Result<()> {
    let url = format!("http://{}/", listener.local_addr()?);
    let address = routes.own_address;
    let proxies = routes.trusted_proxies.clone();
    let limits = server::Limits { clients: CLIENTS, timeout: CLIENT_TIMEOUT, proxies };
    let routes = Arc::new(routes);
    server::start(listener, limits, move |request, peer| routes.clone().answer(request, peer))?;
    tracing::info!(
        "giving {} a claim, and {} a day at most, from {address}",
        zpu(allowance.amount),
        zpu(allowance.daily)
    );
    tracing::info!("the faucet is at {url}");
    output::deliver(Outcome::new(json!({ "url": url, "address": address }), vec![url]), format)
}
