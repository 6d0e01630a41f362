//! The fixture `side-files` of each release from 0.3.0 on: what a node keeps beside its database,
//! and what a wallet keeps of a sheet that it has paid.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use zpu_api::ClientError;
use zpu_consensus::{Address, ChainSpec, Checkpoint, Hash, Params, Pin, Terms};
use zpu_genesis::dev_key;
use zpu_testnet::{FEE, Launch, Node, command, easy_spec};

use crate::{
    fixtures::{keep, releases_with},
    support::*,
};

const FOLDER: &str = "side-files";
const STEWARD: u32 = 9;
const PAY_SHEET: [&str; 5] = ["send", "--dev-account=1", "--batch=sheet.csv", "--yes", "--json"];

/// The wallet's own state goes in `home` too.
fn cli(node: &Node, home: &Path) -> Command {
    let mut cli = command("zpu-cli");
    cli.current_dir(home).env("XDG_DATA_HOME", home).args(["--node", node.api().url()]);
    cli
}

/// One fact or more from each file.
fn summary(node: &Node, replaced: &Hash) -> Result<Value> {
    let api = node.api();
    let status = api.status()?;
    let farm = api.mining()?;
    let rigs: Vec<_> = farm.rigs.iter().map(|rig| (&rig.name, rig.blocks, rig.earned)).collect();
    let replaced_by = match api.transaction(replaced) {
        Err(ClientError::Refused(detail)) => detail.replaced_by,
        other => anyhow::bail!("the replaced payment is given as {other:?}"),
    };
    Ok(json!({
        "best_hash": status.best_hash,
        "final_height": status.final_height,
        "mempool": status.mempool,
        "exclusions": api.tips()?.exclusions,
        "reorganisations": api.reorganisations(0)?.total,
        "rigs": rigs,
        "replaced": replaced,
        "replaced_by": replaced_by,
    }))
}

#[test]
fn pins_accounts_replacements_and_records_open_from_every_release_that_has_them() -> Result<()> {
    for release in releases_with(FOLDER)? {
        let folder = tempfile::tempdir()?;
        let path = |name: &str| folder.path().join(name);
        copy_folder(&release.join(FOLDER), folder.path())?;
        let expected: Value = serde_json::from_slice(&fs::read(path("expected.json"))?)?;
        let params = zpu_genesis::from_toml(&fs::read(path("spec.toml"))?)?;
        let node = Launch::in_folder(&params, &path("data"))?.args(["--bootstrap"]).start()?;
        node.wait("catching up", |status| status.sync == zpu_api::SyncState::Synced)?;

        let again = run(cli(&node, &path("wallet")).args(PAY_SHEET))?.json();
        assert_eq!(again["paid_before"], 2);
        let replaced = serde_json::from_value(expected["replaced"].clone())?;
        assert_eq!(summary(&node, &replaced)?, expected);
    }
    Ok(())
}

/// Writes this release's, inside its folder of fixtures.
pub(crate) fn write(release: &Path) -> Result<()> {
    let steward = Some(dev_address(STEWARD));
    let params = Params::new(ChainSpec { name: FOLDER.into(), steward, ..easy_spec() })?;
    let genesis = params.genesis().hash;
    let mut chain = busy_chain(&params, 3, 1);
    let pin = Pin { height: 3, hash: chain.tip().hash };
    let mut abandoned = chain.clone();
    grow_busy(&mut abandoned, 1, 1, 2);
    grow_busy(&mut chain, 2, 1, 3);

    let mut node = Launch::new(&params)?.holding(&abandoned)?.args(["--bootstrap"]).start()?;
    submit(&node, &chain.blocks()[3..])?;
    node.api().exclude(abandoned.tip().hash)?;
    node.api().submit_checkpoint(&Checkpoint::sign(&dev_key(STEWARD), &genesis, 1, pin))?;

    let home = tempfile::tempdir()?;
    let sheet = format!("address,amount\n{},1.5\n{},2\n", dev_address(3), dev_address(4));
    fs::write(home.path().join("sheet.csv"), sheet)?;
    run(cli(&node, home.path()).args(PAY_SHEET))?.ok();
    let mut rig = cli(&node, home.path());
    rig.args(["mine", "--backend=cpu", "--threads=1", "--max-blocks=2", "--rig=attic"]);
    run(rig.arg("--address").arg(dev_address(5).to_string()))?.ok();

    let with_fee = |fee| {
        dev_key(2).transfer(&genesis, Terms { to: Address([6; 32]), amount: 1, fee, nonce: 0 })
    };
    node.api().submit_transaction(&with_fee(FEE))?;
    node.api().submit_transaction(&with_fee(2 * FEE))?;
    let expected = summary(&node, &with_fee(FEE).id())?;
    node.stop()?;

    let out = release.join(FOLDER);
    keep(&node, &out.join("data"))?;
    copy_folder(home.path(), &out.join("wallet"))?;
    fs::copy(node.launch().spec_file(), out.join("spec.toml"))?;
    Ok(fs::write(out.join("expected.json"), format!("{expected:#}\n"))?)
}
