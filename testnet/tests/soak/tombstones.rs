//! A folder that release 0.2.0 has pruned for long, and that a kill has left with its log.

use anyhow::{Result, ensure};
use rocksdb::{DB, Options};
use zpu_testnet::{ChainBuilder, Launch, easy_params};

/// As many as `--prune 25000` wrote between two flushes. Replayed at once, they take 3 GB.
const DELETIONS: u64 = 6250;
const MAX_MEMORY: u64 = 200_000_000;

#[test]
fn a_log_full_of_nested_deletions_opens_in_little_memory() -> Result<()> {
    let mut chain = ChainBuilder::new(&easy_params());
    let launch = Launch::new(chain.params())?.holding(&chain)?;
    let folder = launch.chain_folder().join("db");
    let options = Options::default().get_options_from_string("track_and_verify_wals=true")?;
    let database = DB::open_cf(&options, &folder, DB::list_cf(&options, &folder)?)?;
    for height in 1..=DELETIONS {
        for column in ["bodies", "undo"] {
            let column = database.cf_handle(column).unwrap();
            database.delete_range_cf(column, [0; 8], height.to_be_bytes())?;
        }
    }
    // This flushes nothing, so the deletions stay in the log.
    drop(database);

    let mut node = launch.start()?;
    let payment = chain.payment(0, zpu_consensus::Address([7; 32]), 1);
    let raw = zpu_consensus::encode(chain.push(vec![payment]));
    node.api().submit_block(raw.clone())?;
    for _ in 0..2 {
        assert_eq!(node.api().raw_block(1)?.raw, raw);
        let memory = node.peak_rss()?;
        ensure!(memory < MAX_MEMORY, "{memory} bytes of memory");
        node.restart()?;
    }
    Ok(())
}
