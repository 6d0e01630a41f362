//! `report.html`: one file with no script, which loads nothing.

use super::{
    figures::FoundBlock,
    html::{escape, or_dash, percent, table},
    outline,
    plot::TimeAxis,
    plots,
    summary::{MinerSummary, Summary},
};
use crate::devnet::{
    record::{Record, Verdict},
    scenario::Scenario,
};

const STYLE: &str = include_str!("style.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub(super) fn render(
    scenario: &Scenario,
    record: &Record,
    found: &[FoundBlock],
    summary: &Summary,
) -> String {
    let time = TimeAxis {
        seconds: summary.seconds,
        events_s: summary.events.iter().map(|event| event.at_s).collect(),
    };
    let plots: String =
        plots::all(scenario, record, found).iter().map(|plot| plot.render(&time)).collect();
    let name = escape(&scenario.name);
    let sections = [
        heading(scenario, summary),
        notices(summary),
        tiles(summary),
        format!("<h2>Over time</h2>\n<div class=\"plots\">{plots}</div>"),
        timeline(summary),
        miners(summary),
        nodes(scenario, summary),
        machine(summary),
    ];
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <link rel=\"icon\" href=\"data:,\">\n<title>{name} · ZPU devnet</title>\n\
         <style>\n{STYLE}</style>\n</head>\n<body>\n<main>\n{}\n</main>\n</body>\n</html>\n",
        sections.join("\n")
    )
}

fn heading(scenario: &Scenario, summary: &Summary) -> String {
    let mut qualities = Vec::new();
    for link in &scenario.links {
        let words = outline::describe(link.quality);
        if !qualities.contains(&words) {
            qualities.push(words);
        }
    }
    let mut facts = vec![
        format!("chain {}", escape(&scenario.nodes[0].params.name)),
        format!("{:.0} s", summary.seconds),
        format!("nodes: {}", scenario.nodes.len()),
    ];
    if !qualities.is_empty() {
        facts.push(format!("links: {} ({})", scenario.links.len(), qualities.join("; ")));
    }
    format!(
        "<h1>{}</h1>\n<p>{}</p>\n<p class=\"quiet\">{}</p>",
        escape(&scenario.name),
        escape(scenario.description.as_deref().unwrap_or_default()),
        facts.join(" · ")
    )
}

fn notices(summary: &Summary) -> String {
    let notice = |class: &str, lead: &str, text: &str| {
        format!("<p class=\"notice {class}\"><strong>{lead}</strong> {}</p>\n", escape(text))
    };
    let mut notices = String::new();
    if let Some(cause) = summary.why_it_failed() {
        notices += &notice("bad", "Failed:", &cause);
    }
    if !summary.trusted {
        notices +=
            &notice("doubt", "Do not trust the figures:", &(summary.doubts.join("; ") + "."));
    }
    notices + &notice(if summary.equal { "good" } else { "plain" }, &summary.agreement(), "")
}

fn tiles(summary: &Summary) -> String {
    let milliseconds = |time: f64| format!("{time} ms");
    let stale_share = or_dash(summary.stale_share, percent);
    let tiles = [
        (
            "Best chain",
            summary.blocks.to_string(),
            format!("blocks, with {} payments", summary.payments),
        ),
        ("Block time", or_dash(summary.block_time_s, |time| format!("{time:.2} s")), "mean".into()),
        ("To half", or_dash(summary.to_half_ms, milliseconds), "of the nodes, median".into()),
        (
            "To nine tenths",
            or_dash(summary.to_nine_tenths_ms, milliseconds),
            "of the nodes, median".into(),
        ),
        ("Stale", summary.stale.to_string(), format!("{stale_share} of all found")),
        (
            "Reorganisations",
            summary.reorganisations.to_string(),
            format!("the deepest of {}", summary.deepest_reorganisation),
        ),
    ];
    let tile = |(name, figure, note)| {
        format!("<div><dt>{name}</dt><dd><strong>{figure}</strong> {note}</dd></div>\n")
    };
    format!("<dl class=\"tiles\">{}</dl>", tiles.map(tile).concat())
}

fn timeline(summary: &Summary) -> String {
    if summary.events.is_empty() {
        return String::new();
    }
    let rows = (1..).zip(&summary.events).map(|(number, event)| {
        let verdict = match event.verdict {
            None => "",
            Some(Verdict::Met) => "<b class=\"good\">met</b>",
            Some(Verdict::Failed) => "<b class=\"bad\">failed</b>",
            Some(Verdict::Open) => "not judged",
        };
        let words = format!("<span class=\"words\">{}</span>", escape(&event.description));
        vec![format!("{number}"), format!("{:.1} s", event.at_s), words, verdict.into()]
    });
    format!("<h2>Events</h2>\n{}", table(&["Mark", "At", "Event", "Result"], rows))
}

fn miners(summary: &Summary) -> String {
    if summary.miners.is_empty() {
        return String::new();
    }
    let rows = summary.miners.iter().map(|miner| {
        let [least, most] = miner.chance_range.map(percent);
        let verdict = if miner.within_chance { "" } else { " <b class=\"bad\">outside</b>" };
        vec![
            escape(&miner.node),
            share_bar(miner),
            percent(miner.block_share),
            percent(miner.power_share),
            format!("{least} to {most}{verdict}"),
            miner.found.to_string(),
            miner.stale.to_string(),
            format!("{:.0} of {:.0}", miner.attempts_per_s, miner.max_rate),
        ]
    });
    let headings =
        ["Miner", "Share", "Blocks", "Power", "By chance", "Found", "Stale", "Attempts/s"];
    format!(
        "<h2>Shares of blocks and of power</h2>\n{}\n<p class=\"quiet\">The bar is a miner's share of all \
         blocks found, and the line its share of the power. Chance alone leaves the bar's end in the \
         shaded range 999 times in 1,000. That holds while all mine at one difficulty, which the sides \
         of a split do not.</p>",
        table(&headings, rows)
    )
}

fn share_bar(miner: &MinerSummary) -> String {
    let [least, most] = miner.chance_range.map(|share| share * 200.0);
    format!(
        "<svg class=\"share\" viewBox=\"-1 0 202 20\" aria-hidden=\"true\">\
         <rect class=\"range\" x=\"{least:.1}\" width=\"{:.1}\" height=\"20\"/>\
         <rect class=\"bar colour-0\" y=\"6\" width=\"{:.1}\" height=\"8\"/>\
         <path class=\"power\" d=\"M{:.1} 0V20\"/></svg>",
        most - least,
        miner.block_share * 200.0,
        miner.power_share * 200.0
    )
}

fn nodes(scenario: &Scenario, summary: &Summary) -> String {
    let rows = summary.nodes.iter().enumerate().map(|(index, node)| {
        let ending = if !node.running {
            "stopped"
        } else if node.best_hash == summary.best_hash {
            "at the best tip"
        } else {
            "<b>at another tip</b>"
        };
        vec![
            escape(&node.name),
            ending.into(),
            or_dash(node.height, |height| height.to_string()),
            or_dash(node.best_hash, |hash| format!("<code>{hash:.8}</code>")),
            scenario.links.iter().filter(|link| link.ends.contains(&index)).count().to_string(),
            or_dash(node.arrival_ms, |time| format!("{time} ms")),
            node.reorganisations.to_string(),
            node.deepest_reorganisation.to_string(),
        ]
    });
    let headings =
        ["Node", "Ended", "Height", "Tip", "Links", "Median arrival", "Reorganisations", "Deepest"];
    format!("<h2>Nodes</h2>\n{}", table(&headings, rows))
}

fn machine(summary: &Summary) -> String {
    let machine = &summary.machine;
    let mut facts = vec![format!("Cores: {}.", machine.cores)];
    facts.extend(machine.mean_cpu_share.map(|share| format!("They were {} busy.", percent(share))));
    facts.extend(
        machine.lateness_ms.map(|time| format!("19 timers in 20 were at most {time:.1} ms late.")),
    );
    if machine.node_memory_bytes > 0 {
        facts.push(format!("The nodes took {} MB.", machine.node_memory_bytes / 1_000_000));
    }
    format!("<h2>The machine</h2>\n<p>{}</p>", facts.join(" "))
}
