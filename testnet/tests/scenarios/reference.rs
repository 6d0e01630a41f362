//! `docs/cli.md`, which is made from every program's `--help`.

use std::{env, fs, path::Path};

use zpu_testnet::command;

use crate::support::*;

const PROGRAMS: [&str; 4] = ["zpu-node", "zpu-cli", "zpu-miner", "zpu-devnet"];
const REGENERATE: &str =
    "UPDATE_DOCS=1 cargo test --release --workspace --test scenarios reference";

/// A flag, an argument or a subcommand, and what the help says of it.
type Entry = (String, String);

/// A command's `--help`, taken apart.
#[derive(Default)]
struct Help {
    about: String,
    usage: String,
    commands: Vec<Entry>,
    options: Vec<Entry>,
}

fn parse(text: &str) -> Help {
    let (about, rest) = text.split_once("Usage: ").unwrap();
    let (usage, rest) = rest.split_once("\n\n").unwrap();
    let mut help = Help { about: about.trim().into(), usage: usage.into(), ..Help::default() };
    let mut section = "";
    for line in rest.lines().filter(|line| !line.trim().is_empty()) {
        let list = if section == "Commands:" { &mut help.commands } else { &mut help.options };
        match line.len() - line.trim_start().len() {
            0 if line.ends_with(':') => section = line,
            0 => help.about += &format!("\n{line}"),
            1..=6 => {
                let (name, text) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
                list.push((name.into(), text.trim().into()));
            }
            _ => {
                let text = &mut list.last_mut().unwrap().1;
                *text = format!("{text} {}", line.trim()).trim().into();
            }
        }
    }
    help.commands.retain(|(name, _)| name != "help");
    help.options.retain(|(name, _)| !name.ends_with("--help") && !name.ends_with("--version"));
    help
}

fn table(heading: &str, entries: &[Entry]) -> String {
    let row = |(name, text): &Entry| {
        let (text, variable) = match text.split_once(" [env: ") {
            Some((before, rest)) => {
                let (variable, after) = rest.split_once("=]").unwrap();
                (format!("{before}{after}"), format!(" (`{variable}`)"))
            }
            None => (text.clone(), String::new()),
        };
        format!("| `{name}`{variable} | {} |\n", text.replace('|', "\\|"))
    };
    let rows: String = entries.iter().map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| {heading} | |\n|---|---|\n{rows}") }
}

/// Appends the help of a command and of those under it. Flags `shown` before are only named.
fn describe(words: &[&str], shown: &mut Vec<Entry>, page: &mut String) -> Result<()> {
    let help = |flag| run(command(words[0]).args(&words[1..]).arg(flag).env("COLUMNS", "100"));
    // The long help says more of the command, and the short one suits a table.
    let about = parse(help("--help")?.ok()).about;
    let Help { usage, commands, options, .. } = parse(help("-h")?.ok());
    let level = if words.len() == 1 { "##" } else { "###" };
    *page += &format!("\n{level} {}\n\n{about}\n\n```text\n{usage}\n```\n", words.join(" "));

    let (old, new): (Vec<_>, Vec<_>) =
        options.into_iter().partition(|entry| entry.0.starts_with('-') && shown.contains(entry));
    *page += &table("argument", &new);
    shown.extend(new);
    let names = old.iter().filter_map(|(name, _)| name.split(' ').find(|it| it.starts_with("--")));
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    if !names.is_empty() {
        *page += &format!("\nAs above: {}.\n", names.join(", "));
    }
    for (name, _) in &commands {
        describe(&[words, &[name]].concat(), shown, page)?;
    }
    Ok(())
}

#[test]
fn the_command_reference_is_up_to_date() -> Result<()> {
    let mut page = format!(
        "# Command reference\n\n\
         Results go to stdout and logs to stderr. The exit status is 0 on success, 1 on a failure or\n\
         a failed check, and 2 on wrong usage.\n\n\
         This page is made from each program's `--help`. To renew it, build the programs and run\n\
         `{REGENERATE}`.\n"
    );
    let mut shown = Vec::new();
    for program in PROGRAMS {
        describe(&[program], &mut shown, &mut page)?;
    }
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/cli.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&file, &page)?;
    }
    assert!(fs::read_to_string(file)? == page, "docs/cli.md is stale: run `{REGENERATE}`");
    Ok(())
}

#[test]
fn every_program_prints_completions() -> Result<()> {
    for program in PROGRAMS {
        assert_mentions(
            run(command(program).args(["completions", "bash"]))?.ok(),
            &[program, "--json"],
        );
    }
    Ok(())
}
