//! What stands between `zpu-cli` and a node: reverse proxies, forward proxies and logins.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::{Result, ensure};
use zpu_testnet::command;

use crate::{
    process::{Cli, file, regtest, stratum_launch},
    proxy::{Proxy, Reply},
    rigs::rig,
};

/// Takes one connection, and gives `answer` the head of its request. It says where it listens.
fn serve_once(
    answer: impl FnOnce(Vec<String>, TcpStream) -> Result<()> + Send + 'static,
) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    thread::spawn(move || {
        let (stream, _) = listener.accept()?;
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head = lines.take_while(|line| !line.is_empty()).collect();
        answer(head, stream)
    });
    Ok(address)
}

#[test]
fn a_proxys_own_page_is_told_by_its_status_and_its_likely_meaning() -> Result<()> {
    for (status, meaning) in [
        ("200 OK", "such as a login page"),
        ("301 Moved Permanently", "leads to https://node.test/zpu/"),
        ("400 Bad Request", "use https://"),
        ("401 Unauthorized", "USER:PASSWORD@HOST"),
        ("404 Not Found", "no node under that path"),
        ("413 Payload Too Large", "client_max_body_size"),
        ("502 Bad Gateway", "the node behind it is probably down"),
        ("504 Gateway Timeout", "gave up waiting"),
    ] {
        let address = serve_once(move |_, mut stream| {
            let headers = "location: https://node.test/zpu/\r\ncontent-length: 6";
            Ok(write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n<html>")?)
        })?;
        let mut cli = Cli::alone(&["status", "--node", &address])?;
        cli.finish(1)?;
        let log = cli.log();
        assert!(log.contains(&status[..3]) && log.contains(meaning), "{log}");
        assert!(!log.contains("line 1 column"), "{log}");
    }
    Ok(())
}

#[test]
fn a_rig_that_starts_while_the_proxy_answers_502_waits_for_the_node() -> Result<()> {
    let node = stratum_launch(256)?.start()?;
    let is_up = Arc::new(AtomicBool::new(false));
    let proxy = Proxy::start(&node, {
        let is_up = is_up.clone();
        move |request| {
            if is_up.load(Ordering::SeqCst) {
                return request.forward();
            }
            Ok(Reply { status: 502, json: "<html>".into() })
        }
    })?;
    let mut miner = rig(proxy.url(), &["--max-blocks=1"])?;
    miner.wait_log("waiting: cannot reach a node")?;
    assert!(miner.log().contains("502 Bad Gateway"));
    is_up.store(true, Ordering::SeqCst);
    assert_eq!(miner.result(0)?["accepted"], 1);
    Ok(())
}

#[test]
fn a_pasted_url_with_a_login_and_the_proxy_variables_work() -> Result<()> {
    let node = regtest()?;
    let guarded = Proxy::start(&node, |request| {
        // That is me:p@ss.
        ensure!(request.authorization.as_deref() == Some("Basic bWU6cEBzcw=="), "a wrong login");
        request.forward()
    })?;
    let pasted = guarded.url().replace("http://", "HTTP://me:p%40ss@") + "/#/mining";
    assert_eq!(Cli::alone(&["status", "--json", "--node", &pasted])?.result(0)?["height"], 0);

    // Only the proxy knows this name, so the client must not look it up.
    let behind = Proxy::start(&node, |request| request.forward())?;
    let exit = behind.url().replace("http://", "");
    let tunnel = serve_once(move |head, mut near| {
        ensure!(head[0].starts_with("CONNECT node.invalid:9441 "), "{head:?}");
        let mut far = TcpStream::connect(exit)?;
        near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut from_near = near.try_clone()?;
        let mut to_far = far.try_clone()?;
        thread::spawn(move || io::copy(&mut from_near, &mut to_far));
        io::copy(&mut far, &mut near)?;
        Ok(())
    })?;
    let status = |url: &str, proxy: &str| {
        let mut cli = command("zpu-cli");
        cli.args(["status", "--json", "--node", url]).env("http_proxy", proxy);
        Cli::spawn(cli.env_remove("no_proxy").env_remove("NO_PROXY"))
    };
    assert_eq!(status("node.invalid:9441", &tunnel)?.result(0)?["height"], 0);
    status("node.invalid:9441", "127.0.0.1:0")?.fails("through the proxy 127.0.0.1:0")?;
    assert_eq!(status(node.api().url(), "127.0.0.1:0")?.result(0)?["height"], 0);
    Ok(())
}

#[test]
fn a_windows_path_in_double_quotes_is_named_with_its_cure() -> Result<()> {
    let node = regtest()?;
    // TOML takes the second, with a tab and a line break in it.
    for path in [r"C:\Users\me\farm.crt", r"C:\temp\node.crt"] {
        let config = file(&node, "rig.toml", format!("ca-file = \"{path}\"\n"))?;
        let mut cli = Cli::alone(&["mine", "--config", &config])?;
        cli.finish(2)?;
        assert!(cli.log().contains("line 1") && cli.log().contains("single quotes"));
    }
    Ok(())
}
