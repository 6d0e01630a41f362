//! Limits on files, full disks, foreign folders and damage.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::Context;
use zpu_api::ErrorCode;
use zpu_consensus::{ChainSpec, Params, encode};
use zpu_testnet::{ChainBuilder, Launch, Node, easy_params, easy_spec};

use crate::support::*;

#[test]
fn a_full_sync_needs_no_more_than_256_open_files() -> Result<()> {
    let chain = busy_chain(&easy_params(), 2500, 2);
    let source = node_with(&chain)?;
    let node = Launch::new(chain.params())?.through(after("ulimit -n 256")).joining(&source);
    let node = node.start()?;
    node.wait_tip(&chain.tip().hash)?;
    assert_eq!(audit(node.launch())?, audit(source.launch())?);
    Ok(())
}

/// Checks that `victim` exits with `words` before it has the source's chain, and gets all of it
/// after `repair`.
fn exits_and_resumes(
    victim: Launch,
    words: &[&str],
    repair: impl FnOnce(Launch) -> Result<Launch>,
) -> Result<()> {
    let chain = busy_chain(victim.params(), 2500, 4);
    let source = node_with(&chain)?;
    let victim = victim.joining(&source);
    let mut node = victim.clone().start()?;
    assert_eq!(node.wait_exit()?.code(), Some(1), "{}", node.log_ending());
    assert_mentions(node.log().lines().last().unwrap(), words);
    assert!(!node.log().contains("banned"));

    let node = repair(victim)?.start()?;
    node.wait_tip(&chain.tip().hash)?;
    assert_eq!(audit(node.launch())?, audit(source.launch())?);
    Ok(())
}

/// A small disk in memory. It is mounted in the namespace of a process that ends with its stdin,
/// so that nothing is left mounted.
struct SmallDisk {
    holder: Child,
    path: PathBuf,
}

impl SmallDisk {
    const SIZE: usize = 64 << 20;

    /// `None` where users may not mount.
    fn mount(folder: &Path) -> Option<Self> {
        let script = format!(
            "mount -t tmpfs -o size={} tmpfs \"$0\" && echo && while read -r size; do mount -o remount,size=$size \"$0\"; done",
            Self::SIZE
        );
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(folder);
        let holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let path = format!("/proc/{}/root{}", holder.id(), folder.display()).into();
        let mut disk = Self { holder, path };
        BufReader::new(disk.holder.stdout.take()?).lines().next().map(|_| disk)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = self.holder.wait();
    }
}

const CANNOT_MOUNT: &str = "this user cannot mount a tmpfs with unshare";

#[test]
#[ignore = "needs the right to mount; scripts/test runs it where there is one"]
fn mounting_a_nearly_full_disk_is_a_warning_until_there_is_room() -> Result<()> {
    let mount_point = tempfile::tempdir()?;
    let mut disk = SmallDisk::mount(mount_point.path()).context(CANNOT_MOUNT)?;
    let launch = Launch::new(&easy_params())?;
    fs::create_dir(launch.chain_folder())?;
    std::os::unix::fs::symlink(&disk.path, database(&launch))?;
    let node = launch.start()?;
    assert_mentions(&wait_warning(&node, "disk")?, &["MB are free"]);
    writeln!(disk.holder.stdin.as_mut().unwrap(), "4g")?;
    wait_cleared(&node, "disk")
}

#[test]
#[ignore = "needs the right to mount; scripts/test runs it where there is one"]
fn mounting_a_disk_without_room_for_the_pool_refuses_payments_until_there_is() -> Result<()> {
    let mount_point = tempfile::tempdir()?;
    let disk = SmallDisk::mount(mount_point.path()).context(CANNOT_MOUNT)?;
    let launch = Launch::new(&easy_params())?;
    std::os::unix::fs::symlink(&disk.path, launch.chain_folder())?;
    let node = launch.start()?;
    let ballast = disk.path.join("ballast");
    assert!(fs::write(&ballast, vec![1; SmallDisk::SIZE]).is_err());
    let payment = ChainBuilder::new(&easy_params()).payment(0, dev_address(1), 1);
    assert_eq!(
        node.api().submit_transaction(&payment).unwrap_err().code(),
        Some(&ErrorCode::DiskFull)
    );
    assert_eq!(node.api().status()?.mempool, 0);
    fs::remove_file(ballast)?;
    node.api().submit_transaction(&payment)?;
    Ok(())
}

#[test]
#[ignore = "needs the right to mount; scripts/test runs it where there is one"]
fn mounting_a_full_disk_is_a_clear_exit_and_the_node_resumes_with_room() -> Result<()> {
    let mount_point = tempfile::tempdir()?;
    let disk = SmallDisk::mount(mount_point.path()).context(CANNOT_MOUNT)?;
    let launch = Launch::new(&easy_params())?;
    let ballast = disk.path.join("ballast");
    std::os::unix::fs::symlink(&disk.path, launch.chain_folder())?;
    fs::write(&ballast, vec![1; SmallDisk::SIZE - (3 << 20)])?;
    exits_and_resumes(launch, &["the disk is full", "Make room"], |launch| {
        fs::remove_file(ballast)?;
        Ok(launch)
    })
}

#[test]
#[ignore = "needs the right to mount; scripts/test runs it where there is one"]
fn mounting_a_small_disk_db_check_says_how_much_room_it_needs_and_needs_no_more() -> Result<()> {
    let mount_point = tempfile::tempdir()?;
    let disk = SmallDisk::mount(mount_point.path()).context(CANNOT_MOUNT)?;
    let launch = Launch::new(&easy_params())?;
    std::os::unix::fs::symlink(&disk.path, launch.chain_folder())?;
    let launch = launch.holding(&busy_chain(&easy_params(), 500, 8))?;
    let ballast = disk.path.join("ballast");
    let leave = |mb: u64| -> Result<()> {
        fs::write(&ballast, [])?;
        let room = rustix::fs::statvfs(&disk.path)?;
        let free = room.f_bavail * room.f_frsize;
        Ok(fs::write(&ballast, vec![1; (free - mb * 1_000_000) as usize])?)
    };
    leave(3)?;
    let refused = run(launch.command().args(["db", "check"]))?;
    refused.fails(1, &["MB of room", "MB are free"]);
    let needed = refused.stderr.split(" needs ").nth(1).and_then(|rest| rest.split(' ').next());
    leave(needed.context("no figure")?.parse::<u64>()? + 1)?;
    assert_mentions(run(launch.command().args(["db", "check"]))?.ok(), &["sound"]);
    Ok(())
}

#[test]
fn db_check_names_the_first_write_that_failed() -> Result<()> {
    // Four commits, so that one follows a flush that has failed.
    let mut chain = ChainBuilder::new(&easy_params());
    let launch = Launch::new(&easy_params())?.holding(chain.grow(6200))?;
    let launch = launch.through(after("trap '' XFSZ && ulimit -f 400"));
    let check = run(launch.command().args(["db", "check", "--write-buffers", "200000"]))?;
    check.fails(1, &["File too large"]);
    Ok(())
}

#[test]
fn a_failed_write_is_a_clear_exit_and_marks_no_block_invalid() -> Result<()> {
    let launch = Launch::new(&easy_params())?.through(after("trap '' XFSZ && ulimit -f 2048"));
    exits_and_resumes(launch, &["File too large"], |launch| Ok(launch.through(after("true"))))
}

/// Checks that the node refuses its folder without changing it, and that the command which it
/// suggests lets it start with its old identity.
fn refused_untouched(launch: &Launch, peer_id: &str, values: [&str; 2]) -> Result<()> {
    let before = files(&launch.chain_folder())?;
    let ran = refused(launch, &[])?;
    ran.fails(1, &values);
    assert!(files(&launch.chain_folder())? == before);

    let suggestion = ran.stderr.split('`').nth(1).unwrap().strip_prefix("zpu-node ").unwrap();
    run(zpu_testnet::command("zpu-node").args(shlex::split(suggestion).unwrap()))?.ok();
    let status = launch.clone().start()?.api().status()?;
    assert_eq!((status.height, &*status.peer_id), (0, peer_id));
    Ok(())
}

fn stopped_node() -> Result<Node> {
    let mut node = node_with(&busy_chain(&easy_params(), 3, 1))?;
    node.stop()?;
    Ok(node)
}

#[test]
fn a_folder_of_another_chain_is_refused_untouched() -> Result<()> {
    let node = stopped_node()?;
    let namesake = Params::new(ChainSpec { tail_reward: 1, ..easy_spec() })?;
    let hashes = [&easy_params(), &namesake].map(|it| it.genesis().hash.to_string());
    let launch = Launch::in_folder(&namesake, node.launch().folder())?;
    refused_untouched(&launch, node.peer_id(), [&hashes[0], &hashes[1]])
}

#[test]
fn a_folder_of_a_newer_format_is_refused_untouched() -> Result<()> {
    let node = stopped_node()?;
    let label = database(node.launch()).join("ZPU");
    let text = fs::read_to_string(&label)?;
    let ours = text.lines().next().unwrap();
    fs::write(&label, text.replace(ours, "format 999"))?;
    refused_untouched(node.launch(), node.peer_id(), ["format 999", ours])
}

/// Reads everything through the API. Says whether the node refused to start or to answer.
fn serves_only_the_truth(launch: &Launch, chain: &ChainBuilder, logged_from: u64) -> Result<bool> {
    let mut node = launch.clone().spawn()?;
    if node.wait_started().is_err() {
        assert_eq!(node.wait_exit()?.code(), Some(1), "{}", node.log_ending());
        assert_mentions(node.log().lines().last().unwrap(), &["damaged", "db reset"]);
        return Ok(true);
    }
    let Ok(status) = node.api().status() else { return Ok(true) };
    // The end of the write-ahead log may be lost, as in a power cut.
    assert!(status.height >= logged_from);
    if status.best_hash != chain.tip().hash {
        assert_mentions(&wait_warning(&node, "lost_blocks")?, &["was at height 40"]);
    }
    let mut errors = Vec::new();
    for (block, height) in chain.blocks().iter().zip(1..=status.height) {
        match node.api().raw_block(height) {
            Ok(served) => assert_eq!(served.raw, encode(block)),
            Err(error) => errors.push(error),
        }
    }
    for (address, account) in chain.accounts().filter(|_| status.best_hash == chain.tip().hash) {
        match node.api().account(&address) {
            Ok(it) => assert_eq!((it.balance, it.nonce), (account.balance, account.nonce)),
            Err(error) => errors.push(error),
        }
    }
    assert!(errors.iter().all(|error| error.code() != Some(&ErrorCode::NotFound)), "{errors:?}");
    Ok(!errors.is_empty())
}

#[test]
fn a_damaged_file_gives_a_clear_error_and_never_wrong_data() -> Result<()> {
    const TABLED: usize = 30;
    let mut chain = busy_chain(&easy_params(), TABLED as u64, 2);
    let mut template = node_with(&chain)?;
    grow_busy(&mut chain, 10, 2, 1);
    submit(&template, &chain.blocks()[TABLED..])?;
    template.kill()?;

    let launch = Launch::new(chain.params())?;
    let mut detected = BTreeMap::new();
    for (name, whole) in files(&database(template.launch()))? {
        let text = name.to_string_lossy();
        let informative = ["LOG", "OPTIONS", "IDENTITY"].iter().any(|it| text.starts_with(it));
        if whole.is_empty() || informative {
            continue;
        }
        let mut flipped = whole.clone();
        flipped[whole.len().min(400) / 8] ^= 0x10;
        let halved = whole[..whole.len() / 2].to_vec();
        for (how, bytes) in [("flipped", Some(flipped)), ("halved", Some(halved)), ("lost", None)] {
            println!("{text} {how}");
            copy_folder(&database(template.launch()), &database(&launch))?;
            let path = database(&launch).join(&name);
            bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))?;
            let check = run(launch.command().args(["db", "check"]))?;
            let noticed = serves_only_the_truth(&launch, &chain, TABLED as u64)?;
            if check.code != Some(0) || noticed {
                check.fails(1, &["damaged", "db reset"]);
            } else if !text.ends_with(".log") {
                assert_mentions(check.ok(), &[&chain.tip().hash.to_string()]);
            }
            *detected.entry(how).or_insert(0) += usize::from(noticed);
        }
    }
    assert!(detected.len() == 3 && detected.values().all(|files| *files >= 3), "{detected:?}");
    Ok(())
}

#[test]
fn damaged_side_files_are_named_or_done_without() -> Result<()> {
    let mut node = stopped_node()?;
    let folder = node.launch().chain_folder();
    for name in ["peers.txt", "mempool.bin", "node.json"] {
        fs::write(folder.join(name), b"\xff\x00rubbish")?;
    }
    node.restart()?;
    assert_eq!(node.api().status()?.height, 3);
    node.stop()?;
    fs::write(folder.join("peer.key"), "abc")?;
    refused(node.launch(), &[])?.fails(1, &["peer.key", "64 hex digits"]);
    Ok(())
}
