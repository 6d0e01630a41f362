//! The statistics of a real node: for a folder that had none, after a reorganisation, and as CSV.

use anyhow::Result;
use serde_json::json;
use zpu_api::Period;
use zpu_consensus::{Address, ChainSpec, Params, Upgrade, encode};
use zpu_testnet::{ChainBuilder, FEE, Launch, easy_spec, wait_until};

use crate::http::Api;

const FIRST_MINER: Address = Address([1; 32]);
const SECOND_MINER: Address = Address([2; 32]);
const PAYEE: Address = Address([7; 32]);

fn csv(api: &Api, route: &str) -> Result<Vec<String>> {
    let request = ureq::get(format!("{}{route}", api.node.api().url()));
    let mut reply = request.config().proxy(None).build().call()?;
    assert_eq!(reply.headers()["content-type"], "text/csv; charset=utf-8");
    Ok(reply.body_mut().read_to_string()?.lines().map(String::from).collect())
}

#[test]
fn statistics_are_built_for_a_folder_and_follow_a_reorganisation() -> Result<()> {
    let upgrade = Upgrade { height: 50, block_time_ms: Some(500), ..Upgrade::default() };
    let spec = ChainSpec { halving_interval: 20, upgrades: vec![upgrade], ..easy_spec() };
    let params = Params::new(spec)?;
    // Genesis is on a whole minute, so the minutes hold 2, 3 and 3 blocks.
    let mut chain = ChainBuilder::new(&params);
    chain.set_spacing_ms(20_000).set_miner(FIRST_MINER).grow(6);
    let mut rival = chain.clone();
    chain.push(vec![chain.payment(0, PAYEE, 5), chain.payment(1, PAYEE, 5)]);
    chain.set_miner(SECOND_MINER).grow(1);
    let api = Api::of(Launch::new(&params)?.holding(&chain)?.start()?, &[])?;
    let client = api.node.api();
    wait_until("the count", || client.stats().is_ok_and(|stats| !stats.coverage.building))?;

    let stats = api.get("/v1/stats")?;
    assert_eq!(stats["supply"], "1000008000000000");
    assert_eq!((&stats["accounts"], &stats["reward"]), (&json!(13), &json!("1000000000")));
    let halving = json!({ "height": 21, "reward": "500000000", "block_time_s": 1.0 });
    let upgrade = json!({ "height": 50, "reward": "250000000", "block_time_s": 0.5 });
    assert_eq!((&stats["next_halving"], &stats["next_upgrade"]), (&halving, &upgrade));
    let points = &api.get("/v1/stats/series?period=all")?["points"];
    assert_eq!((&points[0]["blocks"], &points[0]["block_time_s"]), (&json!(2), &json!(20.0)));
    let last = json!({
        "start_ms": params.genesis_timestamp_ms + 120_000, "blocks": 3, "height": 8, "work": "3",
        "attempts_per_s": 0.05, "difficulty": 1.0, "block_time_s": 20.0, "payments": 2,
        "fees": (2 * FEE).to_string(), "supply": "1000008000000000",
    });
    assert_eq!(points[2], last);
    let miners = api.get("/v1/stats/miners?period=hour&limit=1")?;
    let first = json!([{ "address": FIRST_MINER, "blocks": 7, "share": 0.875, "majority": true }]);
    assert_eq!((&miners["miners"], &miners["other_blocks"]), (&first, &json!(1)));
    assert_eq!(api.get("/v1/stats/accounts?limit=100")?["largest"][12]["address"], json!(PAYEE));

    let series = csv(&api, "/v1/stats/series?period=all&format=csv")?;
    assert_eq!(series[3], "2026-01-01 00:02:00,1767225720000,3,8,3,0.05,1,20,2,0.002,10000080");
    let miners = csv(&api, "/v1/stats/miners?format=csv&limit=1")?;
    assert_eq!(
        miners,
        ["address,blocks,share", &format!("{FIRST_MINER},7,0.875"), "others,1,0.125"]
    );
    assert!(
        csv(&api, "/v1/stats/accounts?format=csv")?[13].starts_with(&format!("{PAYEE},0.0000001,"))
    );

    rival.set_miner(SECOND_MINER).grow(6);
    for block in &rival.blocks()[6..] {
        client.submit_block(encode(block))?;
    }
    wait_until("the new tip", || client.stats().is_ok_and(|stats| stats.height == 12))?;
    assert_eq!(client.largest_accounts(1)?.accounts, Some(12));
    let shares = client.miner_shares(Period::Month, 20)?.miners;
    assert!(shares.iter().all(|miner| miner.blocks == 6 && !miner.majority), "{shares:?}");
    let points = client.series(Period::Hour)?.points;
    assert_eq!(points.len(), 60);
    assert!(points.iter().all(|point| point.payments == Some(0)));
    assert_eq!(points.iter().map(|point| point.blocks).sum::<u64>(), 12);
    Ok(())
}
