//! Files far larger than they should be, under a cap of 256 MB on memory.

use std::{fs, path::Path, process::Command, time::Instant};

use zpu_testnet::{ChainBuilder, Launch, binary, easy_params};

use crate::support::*;

const CAP: &str = "ulimit -d 250000";

fn huge(path: &Path) -> Result<()> {
    Ok(fs::File::create(path)?.set_len(1 << 30)?)
}

fn assert_brief(what: &str, began: Instant, ran: &Ran, code: i32, cause: &str) {
    println!("{what}: refused in {:.2?}", began.elapsed());
    ran.fails(code, &[cause]);
    assert!(ran.stderr.len() < 1500 && ran.stderr.lines().count() < 10, "{what}: {}", ran.stderr);
}

#[test]
fn an_oversized_file_that_a_flag_names_gets_a_short_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let line = folder.path().join("line");
    let array = folder.path().join("array");
    let zeros = folder.path().join("zeros");
    fs::write(&line, format!("name = \"{}", "a".repeat(15 << 20)))?;
    fs::write(&array, format!("bootnodes = [{}]", "1,".repeat(15 << 19)))?;
    huge(&zeros)?;
    for (program, flags) in [
        ("zpu-node", "--print-config --config"),
        ("zpu-node", "--print-config --chain"),
        ("zpu-node", "--print-config --api-token-file"),
        ("zpu-cli", "--node 127.0.0.1:0 status --api-token-file"),
        ("zpu-cli", "key show"),
        ("zpu-miner", "--backend cpu selftest"),
    ] {
        for file in [&line, &array, &zeros, Path::new("/dev/zero")] {
            let mut capped = Command::new("sh");
            let began = Instant::now();
            let ran = run(capped
                .args(&after(CAP)[1..])
                .arg(binary(program))
                .args(flags.split(' '))
                .arg(file))?;
            let cause =
                if flags.ends_with("chain") && file == line { "line 1" } else { "too large" };
            // A node's wrong settings are wrong usage.
            let code = if program == "zpu-node" { 2 } else { 1 };
            assert_brief(&format!("{flags} {}", file.display()), began, &ran, code, cause);
        }
    }
    Ok(())
}

#[test]
fn an_oversized_file_in_the_data_folder_is_named_or_done_without() -> Result<()> {
    let launch = Launch::new(&easy_params())?
        .holding(&ChainBuilder::new(&easy_params()))?
        .through(after(CAP));
    let side_files = ["mempool.bin", "peers.txt", "standing.txt"];
    for name in side_files {
        huge(&launch.chain_folder().join(name))?;
    }
    let mut node = launch.clone().start()?;
    node.stop()?;
    for name in side_files {
        node.wait_log(&format!("doing without {name}"))?;
    }
    for name in ["peer.key", "db/ZPU"] {
        huge(&launch.chain_folder().join(name))?;
        let began = Instant::now();
        let ran = refused(&launch, &[])?;
        assert_brief(name, began, &ran, 1, name);
        ran.fails(1, &["too large"]);
    }
    Ok(())
}
