//! A blocking client.

use std::{fmt::Display, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use zpu_consensus::{Address, Hash, Transaction, encode};
use zpu_plumbing::secret::hide_password;

use crate::{cookie::Cookie, *};

/// Where a node's API is unless it was told otherwise.
pub const DEFAULT_URL: &str = "http://127.0.0.1:9441";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
/// The largest reply lists 16,384 transactions in about 7 MB.
const MAX_REPLY_SIZE: u64 = 16 << 20;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The node did not answer.
    #[error("cannot reach a node at {url}: {cause}. Is it running, with its API there?")]
    Unreachable {
        /// The node's URL.
        url: String,
        /// What the connection reported.
        cause: String,
    },
    /// The node answered with an error.
    #[error("{} ({})", .0.message, .0.code)]
    Refused(ErrorDetail),
    /// Something answered, but not as a node does.
    #[error("{url} does not answer like a ZPU node's API: {cause}")]
    Foreign {
        /// The URL.
        url: String,
        /// What was wrong with the reply.
        cause: String,
    },
}

impl ClientError {
    /// The node's error code, if it gave one.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused(error) => Some(&error.code),
            _ => None,
        }
    }
}

type Result<T> = std::result::Result<T, ClientError>;
type Sent = std::result::Result<ureq::http::Response<ureq::Body>, ureq::Error>;

/// A connection to one node's API. Clones share their connections.
///
/// It follows no redirect, so its token goes to no other server. For a call that changes a node on
/// this machine, it finds the node's [`cookie`] by itself.
#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    /// With any password.
    target: String,
    url: String,
    token: Option<String>,
    timeout: Duration,
}

impl Client {
    /// A client of the node at `url`, which may leave out `http://`, with its bearer token if any.
    pub fn new(url: &str, token: Option<String>) -> Self {
        Self::trusting(url, token, &Trust::default())
    }

    /// Like [`Client::new`], for an `https://` URL whose certificate `trust` vouches for.
    pub fn trusting(url: &str, token: Option<String>, trust: &Trust) -> Self {
        let url = url.trim().trim_end_matches('/');
        let target: String = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .tls_config(trust.for_https())
            .timeout_connect(Some(CONNECT_TIMEOUT));
        Self {
            agent: config.build().into(),
            url: hide_password(&target),
            target,
            token,
            timeout: TIMEOUT,
        }
    }

    /// Gives up on each call after this long, in place of 30 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The node's URL, with `***` for any password.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// `GET /v1/status`.
    pub fn status(&self) -> Result<Status> {
        self.get("/v1/status")
    }

    /// `GET /v1/status`, with the warnings.
    pub fn status_detail(&self) -> Result<StatusDetail> {
        self.get("/v1/status")
    }

    /// `GET /v1/peers`.
    pub fn peers(&self) -> Result<Peers> {
        self.get("/v1/peers")
    }

    /// `GET /v1/peers`, with the bans and the failed dials.
    pub fn peers_detail(&self) -> Result<PeersDetail> {
        self.get("/v1/peers")
    }

    /// `POST /v1/peers`.
    pub fn add_peer(&self, address: &str) -> Result<Health> {
        self.post("/v1/peers", &NewPeer { address: address.into() })
    }

    /// `DELETE /v1/peers/{id}`.
    pub fn drop_peer(&self, id: &str) -> Result<Health> {
        self.delete(&format!("/v1/peers/{}", escape(id)))
    }

    /// `POST /v1/bans`.
    pub fn ban(&self, target: &str, seconds: Option<u32>) -> Result<Ban> {
        self.post("/v1/bans", &NewBan { target: target.into(), seconds })
    }

    /// `DELETE /v1/bans/{target}`.
    pub fn unban(&self, target: &str) -> Result<Health> {
        self.delete(&format!("/v1/bans/{}", escape(target)))
    }

    /// `GET /v1/mempool`.
    pub fn mempool(&self) -> Result<Mempool> {
        self.get("/v1/mempool")
    }

    /// `GET /v1/mempool`: up to `limit` transactions from `offset`, of those from or to `address`.
    pub fn mempool_page(
        &self,
        address: Option<&Address>,
        offset: usize,
        limit: usize,
    ) -> Result<MempoolPage> {
        self.get(&format!(
            "/v1/mempool?offset={offset}&limit={limit}{}",
            parameter("address", address)
        ))
    }

    /// `GET /v1/mining`, with the earnings.
    pub fn mining_detail(&self) -> Result<MiningDetail> {
        self.get("/v1/mining")
    }

    /// `GET /v1/mining`.
    pub fn mining(&self) -> Result<Mining> {
        self.get("/v1/mining")
    }

    /// `POST /v1/mining/pause`.
    pub fn pause_mining(&self) -> Result<MiningDetail> {
        self.post("/v1/mining/pause", &serde_json::json!({}))
    }

    /// `POST /v1/mining/resume`.
    pub fn resume_mining(&self) -> Result<MiningDetail> {
        self.post("/v1/mining/resume", &serde_json::json!({}))
    }

    /// `GET /v1/blocks/{id}`, by height or hash.
    pub fn block(&self, id: impl Display) -> Result<Block> {
        self.get(&format!("/v1/blocks/{}", escape(id)))
    }

    /// `GET /v1/blocks/{id}`, with the fees.
    pub fn block_detail(&self, id: impl Display) -> Result<BlockDetail> {
        self.get(&format!("/v1/blocks/{}", escape(id)))
    }

    /// `GET /v1/blocks`: up to `limit` blocks of the best chain, from height `from` or the tip down.
    pub fn blocks(&self, from: Option<u64>, limit: usize) -> Result<Blocks> {
        self.get(&format!("/v1/blocks?limit={limit}{}", parameter("from", from)))
    }

    /// `GET /v1/blocks/{id}/raw`.
    pub fn raw_block(&self, id: impl Display) -> Result<Raw> {
        self.get(&format!("/v1/blocks/{}/raw", escape(id)))
    }

    /// `POST /v1/blocks`.
    pub fn submit_block(&self, raw: Vec<u8>) -> Result<BlockReceipt> {
        self.post("/v1/blocks", &Raw { raw })
    }

    /// `GET /v1/accounts/{address}`.
    pub fn account(&self, address: &Address) -> Result<Account> {
        self.get(&format!("/v1/accounts/{address}"))
    }

    /// `GET /v1/accounts/{address}`, with what genesis gave it.
    pub fn account_detail(&self, address: &Address) -> Result<AccountDetail> {
        self.get(&format!("/v1/accounts/{address}"))
    }

    /// `GET /v1/accounts/{address}/history`.
    pub fn history(
        &self,
        address: &Address,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<History> {
        let cursor = parameter("cursor", cursor);
        self.get(&format!("/v1/accounts/{address}/history?limit={limit}{cursor}"))
    }

    /// `GET /v1/accounts/{address}/changes`, from genesis unless `since` a block.
    pub fn changes(
        &self,
        address: &Address,
        since: Option<&Hash>,
        limit: usize,
    ) -> Result<AccountChanges> {
        let since = parameter("since", since);
        self.get(&format!("/v1/accounts/{address}/changes?limit={limit}{since}"))
    }

    /// `POST /v1/regtest/mine`.
    pub fn regtest_mine(&self, blocks: u64, address: Option<Address>) -> Result<RegtestTip> {
        self.post("/v1/regtest/mine", &RegtestMine { blocks, address })
    }

    /// `POST /v1/regtest/reorg`.
    pub fn regtest_reorg(&self, depth: u64) -> Result<RegtestTip> {
        self.post("/v1/regtest/reorg", &RegtestReorg { depth })
    }

    /// `GET /v1/transactions/{id}`.
    pub fn transaction(&self, id: &Hash) -> Result<TransactionInfo> {
        self.get(&format!("/v1/transactions/{id}"))
    }

    /// `POST /v1/transactions`.
    pub fn submit_transaction(&self, transaction: &Transaction) -> Result<TransactionReceipt> {
        self.post("/v1/transactions", &Raw { raw: encode(transaction) })
    }

    /// `POST /v1/transactions?new=true`, which fails with `nonce_taken` unless this is a payment of
    /// its own. Release 0.1.0 takes it as [`Client::submit_transaction`].
    pub fn submit_new_transaction(&self, transaction: &Transaction) -> Result<TransactionReceipt> {
        self.post("/v1/transactions?new=true", &Raw { raw: encode(transaction) })
    }

    /// `POST /v1/transactions?new=true&unique=true`, for a salted signature that was never sent before.
    pub fn submit_unique_transaction(
        &self,
        transaction: &Transaction,
    ) -> Result<TransactionReceipt> {
        self.post("/v1/transactions?new=true&unique=true", &Raw { raw: encode(transaction) })
    }

    /// `GET /v1/work`. With `after`, it waits until there is other work, a second at most.
    pub fn work(&self, address: Option<&Address>, after: Option<&str>) -> Result<Work> {
        let query = parameter("address", address) + &parameter("after", after);
        self.get(&format!("/v1/work{}", query.replacen('&', "?", 1)))
    }

    /// `POST /v1/submit`.
    pub fn submit(&self, submission: &Submission) -> Result<SubmissionReply> {
        self.post("/v1/submit", submission)
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(|client| client.prepared(client.agent.get(client.target.clone() + path)).call())
    }

    fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(|client| {
            client.prepared(client.agent.delete(client.target.clone() + path)).call()
        })
    }

    fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).expect("the API's types have only text as keys");
        self.call(|client| {
            let request = client.prepared(client.agent.post(client.target.clone() + path));
            request.content_type("application/json").send(&body)
        })
    }

    /// Sends a request, and sends it once more with the cookie if it was refused for want of that.
    fn call<T: DeserializeOwned>(&self, send: impl Fn(&Self) -> Sent) -> Result<T> {
        let reply = send(self);
        let Some(Cookie { url, token }) = self.cookie_named_by(&reply) else {
            return self.read(reply);
        };
        let with_cookie = Self { target: url, token: Some(token), ..self.clone() };
        self.read(send(&with_cookie))
    }

    fn cookie_named_by(&self, reply: &Sent) -> Option<Cookie> {
        let reply = reply.as_ref().ok()?;
        let answer = reply.headers().get(cookie::ANSWER_HEADER)?;
        if !reply.status().is_client_error() || !cookie::is_on_this_machine(&self.target) {
            return None;
        }
        Cookie::read(&self.target, answer.as_bytes())
    }

    fn prepared<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        let mut request = request.config().timeout_global(Some(self.timeout)).build();
        if cookie::is_on_this_machine(&self.target) {
            request = request.header(cookie::QUESTION_HEADER, "1");
        }
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn read<T: DeserializeOwned>(&self, reply: Sent) -> Result<T> {
        let url = || self.url.clone();
        let unreachable = |error: ureq::Error| ClientError::Unreachable {
            url: url(),
            cause: error.to_string().replace(&self.target, &self.url),
        };
        let mut reply = reply.map_err(unreachable)?;
        let body = reply.body_mut().with_config().limit(MAX_REPLY_SIZE).read_to_vec();
        let (status, body) = (reply.status(), body.map_err(unreachable)?);
        let foreign =
            |error| ClientError::Foreign { url: url(), cause: format!("{status}, {error}") };
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(foreign);
        }
        Err(ClientError::Refused(
            serde_json::from_slice::<ErrorReply>(&body).map_err(foreign)?.error,
        ))
    }
}

fn parameter(name: &str, value: Option<impl Display>) -> String {
    value.map_or(String::new(), |value| format!("&{name}={}", escape(value)))
}

/// Keeps text as one part of a URL, whatever it holds.
fn escape(value: impl Display) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    value.to_string().bytes().map(escape).collect()
}
