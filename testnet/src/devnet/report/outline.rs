//! What `run --check` prints: the scenario as it was understood.

use serde_json::json;

use crate::devnet::{link::Quality, output::Report, scenario::Scenario};

pub(crate) fn outline(scenario: &Scenario) -> Report {
    let mut nodes = Vec::new();
    for node in &scenario.nodes {
        let mut facts = vec![format!("{} on {}", node.name, node.params.name)];
        if node.max_rate > 0.0 {
            facts.push(format!("{} attempts/s", node.max_rate));
        }
        facts.extend(node.steward_depth.map(|depth| format!("signs {depth} below its tip")));
        if node.is_stopped {
            facts.push("stopped at first".into());
        }
        if !node.flags.is_empty() {
            facts.push(node.flags.join(" "));
        }
        nodes.push(facts.join(", "));
    }
    let mut links = Vec::new();
    for link in &scenario.links {
        let [one, other] = link.ends.map(|end| &scenario.nodes[end].name);
        links.push(format!("{one} and {other}: {}", describe(link.quality)));
    }
    let mut events = Vec::new();
    for event in &scenario.events {
        events.push(format!("{} s: {}", event.at.as_secs_f64(), event.description));
    }

    let seconds = scenario.duration.as_secs_f64();
    let mut lines = vec![format!("It runs for {seconds} s.")];
    for (heading, items) in [("Nodes", &nodes), ("Links", &links), ("Events", &events)] {
        lines.push(format!("{heading}: {}", items.len()));
        lines.extend(items.iter().map(|item| format!("  {item}")));
    }
    let json = json!({ "seconds": seconds, "nodes": nodes, "links": links, "events": events });
    Report { text: lines.join("\n"), json, failure: None }
}

pub(super) fn describe(quality: Quality) -> String {
    let delay_ms = quality.delay.as_millis();
    match quality.bandwidth {
        Some(bandwidth) => format!("{delay_ms} ms, {bandwidth}"),
        None => format!("{delay_ms} ms"),
    }
}
