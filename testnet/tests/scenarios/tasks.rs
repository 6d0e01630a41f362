//! A node that loses one of its tasks.

use zpu_testnet::Launch;

use crate::support::*;

#[test]
fn killing_any_task_ends_the_node_with_its_name_and_the_data_opens_again() -> Result<()> {
    let launch = Launch::new(&quick_params())?
        .args(["--bootstrap", "--log-level=debug", "--stratum=127.0.0.1:0", "--prune=1000"])
        .mining(0);
    let mut node = launch.clone().start()?;
    node.wait_height(2)?;
    node.stop()?;
    let log = node.log();
    let names = log.lines().filter_map(|line| Some(line.split_once("started the task ")?.1));
    let names: Vec<_> = names.collect();
    assert!(
        ["network", "sync", "relay", "api", "stratum"].iter().all(|name| names.contains(name)),
        "{names:?}"
    );

    for name in names {
        let mut doomed = launch.clone().args(["--kill-task", name]).spawn()?;
        assert_eq!(doomed.wait_exit()?.code(), Some(1), "{name}");
        assert!(
            doomed.log().contains(&format!("error: the task {name} panicked")),
            "{}",
            doomed.log_ending()
        );
        audit(&launch)?;
    }
    let mut doomed = launch.clone().args(["--kill-task", "pool-thread"]).spawn()?;
    assert_eq!(doomed.wait_exit()?.code(), Some(1));
    assert_mentions(doomed.log().lines().last().unwrap(), &["error: the thread pool-"]);
    node.restart()?;
    node.wait_height(node.api().status()?.height + 2).map(drop)
}
