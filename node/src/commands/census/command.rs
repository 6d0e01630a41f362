//! The flags of `census`, and its run.

use std::{
    io::Write,
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, bail};
use serde_json::json;
use zpu_consensus::Params;
use zpu_p2p::{
    CensusConfig, PeerAddress, take_census,
    wire::{Offer, StatusMessage},
};
use zpu_support::durable;

use super::{
    rows::rows,
    sheet,
    summary::Summary,
    table,
    zone::{DomainName, Zone},
};
use crate::{
    clock,
    commands::report::Report,
    multiaddr::port_of,
    settings::{PEER_PORT, Settings, Usage},
    stop::Stop,
};

#[derive(clap::Args)]
pub(crate) struct Census {
    /// Also write a row for each node to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Print the best nodes as the DNS zone of this name, in place of the table
    #[arg(long, value_name = "NAME")]
    zone: Option<DomainName>,
    /// Write the zone to this file, and print the table
    #[arg(long, value_name = "FILE", requires = "zone")]
    zone_file: Option<PathBuf>,
    /// The host that serves the zone [default: ns beside NAME, as ns.example.org]
    #[arg(long, value_name = "HOST", requires = "zone")]
    name_server: Option<DomainName>,
    /// The port of the nodes in the zone's A and AAAA records [default: the first bootnode's]
    #[arg(long, value_name = "PORT", requires = "zone")]
    zone_port: Option<u16>,
    /// The most dials in a second, from 1 to 100
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100))]
    rate: u32,
}

impl Census {
    pub(crate) async fn run(self, settings: &Settings, stop: &Stop) -> anyhow::Result<Report> {
        let params = settings.params()?;
        let bootnodes = settings.bootnodes_for(&params)?;
        let Some(first_bootnode) = bootnodes.first() else {
            bail!(Usage("a census needs a node to begin at: give --bootnodes ADDR".into()));
        };
        let zone = self.zone(first_bootnode)?;
        for file in self.csv.iter().chain(&self.zone_file) {
            check_folder_of(file)?;
        }

        let began = Instant::now();
        let config = CensusConfig {
            genesis: params.genesis().hash,
            bootnodes,
            rate: NonZeroU32::new(self.rate).context("the rate is 0")?,
            status: own_status(&params),
        };
        let census = tokio::select! {
            census = take_census(config) => census?,
            () = stop.asked() => bail!("interrupted"),
        };
        if census.nodes.is_empty() {
            bail!("no node has answered: {}", census.bootnode_errors.join("; "));
        }
        for error in &census.bootnode_errors {
            tracing::warn!("{error}");
        }
        if census.is_cut_short {
            tracing::warn!("peers name more nodes than a census keeps, so some are left out");
        }

        let summary = Summary::new(&census, &params, began.elapsed());
        let rows = rows(&census, &params, summary.next_upgrade);
        let summary = summary.counting(&rows);
        if let Some(file) = &self.csv {
            write(file, &sheet::to_csv(&rows)?)?;
        }
        let mut text = table::to_text(&rows, &summary);
        let mut json = json!({ "summary": summary, "nodes": rows });
        if let Some(zone) = zone {
            let records = zone.to_text(&rows, &summary, clock::unix_ms() / 1000)?;
            json["zone"] = records.as_str().into();
            match &self.zone_file {
                Some(file) => write(file, records.as_bytes())?,
                None => text = records,
            }
        }
        Ok(Report { text, json, passed: true })
    }

    fn zone(&self, first_bootnode: &PeerAddress) -> Result<Option<Zone>, Usage> {
        let Some(name) = self.zone.clone() else { return Ok(None) };
        let bootnode_port = port_of(first_bootnode.multiaddr());
        let port = self.zone_port.or(bootnode_port).unwrap_or(PEER_PORT);
        Zone::new(name, self.name_server.clone(), port).map(Some)
    }
}

/// The status that the census sends. It is a newcomer's with nothing to offer, so that no node's
/// sync or clock depends on it.
fn own_status(params: &Params) -> StatusMessage {
    StatusMessage {
        status: params.genesis().into(),
        offer: Offer { services: 0, earliest_body: 0, has_caught_up: false },
        clock_ms: None,
        upgrades: None,
    }
}

/// A mistyped path should not cost a whole walk.
fn check_folder_of(file: &Path) -> Result<(), Usage> {
    if file.is_dir() {
        return Err(Usage(format!("{} is a folder: name a file", file.display())));
    }
    if !durable::folder_of(file).is_ok_and(|folder| folder.is_dir()) {
        return Err(Usage(format!("cannot write {}: its folder does not exist", file.display())));
    }
    Ok(())
}

/// A server that reads the file meanwhile gets the old one or the new one, and never a part. It
/// runs as another user, so the file must not be private.
fn write(file: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let replace = || {
        let mut draft = durable::readable_draft(file)?;
        draft.write_all(bytes)?;
        durable::install(draft, file)
    };
    replace().with_context(|| format!("cannot write {}", file.display()))?;
    Ok(())
}
