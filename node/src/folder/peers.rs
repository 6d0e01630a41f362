//! What a data folder remembers of peers.

use serde::{Deserialize, Serialize};
use zpu_p2p::{Multiaddr, PeerId, SavedPeers, TimedBan};
use zpu_support::file::{MIB, read_text};

use super::Folder;

/// A multiaddr a line.
const ADDRESSES: &str = "peers.txt";
/// A [`Record`].
const RECORD: &str = "peers.json";
/// Full tables take under 2 MB in either file.
const MAX_SIZE: u64 = 4 * MIB;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    tried: Vec<String>,
    anchors: Vec<String>,
    bans: Vec<Ban>,
}

#[derive(Serialize, Deserialize)]
struct Ban {
    target: String,
    until_ms: u64,
    reason: String,
}

impl Folder {
    fn peer_addresses(&self) -> Vec<Multiaddr> {
        let text = self.load(ADDRESSES, |path| read_text(path, MAX_SIZE)).unwrap_or_default();
        text.lines().filter_map(|line| line.trim().parse().ok()).collect()
    }

    pub(crate) fn save_peer_addresses(&self, peers: &[Multiaddr]) {
        let lines = String::from_iter(peers.iter().map(|peer| format!("{peer}\n")));
        self.save(ADDRESSES, lines.as_bytes());
    }

    pub(crate) fn saved_peers(&self) -> SavedPeers {
        let record =
            self.load(RECORD, |path| Ok(serde_json::from_str(&read_text(path, MAX_SIZE)?)?));
        let Record { tried, anchors, bans } = record.unwrap_or_default();
        let ids = |texts: Vec<String>| texts.iter().filter_map(|text| text.parse().ok()).collect();
        let ban = |ban: Ban| {
            let target = ban.target.parse().ok()?;
            Some(TimedBan { target, until_ms: ban.until_ms, reason: ban.reason })
        };
        SavedPeers {
            addresses: self.peer_addresses(),
            tried: ids(tried),
            anchors: ids(anchors),
            bans: bans.into_iter().filter_map(ban).collect(),
        }
    }

    /// Saves all but the addresses, and says whether it could.
    pub(crate) fn save_peer_record(&self, saved: &SavedPeers) -> bool {
        let texts = |ids: &[PeerId]| ids.iter().map(ToString::to_string).collect();
        let ban = |ban: &TimedBan| Ban {
            target: ban.target.to_string(),
            until_ms: ban.until_ms,
            reason: ban.reason.clone(),
        };
        let record = Record {
            tried: texts(&saved.tried),
            anchors: texts(&saved.anchors),
            bans: saved.bans.iter().map(ban).collect(),
        };
        self.save(RECORD, format!("{:#}\n", serde_json::json!(record)).as_bytes())
    }
}
