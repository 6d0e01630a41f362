//! `faucet get`: claims coins, and follows the faucet's word on their payment.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Error, Result, anyhow};
use zpu_api::{Claim, ClaimState, Client, ClientError, ErrorCode};
use zpu_support::time::format_duration;
use zpu_wallet::node::with_retries;

use super::args::GetArgs;
use crate::{
    access::{Access, usage},
    builtin,
    output::{Outcome, printable, zpu},
};

const POLL: Duration = Duration::from_millis(500);

pub(super) fn run(access: &Access, args: &GetArgs) -> Result<Outcome> {
    let url = args.url.trim().split(['?', '#']).next().unwrap_or_default();
    let scheme = url.split_once("://").map_or("http", |(scheme, _)| scheme);
    if url.is_empty() || !["http", "https"].contains(&scheme.to_ascii_lowercase().as_str()) {
        return Err(usage("give the faucet's page, as in https://testnet.example/faucet/"));
    }
    // The node's token is not for a faucet.
    let faucet = Client::trusting(url, None, &access.trust()?);
    let status = with_retries(|| faucet.faucet()).map_err(|error| explain(&faucet, error))?;
    let mut claim = faucet.claim(&args.address).map_err(|error| explain(&faucet, error))?;
    tracing::info!("the faucet of {} has granted {}", printable(&status.chain), zpu(claim.amount));

    // Regtest has blocks only when they are asked for, so there it is enough that the payment is sent.
    let is_regtest = builtin::name_of(&status.genesis_hash) == Some("regtest");
    let is_on_its_way = |claim: &Claim| match claim.state {
        ClaimState::Unsent => true,
        ClaimState::Sent => !is_regtest,
        _ => false,
    };
    if is_on_its_way(&claim) {
        tracing::info!("waiting for the block. The payment goes on if this is stopped");
    }
    let start = Instant::now();
    while is_on_its_way(&claim) && start.elapsed() < args.timeout {
        thread::sleep(POLL);
        // A faucet that is restarting still has the claim.
        if let Ok(latest) = faucet.latest_claim(&args.address) {
            claim = latest;
        }
    }
    Ok(outcome(&claim, args.timeout))
}

fn outcome(claim: &Claim, timeout: Duration) -> Outcome {
    let gift = format!("{} to {}", zpu(claim.amount), claim.address);
    let id = claim.id.map(|id| id.to_string()).unwrap_or_default();
    let line = match claim.state {
        ClaimState::Paid => {
            Ok(format!("paid {gift} by {id}, in block {}", claim.height.unwrap_or(0)))
        }
        ClaimState::Sent => Ok(format!("sent {gift} by {id}, which waits for a block")),
        ClaimState::Unsent => Err(format!(
            "the faucet has not sent the coins after {}. It keeps the claim, so look at `zpu-cli balance` later",
            format_duration(timeout.as_secs_f64())
        )),
        ClaimState::Displaced => {
            Err("the faucet's host has cancelled the payment: ask them".into())
        }
        ClaimState::Unknown => {
            Err("the faucet cannot tell what became of the payment: look at `zpu-cli balance`"
                .into())
        }
    };
    match line {
        Ok(line) => Outcome::new(claim, vec![line]),
        Err(cause) => {
            Outcome::new(claim, vec![format!("granted {gift}")]).failing(Some(anyhow!(cause)))
        }
    }
}

/// The client's own errors speak of a node.
fn explain(faucet: &Client, error: ClientError) -> Error {
    let url = faucet.url();
    let reworded = |cause: &str| cause.replace(" node", " faucet");
    let advice = "Give the address of its page, which the network's explorer names";
    match error {
        ClientError::Unreachable { cause, .. } => {
            anyhow!("cannot reach a faucet at {url}: {}", reworded(&cause))
        }
        ClientError::Foreign { cause, .. } => {
            anyhow!("{url} does not answer like a faucet: {}. {advice}", reworded(&cause))
        }
        ClientError::Refused(refusal)
            if matches!(refusal.code, ErrorCode::NotFound | ErrorCode::Unauthorized) =>
        {
            anyhow!("there is no faucet at {url}. {advice}")
        }
        ClientError::Refused(refusal) => anyhow!("{} ({})", refusal.message, refusal.code),
    }
}
