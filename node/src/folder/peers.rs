//! What a data folder remembers of peers.

use serde::{Deserialize, Serialize};
use zpu_p2p::{Memory, Multiaddr, PeerId, TimedBan};
use zpu_plumbing::file::{MIB, read_text};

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
    pub(crate) fn known_peers(&self) -> Vec<Multiaddr> {
        let text = self.load(ADDRESSES, |path| read_text(path, MAX_SIZE)).unwrap_or_default();
        text.lines().filter_map(|line| line.trim().parse().ok()).collect()
    }

    pub(crate) fn save_peers(&self, peers: &[Multiaddr]) {
        let lines = String::from_iter(peers.iter().map(|peer| format!("{peer}\n")));
        self.save(ADDRESSES, lines.as_bytes());
    }

    pub(crate) fn peer_memory(&self) -> Memory {
        let record =
            self.load(RECORD, |path| Ok(serde_json::from_str(&read_text(path, MAX_SIZE)?)?));
        let Record { tried, anchors, bans } = record.unwrap_or_default();
        let ids = |texts: Vec<String>| texts.iter().filter_map(|text| text.parse().ok()).collect();
        let ban =
            |ban: Ban| Some(TimedBan::new(ban.target.parse().ok()?, ban.until_ms, ban.reason));
        let mut memory = Memory::default();
        (memory.tried, memory.anchors) = (ids(tried), ids(anchors));
        memory.bans = bans.into_iter().filter_map(ban).collect();
        memory
    }

    /// Says whether it could.
    pub(crate) fn save_peer_memory(&self, memory: &Memory) -> bool {
        let texts = |ids: &[PeerId]| ids.iter().map(ToString::to_string).collect();
        let ban = |ban: &TimedBan| Ban {
            target: ban.target.to_string(),
            until_ms: ban.until_ms,
            reason: ban.reason.clone(),
        };
        let record = Record {
            tried: texts(&memory.tried),
            anchors: texts(&memory.anchors),
            bans: memory.bans.iter().map(ban).collect(),
        };
        self.save(RECORD, format!("{:#}\n", serde_json::json!(record)).as_bytes())
    }
}
