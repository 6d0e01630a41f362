//! `docs/cli.md`, which is every program's `--help`.

use std::{env, fs, path::Path};

use zpu_testnet::command;

use crate::support::*;

const PROGRAMS: [&str; 4] = ["zpu-node", "zpu-cli", "zpu-miner", "zpu-devnet"];
const REGENERATE: &str =
    "UPDATE_DOCS=1 cargo test --release --workspace --test scenarios reference";

/// Appends the help of a command and of those under it. The mining flags, which many commands
/// share, are shown once.
fn describe(words: &[&str], shown: &mut Vec<String>, page: &mut String) -> Result<()> {
    let ran = run(command(words[0]).args(&words[1..]).arg("--help").env("COLUMNS", "100"))?;
    let mut sections = Vec::new();
    for section in ran.ok().trim_end().split("\n\nMining:\n") {
        let flags: String = section.split_whitespace().collect();
        if sections.is_empty() {
            sections.push(section.to_owned());
        } else if shown.contains(&flags) {
            sections.push("Mining: as above".into());
        } else {
            shown.push(flags);
            sections.push(format!("Mining:\n{section}"));
        }
    }
    let help: Vec<_> = sections.join("\n\n").lines().map(|it| it.trim_end().to_owned()).collect();
    let level = if words.len() == 1 { "##" } else { "###" };
    *page += &format!("\n{level} {}\n\n```text\n{}\n```\n", words.join(" "), help.join("\n"));

    let listed = help.iter().skip_while(|line| *line != "Commands:").skip(1);
    for line in listed.take_while(|line| !line.is_empty()) {
        let name = line.strip_prefix("  ").and_then(|line| line.split(' ').next()).unwrap_or("");
        if !["", "help"].contains(&name) {
            describe(&[words, &[name]].concat(), shown, page)?;
        }
    }
    Ok(())
}

#[test]
fn the_command_reference_is_up_to_date() -> Result<()> {
    let mut page = format!(
        "# Command reference\n\n\
         Results go to stdout and logs to stderr. The exit status is 0 on success, 1 on a failure or\n\
         a failed check, and 2 on wrong usage.\n\n\
         This page is each program's `--help`. To write it again, build the programs and run\n\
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
