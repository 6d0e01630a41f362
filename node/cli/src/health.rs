//! `health`: whether the node runs, for a container's health check.

use std::{fs, path::Path, time::Duration};

use anyhow::Result;
use serde::Deserialize;
use zpu_support::{
    file::{MIB, read},
    flags,
};

use crate::{access::Access, output::Outcome};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The part of a running node's `node.json` that says where its API is.
#[derive(Deserialize)]
struct Running {
    api: String,
}

pub(crate) fn run(access: &Access) -> Result<Outcome> {
    // The route needs no token, so the check must not fail for a file that it may not read.
    let mut access = Access { api_token_file: None, node_tokens: Vec::new(), ..access.clone() };
    if access.node.is_empty()
        && let Some(data_dir) = flags::variable("ZPU_DATA_DIR")
    {
        access.node.extend(api_of_only_node(Path::new(&data_dir)));
    }
    let client = access.client()?.with_timeout(TIMEOUT);
    Ok(Outcome::new(client.health()?, vec![format!("the node at {} runs", client.url())]))
}

/// The URL of the node that runs in this data folder, unless there is none or several.
fn api_of_only_node(data_dir: &Path) -> Option<String> {
    let running_in = |chain: fs::DirEntry| {
        serde_json::from_slice(&read(&chain.path().join("node.json"), MIB).ok()?).ok()
    };
    let nodes: Vec<Running> =
        fs::read_dir(data_dir).ok()?.flatten().filter_map(running_in).collect();
    let [node] = &nodes[..] else { return None };
    Some(node.api.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:"))
}
