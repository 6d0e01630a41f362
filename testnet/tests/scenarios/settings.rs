//! Flags, variables, config files and specs.

use std::fs;

use serde_json::Value;
use zpu_consensus::Address;
use zpu_testnet::{Launch, command, easy_params};

use crate::support::*;

/// As an editor on Windows would save it, after a paste from a web page.
fn windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', " \r\n").replace(" = ", "\u{a0}=\t"))
}

fn print_config(config: &str, variables: &[(&str, &str)], flags: &[&str]) -> Result<Ran> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, config)?;
    let mut node = command("zpu-node");
    node.args(["--print-config", "--config"]).arg(file.path());
    run(node.args(flags).envs(variables.iter().copied()))
}

const CONFIG: &str = "\
chain = \"dev\"
data-dir = \"/srv/zpu\"
api = \"127.0.0.1:1\"
bootstrap = true
bootnodes = [\"127.0.0.1:11\"]

[mining]
threads = 1
";

#[test]
fn flags_beat_variables_which_beat_the_config() -> Result<()> {
    let variables = [
        ("ZPU_API", "127.0.0.1:2"),
        ("ZPU_BOOTSTRAP", "no"),
        ("ZPU_BOOTNODES", "127.0.0.1:12"),
        ("ZPU_THREADS", "2"),
    ];
    let flags = ["--api=127.0.0.1:3", "--bootstrap", "--bootnodes=127.0.0.1:13", "--threads=3"];
    for (layer, variables, flags) in
        [(1, &[][..], &[][..]), (2, &variables, &[]), (3, &variables, &flags)]
    {
        let expected = [
            format!("api = \"127.0.0.1:{layer}\""),
            format!("bootstrap = {}", layer != 2),
            format!("bootnodes = [\"127.0.0.1:1{layer}\"]"),
            format!("threads = {layer}"),
            "data-dir = \"/srv/zpu\"".into(),
        ];
        let printed = print_config(CONFIG, variables, flags)?;
        assert_mentions(printed.ok(), &expected.each_ref().map(String::as_str));
    }
    Ok(())
}

#[test]
fn a_printed_config_loads_also_with_a_bom_and_crlf() -> Result<()> {
    let printed = print_config(CONFIG, &[], &[])?;
    for config in [printed.ok().into(), windows(printed.ok()), windows(CONFIG)] {
        assert_eq!(print_config(&config, &[], &[])?.ok(), printed.ok());
    }
    Ok(())
}

#[test]
fn a_mistake_in_a_config_is_named() -> Result<()> {
    for (right, wrong, words) in [
        ("bootstrap", "bootstarp", &["bootstarp", "line 4"][..]),
        ("threads", "treads", &["treads", "line 8"]),
        ("true", "\"yes\"", &["line 4", "boolean"]),
        ("127.0.0.1:11", "127.0.0.1", &["bootnodes", "no port"]),
        ("threads = 1", "threads = 0", &["threads"]),
    ] {
        print_config(&windows(&CONFIG.replace(right, wrong)), &[], &[])?.fails(2, words);
    }
    Ok(())
}

#[test]
fn a_spec_loads_with_a_bom_and_crlf_and_a_misspelt_key_is_named() -> Result<()> {
    let launch = Launch::new(&easy_params())?;
    let spec = fs::read_to_string(launch.spec_file())?;
    fs::write(launch.spec_file(), windows(&spec))?;
    let genesis = launch.clone().start()?.api().status()?.genesis_hash;
    assert_eq!(genesis, launch.params().genesis().hash);

    fs::write(launch.spec_file(), windows(&spec.replace("stall_ms", "stal_ms")))?;
    refused(&launch, &[])?.fails(2, &["spec.toml", "stal_ms", "line 7"]);
    Ok(())
}

#[test]
fn a_node_runs_from_a_config_and_logs_json() -> Result<()> {
    let launch = Launch::new(&quick_params())?;
    let file = launch.folder().join("node.toml");
    let config = format!(
        "bootstrap = true\nmine = true\ncoinbase = \"{}\"\nlog-format = \"json\"\n\
         [mining]\nbackend = \"cpu\"\nthreads = 1\n",
        dev_address(4)
    );
    fs::write(&file, windows(&config))?;
    let mut node = launch.env("ZPU_CONFIG", file).start()?;
    node.wait_height(3)?;
    assert_eq!(node.api().block(1)?.summary.miner, dev_address(4));
    assert!(node.stop()?.success());
    assert!(node.log().lines().count() > 3);
    for line in node.log().lines() {
        assert!(serde_json::from_str::<Value>(line)?["message"].is_string(), "{line}");
    }
    Ok(())
}

#[test]
fn wrong_settings_are_refused_before_the_disk_is_touched() -> Result<()> {
    let launch = Launch::new(&easy_params())?;
    let zero = Address::default().to_string();
    let good = dev_address(0).to_string();
    let mistyped = good.replacen("1q", "1p", 1);
    for (flags, cause) in [
        (&["--mine"][..], "--coinbase"),
        (&["--mine", "--coinbase", &zero], "all-zero"),
        (&["--mine", "--coinbase", &mistyped], "mistyped"),
        (&["--mine", "--coinbase", &good, "--threads", "0"], "--threads"),
        (&["--listen", "127.0.0.1"], "no port"),
        (&["--api", "9441"], "HOST:PORT"),
        (&["--log-level", "loud"], "loud"),
        (&["--dev"], "--chain"),
    ] {
        refused(&launch, flags)?.fails(2, &[cause]);
        assert!(!launch.chain_folder().exists(), "{flags:?}");
    }
    Ok(())
}

#[test]
fn the_coinbase_may_be_a_key_file_and_is_no_dev_account_on_the_testnet() -> Result<()> {
    let public = format!("mine = true\ncoinbase = '{}'", dev_address(0));
    print_config(&public, &[], &[])?.fails(2, &["--coinbase", "dev account 0"]);
    print_config(&public, &[], &["--chain", "dev"])?.ok();

    let folder = tempfile::tempdir()?;
    let file = folder.path().join("my.key").display().to_string();
    let key =
        run(command("zpu-cli").args(["--json", "key", "new", "--unencrypted", &file]))?.json();
    let address = key["address"].as_str().unwrap();
    assert_mentions(print_config(&format!("coinbase = '{file}'"), &[], &[])?.ok(), &[address]);
    assert_mentions(print_config("", &[], &["--coinbase", &file])?.ok(), &[address]);
    Ok(())
}

#[test]
fn every_empty_variable_counts_as_unset() -> Result<()> {
    let reference = include_str!("../../../docs/cli.md");
    let names = reference.split('`').filter(|word| word.starts_with("ZPU_") && !word.contains('*'));
    let empty: Vec<_> = names.map(|name| (name, "")).collect();
    assert!(empty.contains(&("ZPU_COINBASE", "")) && empty.contains(&("ZPU_THREADS", "")));
    assert_eq!(print_config(CONFIG, &empty, &[])?.ok(), print_config(CONFIG, &[], &[])?.ok());
    for words in ["zpu-node genesis show", "zpu-cli completions bash", "zpu-miner completions bash"]
    {
        let (program, words) = words.split_once(' ').unwrap();
        run(command(program).args(words.split(' ')).envs(empty.iter().copied()))?.ok();
    }
    Ok(())
}

#[test]
fn a_no_beats_what_dev_implies_and_what_the_config_says() -> Result<()> {
    let released = "dev = true\nbootstrap = false\nmine = false\n";
    for (config, variables, flags, expected) in [
        ("", &[][..], &["--dev"][..], "mine = true"),
        ("", &[("ZPU_MINE", "false")], &["--dev"], "mine = false"),
        ("", &[("ZPU_BOOTSTRAP", "no")], &["--dev"], "bootstrap = false"),
        ("dev = true\nmine = false", &[], &[], "mine = false"),
        (released, &[], &[], "mine = true"),
        (
            "[mining]\nallow-software = true",
            &[("ZPU_ALLOW_SOFTWARE", "0")],
            &[],
            "allow-software = false",
        ),
    ] {
        assert_mentions(print_config(config, variables, flags)?.ok(), &[expected]);
    }
    let launch = Launch::new(&zpu_genesis::builtin("dev").unwrap())?.env("ZPU_MINE", "false");
    // `--dev` takes no spec file.
    let node = launch
        .through(["sh", "-c", r#"node=$1; shift 3; exec "$node" --dev "$@""#, "sh"])
        .start()?;
    assert!(!node.api().mining()?.enabled);
    Ok(())
}

#[test]
fn a_tilde_is_the_home_folder_wherever_a_path_is_given() -> Result<()> {
    let home = tempfile::tempdir()?;
    let elsewhere = tempfile::tempdir()?;
    let at_home = |program: &str, flags: &[&str]| {
        run(command(program)
            .args(flags)
            .env("HOME", home.path())
            .env("ZPU_CONFIG", "~/config")
            .current_dir(&elsewhere))
    };
    let config = "chain = '~/spec'\ndata-dir = '~/zpu'\napi-token-file = '~/token'\n[mining]\ngpu-samples = '~/samples'";
    for (name, text) in
        [("config", config), ("token", "word"), ("spec", &zpu_genesis::to_toml(&easy_params()))]
    {
        fs::write(home.path().join(name), text)?;
    }
    let data = home.path().join("zpu").display().to_string();
    let samples = home.path().join("samples").display().to_string();
    assert_mentions(at_home("zpu-node", &["--print-config"])?.ok(), &[&data, &samples]);
    at_home("zpu-cli", &["key", "new", "--unencrypted", "~/key"])?.ok();
    assert!(home.path().join("key").exists());

    // Where release 0.1.0 has put its data.
    fs::create_dir_all(elsewhere.path().join("~/zpu"))?;
    assert_mentions(at_home("zpu-node", &["--print-config"])?.ok(), &["data-dir = \"~/zpu\""]);
    Ok(())
}

#[test]
fn print_config_checks_what_a_start_would() -> Result<()> {
    print_config("chain = 'absent.toml'", &[], &[])?.fails(2, &["absent.toml"]);
    print_config("api-token-file = 'absent'", &[], &[])?.fails(2, &["token file absent"]);
    print_config("api = '192.0.2.1:1'", &[], &[])?.fails(2, &["--api-token-file"]);
    Ok(())
}

#[test]
fn a_password_in_a_url_is_never_printed() -> Result<()> {
    // Nothing can listen on port 0.
    let url = "http://user:secret@127.0.0.1:0";
    for words in [
        "zpu-cli status --node URL",
        "zpu-cli status --node=httpsURL",
        "zpu-cli status --node URL/a\u{1}b",
        "zpu-cli mine --seconds 0.3 --backend cpu --node URL",
        "zpu-cli --help",
        "zpu-node resync --from URL",
        "zpu-node --print-config --bootnodes 127.0.0.1:0,URL",
        "zpu-devnet load --tps 1 --seconds 1 --node URL",
    ] {
        let words = words.replace("httpsURL", &url.replace("http", "https")).replace("URL", url);
        let (program, words) = words.split_once(' ').unwrap();
        let ran = run(command(program).args(words.split(' ')).env("ZPU_NODE", url))?;
        let said = ran.stdout + &ran.stderr;
        assert!(!said.contains("secret") && said.contains("user:***@"), "{words}: {said}");
    }
    Ok(())
}
