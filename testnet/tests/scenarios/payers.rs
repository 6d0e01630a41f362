//! Many payers at once, through partitions, reorganisations and restarts.

use std::collections::{HashMap, HashSet};

use zpu_consensus::{Address, Hash};
use zpu_testnet::{Launch, Node, command, easy_params, wait_until};

use crate::support::*;

const NODES: usize = 3;
const PAYEE: Address = Address([0x42; 32]);

/// A `send` that exited with 0.
struct Accepted {
    id: Hash,
    payer: usize,
    nonce: u64,
}

/// Dev account N pays through node N, and each new key through the node whose account funds it.
fn send(url: &str, payer: usize, flags: &[String]) -> Result<Option<Accepted>> {
    let mut send = command("zpu-cli");
    let data_dir = tempfile::tempdir()?;
    send.env("ZPU_DATA_DIR", data_dir.path());
    let ran = run(send.args(["send", "--yes", "--json", "--node", url]).args(flags))?;
    if ran.code != Some(0) {
        return Ok(None);
    }
    let sent = ran.json();
    Ok(Some(Accepted {
        id: serde_json::from_value(sent["id"].clone())?,
        payer,
        nonce: sent["nonce"].as_u64().unwrap(),
    }))
}

/// Node N dials node N - 1, if they are not cut apart.
fn rewire(nodes: &mut [Node], index: usize, is_joined: bool) -> Result<()> {
    let before = index
        .checked_sub(1)
        .filter(|_| is_joined)
        .map(|before| format!("--bootnodes={}", nodes[before].address()));
    let flags = ["--bootstrap", "--no-discovery"].into_iter().chain(before.as_deref());
    nodes[index].restart_with(&Vec::from_iter(flags))
}

fn play(seed: u64, rounds: usize) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let keys = tempfile::tempdir()?;
    let mut nodes =
        (0..NODES).map(|_| Launch::new(&easy_params())?.start()).collect::<Result<Vec<_>>>()?;
    for index in 0..NODES {
        rewire(&mut nodes, index, false)?;
    }
    // The first payers are dev accounts. The others have only what those send them.
    let mut payers: Vec<_> = (0..NODES)
        .map(|index| (format!("--dev-account={index}"), dev_address(index as u32)))
        .collect();
    for index in 0..NODES {
        let file = keys.path().join(index.to_string());
        std::fs::write(&file, hex::encode([index as u8 + 1; 32]))?;
        let address = zpu_consensus::SecretKey::from_bytes(&[index as u8 + 1; 32]).address();
        payers.push((format!("--key={}", file.display()), address));
    }

    let mut accepted = Vec::<Accepted>::new();
    let mut replacements = Vec::new();
    for round in 0..rounds {
        let urls: Vec<_> = nodes.iter().map(|node| node.api().url().to_owned()).collect();
        let pay = |payer: usize, to: Address, rest: &[String]| {
            send(
                &urls[payer % NODES],
                payer,
                &[&[payers[payer].0.clone(), format!("--to={to}")], rest].concat(),
            )
        };
        let chosen: Vec<_> = (0..8).map(|_| random.usize(..payers.len())).collect();
        std::thread::scope(|scope| {
            let sends = Vec::from_iter(chosen.into_iter().map(|payer| {
                let (to, amount) =
                    payers.get(payer + NODES).map_or((PAYEE, 1), |funded| (funded.1, 3));
                scope.spawn(move || pay(payer, to, &[format!("--amount={amount}")]))
            }));
            for _ in 0..random.usize(1..5) {
                mine_one(&nodes[random.usize(..NODES)])?;
            }
            // The first third is spent apart, so that there is something to revert.
            rewire(&mut nodes, random.usize(..NODES), round > rounds / 3 && random.bool())?;
            for send in sends {
                accepted.extend(send.join().unwrap()?);
            }
            anyhow::Ok(())
        })?;
        if let Some(last) = accepted.last().filter(|last| last.payer < NODES && round % 2 == 0) {
            let flags =
                ["--amount=3".into(), "--fee=0.002".into(), format!("--nonce={}", last.nonce)];
            replacements.extend(pay(last.payer, payers[last.payer + NODES].1, &flags)?);
        }
    }

    for index in 0..NODES {
        rewire(&mut nodes, index, true)?;
    }
    wait_until("every pool to be mined", || {
        let tip = mine_one(&nodes[0]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(300));
        nodes.iter().all(|node| {
            node.api().status().is_ok_and(|status| status.best_hash == tip && status.mempool == 0)
        })
    })?;
    let mut confirmed = HashMap::new();
    for height in 1..=nodes[0].api().status()?.height {
        for payment in nodes[0].api().block(height)?.transactions {
            assert_eq!(confirmed.insert((payment.from, payment.nonce), payment.id), None);
        }
    }
    assert_eq!(HashSet::<_>::from_iter(accepted.iter().map(|sent| sent.id)).len(), accepted.len());
    for sent in accepted.iter().chain(&replacements) {
        let winner = confirmed.get(&(payers[sent.payer].1, sent.nonce));
        let is_rival = |other: &&Accepted| (other.payer, other.nonce) == (sent.payer, sent.nonce);
        let rivals: Vec<_> =
            accepted.iter().chain(&replacements).filter(is_rival).map(|other| other.id).collect();
        assert_eq!(
            accepted.iter().filter(is_rival).count(),
            1,
            "seed {seed}: a nonce was given twice"
        );
        assert!(winner.is_some_and(|id| rivals.contains(id)), "seed {seed}: {} is lost", sent.id);
    }
    let reorganisations: usize =
        nodes.iter().map(|node| node.log().matches("heavier branch").count()).sum();
    let dependent = accepted.iter().filter(|sent| sent.payer >= NODES).count();
    println!(
        "seed {seed}: {} payments, {dependent} dependent, {} replacements, {reorganisations} reorganisations",
        accepted.len(),
        replacements.len()
    );
    assert!(accepted.len() > rounds && dependent > 0 && reorganisations > 0);
    Ok(())
}

#[test]
fn every_accepted_payment_is_confirmed_once_or_replaced_on_purpose() -> Result<()> {
    play(1, 18)
}

#[test]
#[ignore = "takes minutes"]
fn long_every_accepted_payment_is_confirmed_once_in_ten_networks() -> Result<()> {
    for seed in 2..12 {
        play(seed, 40)?;
    }
    Ok(())
}
