//! Reading scenarios, right and wrong.

use std::{path::Path, time::Duration};

use super::{
    model::{Action, Scenario},
    read::{parse, read},
};

const NODES: &str = r#"
[[nodes]]
name = "gpu"
max_rate = 20000

[[nodes]]
name = "home"
count = 3
"#;

/// A scenario of a minute, with `settings` above the four nodes and `tables` below them.
fn scenario(settings: &str, tables: &str) -> Result<Scenario, String> {
    parse(&format!("seconds = 60\n{settings}{NODES}{tables}"), Path::new("test.toml"))
}

fn ends(scenario: &Scenario) -> Vec<[usize; 2]> {
    scenario.links.iter().map(|link| link.ends).collect()
}

#[test]
fn each_topology_has_its_links() {
    let links = |settings| ends(&scenario(settings, "").unwrap());
    assert_eq!(links("topology = 'line'"), [[0, 1], [1, 2], [2, 3]]);
    assert_eq!(links("topology = 'star'"), [[0, 1], [0, 2], [0, 3]]);
    assert_eq!(links("").len(), 6);
    assert_eq!(links("topology = 'random'\ndegree = 63").len(), 6);
}

#[test]
fn a_random_graph_has_its_mean_degree_and_follows_its_seed() {
    let links = |seed: u64| {
        let settings = format!("topology = 'random'\ndegree = 4\nseed = {seed}");
        ends(&scenario(&settings, "[[nodes]]\nname = 'more'\ncount = 26").unwrap())
    };
    assert_eq!(links(1).len(), 60);
    assert_eq!(links(1), links(1));
    assert_ne!(links(1), links(2));
}

#[test]
fn listed_links_stand_alone_or_change_a_topology() {
    let listed = "[[links]]\nbetween = ['home', 'gpu']\ndelay_ms = 300";
    assert_eq!(ends(&scenario("", listed).unwrap()), [[0, 1], [0, 2], [0, 3]]);

    let changed =
        scenario("topology = 'line'\ndelay_ms = 20\nbandwidth = '1Mbit'", listed).unwrap();
    let delays: Vec<_> = changed.links.iter().map(|link| link.quality.delay.as_millis()).collect();
    assert_eq!(ends(&changed), [[0, 1], [0, 2], [0, 3], [1, 2], [2, 3]]);
    assert_eq!(delays, [300, 300, 300, 20, 20]);
    assert!(changed.links.iter().all(|link| link.quality.bandwidth.is_some()));
}

#[test]
fn events_happen_by_time_and_a_partition_puts_the_rest_together() {
    let events = "[[events]]\nat = 30\nheal = true\n[[events]]\nat = 2.5\npartition = [['home-2']]";
    let scenario = scenario("", events).unwrap();
    assert_eq!(scenario.events[0].at, Duration::from_millis(2500));
    let Action::Partition(groups) = &scenario.events[0].action else { panic!("no partition") };
    assert_eq!(*groups, [vec![2], vec![0, 1, 3]]);
    assert!(matches!(scenario.events[1].action, Action::Heal));
}

#[test]
fn a_mistake_is_refused_with_its_line_and_the_nearest_word() {
    let in_settings = [
        ("delay = 200", "Did you mean `delay_ms`?"),
        ("topology = 'lien'", "Did you mean `line`?"),
        ("chain = 'regtset'", "Did you mean `regtest`?"),
        ("bandwidth = '10M'", "no bandwidth"),
        ("bandwidth = 10", "expected a string"),
        ("delay_ms = 5000", "from 0 to 1000"),
        ("degree = 3", "only for topology"),
    ];
    for (setting, cause) in in_settings {
        let error = scenario(setting, "").err().unwrap();
        assert!(error.starts_with("line 2,") && error.contains(cause), "{setting}: {error}");
    }

    let in_tables = [
        ("[[nodes]]\nname = 'x'\nmax-rate = 5", "Did you mean `max_rate`?"),
        ("[[nodes]]\nname = 'x'\nmax_rate = 20.500", "whole number"),
        ("[[nodes]]\nname = 'x'\nflags = ['--prnue', '768']", "--prune"),
        ("[[nodes]]\nname = 'x'\nflags = ['--prune', '5']", "at least 768"),
        ("[[nodes]]\nname = 'x'\nflags = ['--bootnodes=a:1']", "leave out --bootnodes"),
        ("[[nodes]]\nname = 'x'\nbinary = './none'", "cannot run"),
        ("[[nodes]]\nname = 'x'\nchain = 'regtest'", "another genesis"),
        ("[[nodes]]\n\nname = 'Home-2'", "another node's name"),
        ("[[nodes]]\n\nname = '=1+1'", "starts with a letter"),
        ("[[nodes]]\ncount = 61\nname = 'x'", "at most 64"),
        ("[[links]]\n\nbetween = ['gpu', 'home-1']", "no links lead from gpu to home-2"),
        ("[[links]]\n\nbetween = ['gpu', 'gpu']", "to itself"),
        ("[[events]]\nat = 1\nstop = 'hmoe-1'", "Did you mean `home-1`?"),
        ("[[events]]\nat = 1\nstart = 'gpu'", "gpu is running"),
        ("[[events]]\nat = 1\nheal = true", "no partition"),
        ("[[events]]\nat = 1\npartition = ['gpu', 'home']", "a list of its own"),
        ("[[events]]\nat = 1\npartition = [['home'], ['home-1']]", "home-1 is in two groups"),
        ("[[events]]\nat = 1\nexpect = 'equals'", "Did you mean `equal`?"),
        ("[[events]]\nat = 55\nload = { tps = 5, seconds = 10 }", "ends with the run"),
        ("[[events]]\nstop = 'gpu'\nat = 61", "from 0 to 60"),
        ("[[events]]\nstop = 'gpu'\nat = nan", "from 0 to 60"),
        ("[[events]]\n\nat = 1", "needs one of"),
        ("[[events]]\n\nat = 1\nstop = 'gpu'\nkill = 'home'", "only one of"),
    ];
    for (tables, cause) in in_tables {
        let error = scenario("", tables).err().unwrap_or_else(|| panic!("{tables} passed"));
        assert!(error.starts_with("line 12,") && error.contains(cause), "{tables}: {error}");
    }
}

#[test]
fn the_shipped_scenarios_are_valid() {
    for name in ["delay", "gpu", "rewrite", "upgrade"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("scenarios/{name}.toml"));
        assert!(read(&path).unwrap().description.is_some());
    }
}
