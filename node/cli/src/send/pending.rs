//! `pending`: what waits for a block, and why.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use zpu_api::{Client, TransactionStatus, Transfer};
use zpu_consensus::Address;
use zpu_wallet::{
    view::{Holder, Obstacle, Place},
    viewer::{Question, Viewer},
};

use crate::{
    output::{Outcome, headed_table, zpu},
    query::{describe, warn_if_behind},
};

#[derive(Serialize)]
struct Waiting {
    #[serde(flatten)]
    transfer: Transfer,
    status: TransactionStatus,
    /// What holds it up, and the way out.
    held_up_by: Option<String>,
}

impl Waiting {
    fn new(holder: &Holder, obstacle: Option<&Obstacle>) -> Self {
        let status = match holder.place {
            Place::Waiting(status) => status,
            Place::Mined(_) => TransactionStatus::Confirmed,
        };
        let transfer = Transfer::new(holder.payment.id(), &holder.payment);
        Self { transfer, status, held_up_by: obstacle.map(Obstacle::to_string) }
    }

    fn row(&self, address: &Address) -> [String; 6] {
        let Transfer { id, from, to, amount, fee, nonce, .. } = self.transfer;
        let what = if from == *address { format!("to {to}") } else { format!("from {from}") };
        let status = if self.held_up_by.is_some() { "held up" } else { describe(self.status) };
        [nonce.to_string(), zpu(amount), zpu(fee), what, id.to_string(), status.into()]
    }
}

pub(crate) fn run(client: &Client, address: &Address) -> Result<Outcome> {
    let status = warn_if_behind(client)?;
    let mut viewer = Viewer::new(status.genesis_hash, *address);
    let view = viewer.look(client, &Question::default())?;
    let obstacles = view.obstacles();
    let outgoing: Vec<_> = view
        .waiting()
        .map(|holder| Waiting::new(holder, obstacles.get(&holder.payment.nonce)))
        .collect();
    let incoming: Vec<_> =
        viewer.incoming(client)?.iter().map(|holder| Waiting::new(holder, None)).collect();

    let head = ["nonce", "amount", "fee", "what", "transaction", "status"];
    let rows = outgoing.iter().chain(&incoming).map(|waiting| waiting.row(address));
    let mut lines = if outgoing.is_empty() && incoming.is_empty() {
        vec!["no payment waits".into()]
    } else {
        headed_table(head, rows)
    };
    let mut previous = None;
    for (nonce, obstacle) in &obstacles {
        if previous != Some(obstacle) {
            lines.push(format!("from nonce {nonce} on, {obstacle}"));
        }
        previous = Some(obstacle);
    }
    let json =
        json!({ "next_nonce": view.next_nonce(), "outgoing": outgoing, "incoming": incoming });
    Ok(Outcome::new(json, lines))
}
