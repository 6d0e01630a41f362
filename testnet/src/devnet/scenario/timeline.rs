//! The `[[events]]` of a scenario. They are walked through in order, so that one which could not
//! happen, such as stopping a node that is not running, is found before the run.

use std::{collections::BTreeMap, time::Duration};

use toml::Spanned;

use super::{
    file::{EventTable, LoadTable, Names},
    mistake::{Checked, Mistake, within},
    model::{Action, Event, Expectation, Expected, Load, NodePlan},
    nodes::{check_rate, find},
};
use crate::devnet::{chain, load::MAX_TPS};

const DEFAULT_WITHIN: Duration = Duration::from_secs(10);
const MAX_WITHIN_S: f64 = 3600.0;
const ACTIONS: &str =
    "`start`, `stop`, `kill`, `max_rate`, `partition`, `heal`, `load` and `expect`";

/// The events by time. Those of one time keep the order of the file.
pub(super) fn plan(tables: &[EventTable], nodes: &[NodePlan], end_s: f64) -> Checked<Vec<Event>> {
    let mut tables: Vec<&EventTable> = tables.iter().collect();
    tables.sort_by(|one, other| one.at.get_ref().total_cmp(other.at.get_ref()));
    let mut timeline = Timeline {
        nodes,
        end_s,
        is_running: nodes.iter().map(|node| !node.is_stopped).collect(),
        is_partitioned: false,
    };
    tables.into_iter().map(|table| timeline.step(table)).collect()
}

/// The network as the events so far leave it.
struct Timeline<'a> {
    nodes: &'a [NodePlan],
    end_s: f64,
    is_running: Vec<bool>,
    is_partitioned: bool,
}

/// An action, and the same in words.
type Described = (Action, String);

impl Timeline<'_> {
    fn step(&mut self, table: &EventTable) -> Checked<Event> {
        let at_s = within("at", &table.at, 0.0..=self.end_s)?;
        check_has_one_action(table)?;
        let (action, description) = if let Some(names) = &table.start {
            (Action::Start(self.start(names)?), format!("start {}", listed(names)))
        } else if let Some(names) = &table.stop {
            (Action::Stop(self.stop(names)?), format!("stop {}", listed(names)))
        } else if let Some(names) = &table.kill {
            (Action::Kill(self.stop(names)?), format!("kill {}", listed(names)))
        } else if let Some(rates) = &table.max_rate {
            self.set_rates(rates)?
        } else if let Some(groups) = &table.partition {
            self.partition(groups)?
        } else if let Some(heal) = &table.heal {
            self.heal(heal)?
        } else if let Some(load) = &table.load {
            self.load(load, at_s)?
        } else if let Some(expected) = &table.expect {
            self.expect(expected, table)?
        } else {
            return Err(Mistake::at(&table.at, format!("this event needs one of {ACTIONS}")));
        };
        Ok(Event { at: Duration::from_secs_f64(at_s), action, description })
    }

    /// The nodes that `names` stand for, none of them twice.
    fn find_all(&self, names: &Spanned<Names>) -> Checked<Vec<usize>> {
        let mut found = Vec::new();
        for name in names.get_ref().as_slice() {
            for node in find(self.nodes, names, name)? {
                if found.contains(&node) {
                    return Err(self.mistake_about(node, names, "is named twice"));
                }
                found.push(node);
            }
        }
        if found.is_empty() {
            return Err(Mistake::at(names, "this list names no node"));
        }
        Ok(found)
    }

    fn find_running(&self, names: &Spanned<Names>) -> Checked<Vec<usize>> {
        let found = self.find_all(names)?;
        match found.iter().find(|&&node| !self.is_running[node]) {
            Some(&node) => Err(self.mistake_about(node, names, "is not running at that time")),
            None => Ok(found),
        }
    }

    fn mistake_about<T>(&self, node: usize, place: &Spanned<T>, trouble: &str) -> Mistake {
        Mistake::at(place, format!("{} {trouble}", self.nodes[node].name))
    }

    fn start(&mut self, names: &Spanned<Names>) -> Checked<Vec<usize>> {
        let found = self.find_all(names)?;
        for &node in &found {
            if self.is_running[node] {
                let trouble = "is running at that time. A node with `stopped = true` starts late";
                return Err(self.mistake_about(node, names, trouble));
            }
            self.is_running[node] = true;
        }
        Ok(found)
    }

    fn stop(&mut self, names: &Spanned<Names>) -> Checked<Vec<usize>> {
        let found = self.find_running(names)?;
        for &node in &found {
            self.is_running[node] = false;
        }
        Ok(found)
    }

    fn set_rates(&self, table: &Spanned<BTreeMap<String, f64>>) -> Checked<Described> {
        let mut rates: Vec<(usize, f64)> = Vec::new();
        let mut words = Vec::new();
        for (name, &rate) in table.get_ref() {
            check_rate(rate).map_err(|cause| Mistake::at(table, cause))?;
            for node in find(self.nodes, table, name)? {
                if rates.iter().any(|(other, _)| *other == node) {
                    return Err(self.mistake_about(node, table, "is named twice"));
                }
                rates.push((node, rate));
            }
            words.push(format!("{name} to {rate}"));
        }
        if rates.is_empty() {
            return Err(Mistake::at(table, "name a node, as in max_rate = { gpu = 5000 }"));
        }
        Ok((Action::SetRates(rates), format!("set the rate of {}", words.join(", "))))
    }

    fn partition(&mut self, listed_groups: &Spanned<Vec<Spanned<Names>>>) -> Checked<Described> {
        let mut rest: Vec<usize> = (0..self.nodes.len()).collect();
        let mut groups = Vec::new();
        let mut words = Vec::new();
        for names in listed_groups.get_ref() {
            if matches!(names.get_ref(), Names::One(_)) {
                let cause = "each group is a list of its own, as in [[\"a\", \"b\"], [\"c\"]]";
                return Err(Mistake::at(names, cause));
            }
            let group = self.find_all(names)?;
            if let Some(&node) = group.iter().find(|node| !rest.contains(node)) {
                return Err(self.mistake_about(node, names, "is in two groups"));
            }
            rest.retain(|node| !group.contains(node));
            groups.push(group);
            words.push(listed(names));
        }
        if !rest.is_empty() {
            groups.push(rest);
            words.push("the rest".into());
        }
        if groups.len() < 2 {
            return Err(Mistake::at(
                listed_groups,
                "all nodes are in one group, so nothing is cut",
            ));
        }
        self.is_partitioned = true;
        Ok((Action::Partition(groups), format!("partition {}", words.join(" | "))))
    }

    fn heal(&mut self, heal: &Spanned<bool>) -> Checked<Described> {
        if !heal.get_ref() {
            return Err(Mistake::at(heal, "`heal = false` does nothing: take the event out"));
        }
        if !self.is_partitioned {
            return Err(Mistake::at(heal, "there is no partition to heal at that time"));
        }
        self.is_partitioned = false;
        Ok((Action::Heal, "heal".into()))
    }

    fn load(&self, table: &Spanned<LoadTable>, at_s: f64) -> Checked<Described> {
        let LoadTable { tps, seconds, .. } = *table.get_ref();
        let node = match &table.get_ref().node {
            None => 0,
            Some(name) => match find(self.nodes, table, name)?[..] {
                [node] => node,
                _ => return Err(Mistake::at(table, format!("name one node, such as {name}-1"))),
            },
        };
        if !self.is_running[node] {
            return Err(self.mistake_about(node, table, "is not running at that time"));
        }
        if !chain::has_dev_accounts(&self.nodes[node].params) {
            return Err(Mistake::at(table, "a load needs a chain with the allocations of `dev`"));
        }
        if !(1..=MAX_TPS).contains(&tps) {
            return Err(Mistake::at(table, format!("`tps` is from 1 to {MAX_TPS}, not {tps}")));
        }
        if seconds == 0 || at_s + seconds as f64 > self.end_s {
            return Err(Mistake::at(table, "a load lasts a second or more, and ends with the run"));
        }
        let name = &self.nodes[node].name;
        let words = format!("send {tps} payments a second to {name} for {seconds} s");
        Ok((Action::Load(Load { node, tps, seconds }), words))
    }

    fn expect(&self, expected: &Spanned<Expected>, table: &EventTable) -> Checked<Described> {
        let nodes = match &table.among {
            Some(names) => self.find_running(names)?,
            None => (0..self.nodes.len()).filter(|&node| self.is_running[node]).collect(),
        };
        if nodes.len() < 2 {
            return Err(Mistake::at(expected, "it takes two running nodes to compare tips"));
        }
        let limit = match &table.within {
            Some(seconds) => {
                Duration::from_secs_f64(within("within", seconds, 1.0..=MAX_WITHIN_S)?)
            }
            None => DEFAULT_WITHIN,
        };
        let whom = table.among.as_ref().map_or("all".into(), listed);
        let seconds = limit.as_secs_f64();
        let expected = *expected.get_ref();
        let words = match expected {
            Expected::Equal => format!("expect {whom} to agree within {seconds} s"),
            Expected::Split => format!("expect {whom} to stay split for {seconds} s"),
        };
        Ok((Action::Expect(Expectation { expected, nodes, within: limit }), words))
    }
}

fn listed(names: &Spanned<Names>) -> String {
    names.get_ref().as_slice().join(", ")
}

/// The keys of a table have no order, so two actions in one event would have none either.
fn check_has_one_action(table: &EventTable) -> Checked<()> {
    let given = [
        table.start.is_some(),
        table.stop.is_some(),
        table.kill.is_some(),
        table.max_rate.is_some(),
        table.partition.is_some(),
        table.heal.is_some(),
        table.load.is_some(),
        table.expect.is_some(),
    ];
    if given.iter().filter(|&&is_given| is_given).count() > 1 {
        let cause = format!("an event has only one of {ACTIONS}: give each its own [[events]]");
        return Err(Mistake::at(&table.at, cause));
    }
    if table.expect.is_none() && (table.among.is_some() || table.within.is_some()) {
        return Err(Mistake::at(&table.at, "`among` and `within` go only with `expect`"));
    }
    Ok(())
}
