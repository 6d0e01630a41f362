//! `peers`: lists a node's peers, bans and failed dials, and changes them.

use anyhow::Result;
use zpu_api::{Client, Peer};

use crate::{
    args::PeersCommand,
    output::{Outcome, date, headed_table},
};

pub(crate) fn list(client: &Client) -> Result<Outcome> {
    let peers = client.peers()?;
    let row = |peer: &Peer| {
        let way = if peer.outbound { "out" } else { "in" }.into();
        let ping = peer.ping_ms.map(|ms| format!("{ms} ms")).unwrap_or_default();
        let Peer { peer_id, address, agent, height, .. } = peer.clone();
        [peer_id, address, way, height.to_string(), ping, agent]
    };
    let head = ["peer", "address", "way", "height", "ping", "software"];
    let mut lines = if peers.peers.is_empty() {
        vec!["no peers".into()]
    } else {
        headed_table(head, peers.peers.iter().map(row))
    };
    for peer in &peers.peers {
        let id = &peer.peer_id;
        match (&peer.set_aside, &peer.rules_conflict) {
            (Some(_), Some(why)) | (Some(why), None) => {
                lines.push(format!("set aside {id}: {why}"))
            }
            (None, Some(why)) => lines.push(format!("other upgrades at {id}: {why}")),
            (None, None) => {}
        }
    }
    for ban in &peers.bans {
        lines.push(format!("banned {}: {}, until {}", ban.target, ban.reason, date(ban.until_ms)));
    }
    // Bans that have ended, or those of a node that lists no others.
    for ban in &peers.banned {
        if peers.bans.iter().all(|in_force| in_force.target != ban.peer_id) {
            lines.push(format!("banned {}: {} ({})", ban.peer_id, ban.reason, ban.code));
        }
    }
    for dial in &peers.failed_dials {
        lines.push(format!("failed to dial {}: {}", dial.address, dial.reason));
    }
    Ok(Outcome::new(peers, lines))
}

pub(crate) fn change(client: &Client, change: &PeersCommand) -> Result<Outcome> {
    Ok(match change {
        PeersCommand::Add { address } => {
            let line = format!("dialling {address}; `zpu-cli peers` shows how it goes");
            Outcome::new(client.add_peer(address)?, vec![line])
        }
        PeersCommand::Drop { id } => {
            Outcome::new(client.drop_peer(id)?, vec![format!("dropped {id}")])
        }
        PeersCommand::Unban { target } => {
            Outcome::new(client.unban(target)?, vec![format!("lifted the ban of {target}")])
        }
        PeersCommand::Ban { target, seconds } => {
            let ban = client.ban(target, *seconds)?;
            let line = format!("banned {} until {}", ban.target, date(ban.until_ms));
            Outcome::new(ban, vec![line])
        }
    })
}
