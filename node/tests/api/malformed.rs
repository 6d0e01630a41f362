//! Requests that make no sense get a 4xx in the error shape, which [`Api`] checks.

use anyhow::Result;
use serde_json::json;
use zpu_consensus::{Address, encode};
use zpu_testnet::{ChainBuilder, easy_params};

use crate::http::{Api, JSON};

const PAYEE: Address = Address([7; 32]);

#[test]
fn bad_paths_and_parameters() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let places = [
        "/v1/blocks/@".into(),
        "/v1/blocks/@/raw".into(),
        "/v1/blocks?from=@".into(),
        "/v1/blocks?limit=@".into(),
        "/v1/blocks/0?offset=@".into(),
        "/v1/transactions/@".into(),
        "/v1/accounts/@".into(),
        "/v1/accounts/@/history".into(),
        format!("/v1/accounts/{PAYEE}/history?cursor=@"),
        format!("/v1/accounts/{PAYEE}/history?limit=@"),
        "/v1/work?address=@".to_owned(),
    ];
    let mistyped = PAYEE.to_string().replacen("1q", "1p", 1);
    let texts = [
        "-1",
        "1.5",
        "x",
        "%00",
        "%ff",
        "%",
        "%F0%9F%99%82",
        "18446744073709551616",
        &"z".repeat(4000),
        &mistyped,
    ];
    for path in places.iter().flat_map(|place| texts.map(|text| place.replace('@', text))) {
        assert_eq!(api.call("GET", &path, &[], b"")?.verdict(), (400, "bad_request"), "{path}");
    }
    for path in ["/v1/work".into(), format!("/v1/work?address={}", Address::default())] {
        assert_eq!(api.call("GET", &path, &[], b"")?.verdict(), (400, "bad_request"), "{path}");
    }
    Ok(())
}

#[test]
fn what_is_not_there() -> Result<()> {
    let api = Api::start(&[])?;
    let hash = "ab".repeat(32);
    let paths = [
        "/v1/blocks/1",
        "/v1/blocks/18446744073709551615",
        &format!("/v1/blocks/{hash}/raw"),
        &format!("/v1/transactions/{hash}"),
        "/v2/status",
        "/views/../../Cargo.toml",
    ];
    for path in paths {
        assert_eq!(api.call("GET", path, &[], b"")?.verdict(), (404, "not_found"), "{path}");
    }
    for (method, path) in [("POST", "/v1/status"), ("GET", "/v1/submit"), ("PUT", "/v1/blocks")] {
        assert_eq!(api.call(method, path, &[JSON], b"{}")?.status, 405, "{method} {path}");
    }
    Ok(())
}

#[test]
fn bad_bodies() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let deep = "[".repeat(1000);
    let bodies: [&[u8]; _] = [
        b"",
        b"{",
        b"{}",
        b"null",
        b"\xff\xfe",
        br#"{"raw": 1, "work_id": 1, "nonce": 1}"#,
        br#"{"raw": "abc", "work_id": "a", "nonce": -1}"#,
        br#"{"raw": "zz", "work_id": "a", "nonce": "18446744073709551616"}"#,
        deep.as_bytes(),
    ];
    for body in bodies {
        for path in ["/v1/blocks", "/v1/transactions"] {
            assert_eq!(api.call("POST", path, &[JSON], body)?.verdict(), (400, "bad_request"));
        }
        // Mining clients expect status 200 whatever happens.
        let reply = api.call("POST", "/v1/submit", &[JSON], body)?;
        assert_eq!((reply.status, &reply.json["accepted"]), (200, &json!(false)));
    }

    let mut chain = ChainBuilder::new(&easy_params());
    let payment = chain.payment(0, PAYEE, 1);
    let block = encode(chain.push(vec![payment.clone()]));
    for (path, bytes) in [("/v1/blocks", block), ("/v1/transactions", encode(&payment))] {
        let longer = [&bytes[..], &[0]].concat();
        for wrong in [&bytes[..0], &bytes[..100], &bytes[..bytes.len() - 1], &longer] {
            assert_eq!(api.post_raw(path, wrong)?.verdict(), (400, "malformed"), "{path}");
        }
    }
    let status = api.node.api().status()?;
    assert_eq!((status.height, status.mempool), (0, 0));
    Ok(())
}
