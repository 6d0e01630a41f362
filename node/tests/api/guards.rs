//! Who is let in.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::json;
use zpu_consensus::{Address, Block, Params};
use zpu_testnet::{ChainBuilder, Launch, PATIENCE, Signal, easy_params, wait_for};

use crate::http::{Api, JSON};

const FORBIDDEN: (u16, &str) = (403, "unauthorized");
const ALLOWED: (u16, &str) = (200, "");

fn payment() -> Vec<u8> {
    let payment = ChainBuilder::new(&easy_params()).payment(0, Address([7; 32]), 1);
    json!({ "raw": hex::encode(payment.to_bytes()) }).to_string().into()
}

#[test]
fn a_foreign_host_is_refused() -> Result<()> {
    let api = Api::start(&["--api-host", "node.example"])?;
    let cases = [
        ("localhost:9441", ALLOWED),
        ("[::1]", ALLOWED),
        ("Node.Example:80", ALLOWED),
        ("other.example", FORBIDDEN),
        ("localhost.other.example", FORBIDDEN),
        ("127.0.0.1.other.example", FORBIDDEN),
        ("192.0.2.1", FORBIDDEN),
    ];
    for (host, verdict) in cases {
        for path in ["/v1/status", "/"] {
            assert_eq!(api.call("GET", path, &[("host", host)], b"")?.verdict(), verdict, "{host}");
        }
    }
    Ok(())
}

#[test]
fn another_site_s_page_can_neither_post_nor_read() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let post = |headers: &[_]| api.call("POST", "/v1/transactions", headers, &payment());
    for origin in ["https://other.example", "http://127.0.0.1:1", "null"] {
        assert_eq!(post(&[JSON, ("origin", origin)])?.verdict(), FORBIDDEN, "{origin}");
    }
    // The types that a form may send without asking first.
    for kind in ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data"] {
        for path in ["/v1/transactions", "/v1/blocks", "/v1/submit"] {
            assert_eq!(api.call("POST", path, &[("content-type", kind)], &payment())?.status, 415);
        }
    }
    assert_eq!(post(&[])?.status, 415);
    // An image is fetched with no Origin. Following a link to the page is fine.
    for (kind, verdict) in [("image", FORBIDDEN), ("iframe", FORBIDDEN), ("document", ALLOWED)] {
        let headers = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", kind)];
        assert_eq!(api.call("GET", "/v1/status", &headers, b"")?.verdict(), verdict, "{kind}");
    }
    assert_eq!(api.get("/v1/status")?["mempool"], 0);

    let own = post(&[JSON, ("origin", api.node.api().url())])?;
    assert_eq!((own.verdict(), own.header("access-control-allow-origin")), (ALLOWED, ""));
    Ok(())
}

#[test]
fn a_token_guards_all_but_the_page_and_the_probes() -> Result<()> {
    let launch = Launch::new(&easy_params())?;
    let file = launch.folder().join("token");
    fs::write(&file, "sesame-sesame-sesame\n")?;
    let right = [("authorization", "Bearer sesame-sesame-sesame")];
    let api =
        Api::of(launch.args(["--bootstrap", "--api-token-file"]).args([file]).start()?, &right)?;
    for (path, item) in api.document["paths"].as_object().context("no paths")? {
        for method in item.as_object().into_iter().flat_map(|it| it.keys()) {
            let path = path.replace(['{', '}'], "");
            let expected = if matches!(&*path, "/health" | "/ready") { 200 } else { 401 };
            assert_eq!(
                api.call(&method.to_uppercase(), &path, &[], b"")?.status,
                expected,
                "{path}"
            );
        }
    }
    for wrong in
        ["Bearer", "Bearer sesame", "Bearer sesame-sesame-sesame2", "Basic sesame-sesame-sesame"]
    {
        let reply = api.call("GET", "/v1/status", &[("authorization", wrong)], b"")?;
        assert_eq!(
            (reply.verdict(), reply.header("www-authenticate")),
            ((401, "unauthorized"), "Bearer")
        );
    }
    assert_eq!(api.call("GET", "/v1/status", &right, b"")?.verdict(), ALLOWED);
    for path in ["/", "/app.js"] {
        let reply = api.call("GET", path, &[], b"")?;
        assert!(
            reply.status == 200
                && reply.header("content-security-policy").contains("default-src 'self'")
        );
    }
    Ok(())
}

#[test]
fn a_body_may_be_as_large_as_the_largest_block_and_no_larger() -> Result<()> {
    let api = Api::start(&[])?;
    let largest = 2 * Block::MAX_SIZE + 1024;
    for (path, limit) in [("/v1/blocks", largest), ("/v1/transactions", 4096), ("/v1/submit", 4096)]
    {
        let status = |size| {
            Ok::<_, anyhow::Error>(api.call("POST", path, &[JSON], &vec![b' '; size])?.status)
        };
        assert_ne!(status(limit)?, 413, "{path}");
        assert_eq!(status(limit + 1)?, 413, "{path}");
    }
    Ok(())
}

#[test]
fn a_hasty_client_is_slowed_and_then_served_again() -> Result<()> {
    let api = Api::start(&["--api-rate-limit", "1"])?;
    let until = |status| {
        let probe =
            || Ok(Some(api.call("GET", "/v1/status", &[], b"")?).filter(|it| it.status == status));
        wait_for(&format!("status {status}"), PATIENCE, probe)
    };
    let refusal = until(429)?;
    assert_eq!((refusal.verdict().1, refusal.header("retry-after")), ("rate_limited", "1"));
    until(200).map(drop)
}

#[test]
fn streams_are_limited_and_a_closed_one_frees_its_place() -> Result<()> {
    let api = Api::start(&[])?;
    let open = || api.open("GET", "/v1/events", &[], b"");
    let mut streams = (0..64).map(|_| open()).collect::<Result<Vec<_>>>()?;
    assert!(streams.iter().all(|stream| stream.status() == 200));
    assert_eq!(open()?.status(), 429);
    api.get("/v1/status")?;
    streams.pop();
    wait_for("a free place", PATIENCE, || Ok((open()?.status() == 200).then_some(())))
}

#[test]
fn connections_past_the_budget_are_told_so_and_a_closed_one_frees_its_place() -> Result<()> {
    let limit = ["sh", "-c", r#"ulimit -n 256 && exec "$@""#, "sh"];
    let node = Launch::new(&easy_params())?.through(limit).start()?;
    let connect = || TcpStream::connect(node.api().url().trim_start_matches("http://"));
    let held = (0..80).map(|_| connect()).collect::<Result<Vec<_>, _>>()?;
    let mut refusal = String::new();
    connect()?.read_to_string(&mut refusal)?;
    assert!(refusal.starts_with("HTTP/1.1 429") && refusal.contains("rate_limited"), "{refusal}");

    let mut last = &held[79];
    last.write_all(b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n")?;
    let mut start = [0; 12];
    last.read_exact(&mut start)?;
    assert_eq!(&start, b"HTTP/1.1 200");
    drop(held);
    wait_for("a free place", PATIENCE, || Ok(node.api().status().ok())).map(drop)
}

#[test]
fn a_request_that_never_ends_is_cut_and_one_that_is_being_worked_on_is_not() -> Result<()> {
    const BLOCKS: u64 = 500;
    let regtest = Params::new(zpu_genesis::regtest())?;
    let mut node = Launch::new(&regtest)?.start()?;
    let api = node.api().clone().with_timeout(PATIENCE);
    let stall = |start: &str| {
        let mut stream = TcpStream::connect(api.url().trim_start_matches("http://"))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(start.as_bytes())?;
        anyhow::Ok(stream)
    };
    let mut in_headers = stall("GET /v1/status HTTP/1.1\r\nhost: localhost\r\n")?;
    let mut in_body = stall(
        "POST /v1/transactions HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         content-length: 9\r\n\r\n{",
    )?;
    std::thread::scope(|scope| {
        let mining = scope.spawn(|| api.regtest_mine(BLOCKS, None));
        assert!(node.wait_height(1)?.height < BLOCKS);
        // As on a machine that is too busy to go on with the blocks.
        node.signal(Signal::STOP)?;
        std::thread::sleep(Duration::from_secs(31));
        node.signal(Signal::CONT)?;
        assert_eq!(mining.join().unwrap()?.height, BLOCKS);
        anyhow::Ok(())
    })?;
    assert_eq!(in_headers.read_to_end(&mut Vec::new())?, 0);
    let mut reply = String::new();
    in_body.read_to_string(&mut reply)?;
    assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");
    Ok(())
}

#[test]
fn headers_above_the_limit_are_refused() -> Result<()> {
    let api = Api::start(&[])?;
    for (size, status) in [(15_000, 200), (40_000, 431)] {
        let cookie = "x".repeat(size);
        assert_eq!(api.open("GET", "/health", &[("cookie", &cookie)], b"")?.status(), status);
    }
    Ok(())
}

#[test]
fn the_page_is_our_own_behind_a_proxy_whatever_host_that_sends() -> Result<()> {
    let api = Api::start(&["--api-host", "node.example"])?;
    for (host, origin, expected) in [
        ("node.example", "https://node.example:8443", ALLOWED),
        ("127.0.0.1:9441", "http://node.example:8080", ALLOWED),
        ("node.example:8443", "https://node.example:8444", FORBIDDEN),
        ("node.example", "https://other.example", FORBIDDEN),
    ] {
        let reply = api.call("GET", "/v1/status", &[("host", host), ("origin", origin)], b"")?;
        assert_eq!(reply.verdict(), expected, "{origin} to {host}");
    }
    Ok(())
}

#[test]
fn the_page_s_files_are_served_with_their_types() -> Result<()> {
    let api = Api::start(&[])?;
    for (path, kind) in [
        ("/", "text/html; charset=utf-8"),
        ("/style.css", "text/css; charset=utf-8"),
        ("/views/blocks.js", "text/javascript; charset=utf-8"),
        ("/icon.svg", "image/svg+xml"),
    ] {
        let reply = api.call("GET", path, &[], b"")?;
        assert_eq!((reply.status, reply.header("content-type")), (200, kind), "{path}");
    }
    Ok(())
}

#[test]
fn a_file_of_the_page_that_a_browser_has_is_not_sent_again() -> Result<()> {
    let api = Api::start(&[])?;
    let first = api.call("GET", "/app.js", &[], b"")?;
    let own_tag = first.header("etag");
    let other_file = api.call("GET", "/", &[], b"")?;
    let other_tag = other_file.header("etag");
    let ask_with = |tags: &str| api.call("GET", "/app.js", &[("if-none-match", tags)], b"");

    for tags in [own_tag.to_owned(), format!("W/{own_tag}"), format!("{other_tag}, {own_tag}")] {
        let reply = ask_with(&tags)?;
        assert_eq!((reply.status, reply.text.as_str()), (304, ""), "{tags}");
        assert_eq!(reply.header("etag"), own_tag);
        assert_eq!(reply.header("cache-control"), "no-cache");
    }
    let outdated = ask_with(other_tag)?;
    assert_eq!((outdated.status, outdated.text.as_str()), (200, first.text.as_str()));
    Ok(())
}

#[test]
fn only_the_named_sites_may_call_and_none_is_the_operator() -> Result<()> {
    let api = Api::start(&[
        "--bootstrap",
        "--api-cors",
        "HTTPS://Shop.example:443/, http://localhost:3000",
    ])?;
    let from = |origin, method, path| {
        api.call(method, path, &[("origin", origin), ("sec-fetch-site", "cross-site")], b"")
    };
    for origin in ["https://shop.example", "http://localhost:3000"] {
        let reply = from(origin, "GET", "/v1/status")?;
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), (200, origin));
        assert_eq!(from(origin, "DELETE", "/v1/bans/192.0.2.1")?.verdict(), (403, "unauthorized"));

        let preflight = api.open("OPTIONS", "/v1/transactions", &[("origin", origin)], b"")?;
        assert_eq!(preflight.status(), 204);
        assert_eq!(preflight.headers()["access-control-allow-origin"], origin);
        assert_eq!(preflight.headers()["access-control-allow-methods"], "GET,POST,DELETE");
        assert_eq!(
            preflight.headers()["access-control-allow-headers"],
            "authorization,content-type"
        );

        let refusal =
            api.call("GET", "/v1/status", &[("origin", origin), ("host", "other.example")], b"")?;
        assert_eq!((refusal.status, refusal.header("access-control-allow-origin")), (403, origin));
    }
    for origin in
        ["http://shop.example", "https://shop.example.org", "http://localhost:3001", "null"]
    {
        let reply = from(origin, "GET", "/v1/status")?;
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), (403, ""));
        assert_eq!(api.open("OPTIONS", "/v1/status", &[("origin", origin)], b"")?.status(), 403);
    }
    let refusal = Api::start(&["--api-cors", "*"]).err().map(|error| format!("{error:#}"));
    assert!(refusal.is_some_and(|it| it.contains("name each site")));
    Ok(())
}
