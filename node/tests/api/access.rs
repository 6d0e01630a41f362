//! Who may call which route, what visitors see, and where a token goes.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
    sync::mpsc,
};

use anyhow::{Context, Result};
use serde_json::json;
use zpu_api::cookie;
use zpu_consensus::Address;
use zpu_testnet::{Launch, PATIENCE, command, easy_params};

use crate::http::{Api, JSON};

const FORWARDED: (&str, &str) = ("x-forwarded-for", "192.0.2.1");
const TOKEN: &str = "sesame-sesame-sesame";

/// What a proxy's visitors may call. A new route belongs here only if strangers may have it.
const FOR_VISITORS: &[&str] = &[
    "GET /health",
    "GET /ready",
    "GET /v1/accounts/{address}",
    "GET /v1/accounts/{address}/changes",
    "GET /v1/accounts/{address}/history",
    "GET /v1/blocks",
    "GET /v1/blocks/{id}",
    "GET /v1/blocks/{id}/raw",
    "GET /v1/checkpoint",
    "GET /v1/events",
    "GET /v1/mempool",
    "GET /v1/reorganisations",
    "GET /v1/site",
    "GET /v1/spec",
    "GET /v1/stats",
    "GET /v1/stats/accounts",
    "GET /v1/stats/miners",
    "GET /v1/stats/series",
    "GET /v1/status",
    "GET /v1/tips",
    "GET /v1/transactions/{id}",
    "POST /v1/checkpoint",
    "POST /v1/regtest/mine",
    "POST /v1/regtest/reorg",
    "POST /v1/reservations",
    "POST /v1/transactions",
];
/// What else takes a body without the cookie. Each is checked by its proof of work.
const FOR_MINERS: [&str; 2] = ["POST /v1/blocks", "POST /v1/submit"];

fn regtest(flags: &[&str]) -> Result<Api> {
    let params = zpu_genesis::builtin("regtest").context("no regtest chain")?;
    Api::of(Launch::new(&params)?.args(flags).start()?, &[])
}

/// Each operation of the document, as in `GET /health`, with the access that it declares.
fn declared(api: &Api) -> Result<BTreeMap<String, String>> {
    let mut operations = BTreeMap::new();
    for (path, item) in api.document["paths"].as_object().context("no paths")? {
        for (method, operation) in item.as_object().context("no operations")? {
            let name = format!("{} {path}", method.to_uppercase());
            let access = operation["x-access"].as_str().with_context(|| name.clone())?;
            operations.insert(name, access.to_owned());
        }
    }
    Ok(operations)
}

/// The operations that let a request with these headers in.
fn admitting(api: &Api, headers: &[(&str, &str)]) -> Result<Vec<String>> {
    let mut admitted = Vec::new();
    for name in declared(api)?.into_keys() {
        let (method, path) = name.split_once(' ').context("no method")?;
        let headers = [headers, &[JSON]].concat();
        let status = api.open(method, &path.replace(['{', '}'], ""), &headers, b"{}")?.status();
        if !matches!(status.as_u16(), 401 | 403) {
            admitted.push(name);
        }
    }
    Ok(admitted)
}

fn declaring(api: &Api, accesses: &[&str]) -> Result<Vec<String>> {
    let mut operations = declared(api)?;
    operations.retain(|_, access| accesses.contains(&access.as_str()));
    Ok(operations.into_keys().collect())
}

#[test]
fn every_route_declares_its_access_and_is_held_to_it() -> Result<()> {
    let api = regtest(&["--api-host", "node.example"])?;
    assert_eq!(declaring(&api, &["open", "public"])?, FOR_VISITORS);
    for header in [
        FORWARDED,
        ("x-forwarded-proto", "https"),
        ("forwarded", "for=192.0.2.1"),
        ("x-real-ip", "192.0.2.1"),
        ("via", "1.1 proxy"),
        ("referer", "https://proxy.example/zpu/"),
        ("host", "node.example"),
    ] {
        assert_eq!(admitting(&api, &[header])?, FOR_VISITORS, "{header:?}");
    }
    assert_eq!(admitting(&api, &[FORWARDED, ("authorization", "Bearer wrong")])?, FOR_VISITORS);

    let without_cookie = admitting(&api, &[])?;
    assert_eq!(without_cookie, declaring(&api, &["open", "public", "private"])?);
    for name in without_cookie.iter().filter(|name| !name.starts_with("GET ")) {
        let is_listed = FOR_VISITORS.iter().chain(&FOR_MINERS).any(|listed| listed == name);
        assert!(is_listed, "{name} changes the node without the cookie");
    }
    let with_cookie = admitting(&api, &[FORWARDED, ("authorization", &api.cookie()?)])?;
    assert_eq!(with_cookie, Vec::from_iter(declared(&api)?.into_keys()));
    Ok(())
}

#[test]
fn api_public_shows_visitors_everything_and_lets_them_change_nothing() -> Result<()> {
    let api = regtest(&["--api-public"])?;
    assert_eq!(admitting(&api, &[FORWARDED])?, declaring(&api, &["open", "public", "private"])?);
    let status = api.call("GET", "/v1/status", &[FORWARDED], b"")?.json;
    assert_ne!(status["listen_addrs"], json!([]));
    Ok(())
}

#[test]
fn a_visitor_s_status_has_no_address_path_or_warning() -> Result<()> {
    let mut gone = Launch::new(&easy_params())?.start()?;
    gone.stop()?;
    let coinbase = Address([7; 32]).to_string();
    let launch = Launch::new(&easy_params())?.joining(&gone).args(["--coinbase", &coinbase]);
    let api = Api::of(launch.start()?, &[])?;
    zpu_testnet::wait_until("the warning", || {
        api.get("/v1/status").is_ok_and(|status| status["warnings"] != json!([]))
    })?;
    let own = api.call("GET", "/v1/status", &[], b"")?.text;
    let shown = api.call("GET", "/v1/status", &[FORWARDED], b"")?;
    for private in ["127.0.0.1", &coinbase, "bootnode"] {
        assert!(own.contains(private), "{private} is not in {own}");
        assert!(!shown.text.contains(private), "{private} is in {}", shown.text);
    }
    assert_eq!(shown.json["height"], 0);

    let question = (cookie::QUESTION_HEADER, "1");
    let refusal = api.call("DELETE", "/v1/bans/192.0.2.2", &[FORWARDED, question], b"")?;
    assert_eq!(refusal.header(cookie::ANSWER_HEADER), "");
    Ok(())
}

#[test]
fn a_request_as_a_bare_nginx_passes_it_on_is_a_visitor_s() -> Result<()> {
    let api = Api::start(&[])?;
    let host = api.node.api().url().trim_start_matches("http://");
    for (path, status) in [("/v1/peers", "403"), ("/metrics", "403"), ("/v1/blocks", "200")] {
        let mut stream = TcpStream::connect(host)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {host}\r\nConnection: close\r\n\r\n")?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        assert_eq!(reply.split(' ').nth(1), Some(status), "{reply}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root, to run curl as a web server's account: scripts/test runs it"]
fn as_root_a_web_server_s_request_is_a_visitor_s_whatever_its_headers() -> Result<()> {
    const NOBODY: u32 = 65534;
    const SOME_PERSON: u32 = 1234;
    let api = Api::start(&[])?;
    let cookie = format!("authorization: {}", api.cookie()?);
    let get = |user_id, path: &str, header: &str| {
        let mut curl = Command::new("/usr/bin/curl");
        curl.env_clear().uid(user_id).args(["-q", "--silent", "--include", "--header", header]);
        let output = curl.arg(format!("{}{path}", api.node.api().url())).output()?;
        anyhow::Ok(String::from_utf8(output.stdout)?)
    };
    let plain = "accept: */*";
    for path in ["/v1/peers", "/v1/mining", "/metrics"] {
        assert!(get(NOBODY, path, plain)?.starts_with("HTTP/1.1 403"), "{path}");
        assert!(get(NOBODY, path, &cookie)?.starts_with("HTTP/1.1 200"), "{path}");
        assert!(get(SOME_PERSON, path, plain)?.starts_with("HTTP/1.1 200"), "{path}");
    }
    let shown = get(NOBODY, "/v1/status", plain)?;
    assert!(shown.starts_with("HTTP/1.1 200") && !shown.contains("127.0.0.1"), "{shown}");
    assert!(get(SOME_PERSON, "/v1/status", plain)?.contains("127.0.0.1"));
    Ok(())
}

#[test]
fn the_cookie_is_private_lasts_one_run_and_is_found_by_the_wallet() -> Result<()> {
    let mut api = Api::start(&[])?;
    let file = api.node.launch().chain_folder().join("api.cookie");
    assert_eq!(file.metadata()?.permissions().mode() & 0o777, 0o600);
    let refusal = api.post("/v1/bans", &json!({ "target": "192.0.2.1" }))?;
    assert_eq!(refusal.verdict(), (403, "unauthorized"));
    assert!(refusal.text.contains("api.cookie"), "{refusal:?}");

    let by_name = api.node.api().url().replace("127.0.0.1", "localhost");
    for (url, target) in [(api.node.api().url(), "192.0.2.2"), (&by_name, "192.0.2.3")] {
        let ran = command("zpu-cli").args(["--node", url, "peers", "ban", target]).output()?;
        assert!(ran.status.success(), "{ran:?}");
    }
    assert_eq!(api.node.api().peers()?.bans.len(), 2);

    let earlier = api.cookie()?;
    api.node.stop()?;
    assert!(!file.exists());
    api.node.restart()?;
    let reply = api.call("DELETE", "/v1/bans/192.0.2.2", &[("authorization", &earlier)], b"")?;
    assert_eq!(reply.verdict(), (401, "unauthorized"));
    api.node.api().unban("192.0.2.2")?;
    Ok(())
}

/// A server that gives every request the same status and headers, and passes on its head.
fn recording_server(head: String) -> Result<(String, mpsc::Receiver<String>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let (sender, requests) = mpsc::channel();
    let body = r#"{"error": {"code": "unauthorized", "message": "no"}}"#;
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(8).flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            sender.send(request.join("\n")).ok();
            let length = body.len();
            let ending = format!("content-length: {length}\r\nconnection: close\r\n\r\n{body}");
            write!(stream, "HTTP/1.1 {head}\r\n{ending}").ok();
        }
    });
    Ok((url, requests))
}

#[test]
fn the_cookie_goes_to_no_other_server_that_names_its_file() -> Result<()> {
    let api = Api::start(&[])?;
    let file = api.node.launch().chain_folder().join("api.cookie");
    let answer = cookie::answer(&file).context("the path is not Unicode")?;
    let (url, requests) =
        recording_server(format!("403 Forbidden\r\n{}: {answer}", cookie::ANSWER_HEADER))?;
    api.node.api().ban("192.0.2.1", None)?;
    let ran = command("zpu-cli").args(["--node", &url, "peers", "unban", "192.0.2.1"]).output()?;
    assert_eq!(ran.status.code(), Some(1), "{ran:?}");
    let requests: Vec<_> = requests.try_iter().collect();
    assert_eq!(requests.len(), 1);
    assert!(!requests[0].contains("authorization"), "{requests:?}");
    assert_eq!(api.node.api().peers()?.bans.len(), 1);
    Ok(())
}

#[test]
fn a_token_follows_no_redirect() -> Result<()> {
    let (elsewhere, redirected) = recording_server("403 Forbidden".into())?;
    let (url, requests) = recording_server(format!("307 Moved\r\nlocation: {elsewhere}/"))?;
    assert!(zpu_api::Client::new(&url, Some(TOKEN.into())).status().is_err());
    assert!(requests.try_recv()?.contains(TOKEN));
    assert_eq!(redirected.try_iter().count(), 0);
    Ok(())
}

#[test]
fn resync_gives_our_token_to_our_own_node_and_to_no_other() -> Result<()> {
    let launch = Launch::new(&easy_params())?;
    let token = launch.folder().join("token");
    fs::write(&token, TOKEN)?;
    let node = launch.clone().args(["--api-token-file"]).args([&token]).start()?;
    let config = launch.folder().join("config.toml");
    let own = node.api().url();
    let api = own.trim_start_matches("http://");
    fs::write(&config, format!("api = '{api}'\napi-token-file = '{}'", token.display()))?;
    let resync = |url: &str| {
        let mut command = launch.command();
        command.args(["resync", "--from", url]);
        command
    };
    let ran = resync(own).arg("--config").arg(&config).output()?;
    assert!(ran.status.success(), "{ran:?}");

    let (other, requests) = recording_server("401 Unauthorized".into())?;
    let ran = resync(&other).arg("--config").arg(&config).output()?;
    assert!(String::from_utf8_lossy(&ran.stderr).contains("--api-token-file"), "{ran:?}");
    assert!(!requests.try_recv()?.contains(TOKEN));
    resync(&other).env("ZPU_API_TOKEN_FILE", &token).output()?;
    assert!(!requests.try_recv()?.contains(TOKEN));
    resync(&other).arg("--api-token-file").arg(&token).output()?;
    assert!(requests.try_recv()?.contains(TOKEN));
    Ok(())
}
