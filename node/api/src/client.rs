//! A blocking client of a node's API, with one method for each route.

use std::{fmt::Display, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use zpu_consensus::{Address, Checkpoint, Hash, Transaction, encode};

use crate::{
    chain::{Block, BlockReceipt, Blocks, Raw},
    changes::AccountChanges,
    checkpoint::CheckpointInfo,
    cookie::{self, Cookie},
    error::{ErrorCode, ErrorDetail, ErrorReply},
    farm::RigReport,
    foreign,
    mining::{Mining, Submission, SubmissionReply, Work},
    payments::{
        Account, History, Mempool, ReservationReceipt, TransactionInfo, TransactionReceipt,
    },
    peers::{Ban, NewBan, NewPeer, Peers},
    regtest::{RegtestMine, RegtestReorg, RegtestTip},
    reorganisations::Reorganisations,
    statistics::{LargestAccounts, MinerShares, Period, Series, Stats},
    status::{Health, Status},
    tips::{ExclusionChange, NewExclusion, Tips},
    tls::{Trust, explain_tls},
    url::{NodeUrl, proxy_for},
};

/// Where a node's API is unless it was told otherwise.
pub const DEFAULT_URL: &str = "http://127.0.0.1:9441";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
/// The largest reply lists 16,384 transactions in about 7 MB.
const MAX_REPLY_SIZE: u64 = 16 << 20;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The node did not answer, or a proxy has answered that it is away.
    #[error("cannot reach a node at {url}: {cause}")]
    Unreachable {
        /// The node's URL.
        url: String,
        /// What the connection reported, and the next step.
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
    pub fn code(&self) -> Option<&ErrorCode> {
        match self {
            Self::Refused(error) => Some(&error.code),
            _ => None,
        }
    }
}

/// Which of the mempool's transactions to list. The default is the first 100 of all.
#[derive(Clone, Copy, Debug, Default)]
pub struct MempoolQuery {
    /// Only those from or to this address.
    pub address: Option<Address>,
    /// How many to skip.
    pub offset: usize,
    /// How many to list, up to 500.
    pub limit: Option<usize>,
}

/// A name in a query, and its value. One without a value is left out.
type Parameter = (&'static str, Option<String>);
type Result<T> = std::result::Result<T, ClientError>;
type Sent = std::result::Result<ureq::http::Response<ureq::Body>, ureq::Error>;

/// A connection to one node's API. Clones share their connections.
///
/// It follows no redirect, so its token goes to no other server. For a call that changes a node on
/// this machine, it finds the node's [`cookie`] by itself. It reaches other machines through the
/// proxy that `http_proxy`, `https_proxy` or `all_proxy` names, unless `no_proxy` lists them.
#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    url: NodeUrl,
    /// Why no call can be made, if the environment names a proxy that cannot be used.
    proxy_fault: Option<String>,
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
        let url = NodeUrl::parse(url);
        let proxy = proxy_for(&url.base, |name| std::env::var(name).ok());
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(proxy.clone().unwrap_or_default())
            .max_redirects(0)
            .tls_config(trust.for_https())
            .timeout_connect(Some(CONNECT_TIMEOUT));
        Self {
            agent: config.build().into(),
            url,
            proxy_fault: proxy.err(),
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
        &self.url.shown
    }

    /// `GET /v1/status`.
    pub fn status(&self) -> Result<Status> {
        self.get("/v1/status")
    }

    /// `GET /health`.
    pub fn health(&self) -> Result<Health> {
        self.get("/health")
    }

    /// `GET /v1/peers`.
    pub fn peers(&self) -> Result<Peers> {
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

    /// `GET /v1/tips`.
    pub fn tips(&self) -> Result<Tips> {
        self.get("/v1/tips")
    }

    /// `POST /v1/exclusions`. It returns once the node has changed branch, which may take long.
    pub fn exclude(&self, hash: Hash) -> Result<ExclusionChange> {
        self.post("/v1/exclusions", &NewExclusion { hash })
    }

    /// `DELETE /v1/exclusions/{hash}`. It may take as long.
    pub fn reconsider(&self, hash: &Hash) -> Result<ExclusionChange> {
        self.delete(&format!("/v1/exclusions/{hash}"))
    }

    /// `GET /v1/mempool`.
    pub fn mempool(&self, query: MempoolQuery) -> Result<Mempool> {
        let query = [
            parameter("offset", Some(query.offset)),
            parameter("limit", query.limit),
            parameter("address", query.address),
        ];
        self.get_with("/v1/mempool", &query)
    }

    /// `GET /v1/mining`.
    pub fn mining(&self) -> Result<Mining> {
        self.get("/v1/mining")
    }

    /// `POST /v1/mining/pause`.
    pub fn pause_mining(&self) -> Result<Mining> {
        self.post("/v1/mining/pause", &serde_json::json!({}))
    }

    /// `POST /v1/mining/resume`.
    pub fn resume_mining(&self) -> Result<Mining> {
        self.post("/v1/mining/resume", &serde_json::json!({}))
    }

    /// `DELETE /v1/rigs/{id}`.
    pub fn remove_rig(&self, id: &str) -> Result<Health> {
        self.delete(&format!("/v1/rigs/{}", escape(id)))
    }

    /// `GET /v1/blocks/{id}`, by height or hash.
    pub fn block(&self, id: impl Display) -> Result<Block> {
        self.get(&format!("/v1/blocks/{}", escape(id)))
    }

    /// `GET /v1/blocks`: up to `limit` blocks of the best chain, from height `from` or the tip down.
    pub fn blocks(&self, from: Option<u64>, limit: usize) -> Result<Blocks> {
        self.get_with("/v1/blocks", &[parameter("limit", Some(limit)), parameter("from", from)])
    }

    /// `GET /v1/blocks/{id}/raw`.
    pub fn raw_block(&self, id: impl Display) -> Result<Raw> {
        self.get(&format!("/v1/blocks/{}/raw", escape(id)))
    }

    /// `POST /v1/blocks`.
    pub fn submit_block(&self, raw: Vec<u8>) -> Result<BlockReceipt> {
        self.post("/v1/blocks", &Raw { raw })
    }

    /// `GET /v1/reorganisations`: up to 100, after the `offset` newest.
    pub fn reorganisations(&self, offset: usize) -> Result<Reorganisations> {
        self.get_with("/v1/reorganisations", &[parameter("offset", Some(offset))])
    }

    /// `GET /v1/stats`.
    pub fn stats(&self) -> Result<Stats> {
        self.get("/v1/stats")
    }

    /// `GET /v1/stats/series`.
    pub fn series(&self, period: Period) -> Result<Series> {
        self.get_with("/v1/stats/series", &[parameter("period", Some(period))])
    }

    /// `GET /v1/stats/miners`.
    pub fn miner_shares(&self, period: Period, limit: usize) -> Result<MinerShares> {
        let query = [parameter("period", Some(period)), parameter("limit", Some(limit))];
        self.get_with("/v1/stats/miners", &query)
    }

    /// `GET /v1/stats/accounts`.
    pub fn largest_accounts(&self, limit: usize) -> Result<LargestAccounts> {
        self.get_with("/v1/stats/accounts", &[parameter("limit", Some(limit))])
    }

    /// `GET /v1/checkpoint`.
    pub fn checkpoint(&self) -> Result<CheckpointInfo> {
        self.get("/v1/checkpoint")
    }

    /// `POST /v1/checkpoint`, which gives the latest: this one, or one that is later.
    pub fn submit_checkpoint(&self, checkpoint: &Checkpoint) -> Result<CheckpointInfo> {
        self.post("/v1/checkpoint", &Raw { raw: encode(checkpoint) })
    }

    /// `GET /v1/accounts/{address}`.
    pub fn account(&self, address: &Address) -> Result<Account> {
        self.get(&format!("/v1/accounts/{address}"))
    }

    /// `GET /v1/accounts/{address}/history`.
    pub fn history(
        &self,
        address: &Address,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<History> {
        let query = [parameter("limit", Some(limit)), parameter("cursor", cursor)];
        self.get_with(&format!("/v1/accounts/{address}/history"), &query)
    }

    /// `GET /v1/accounts/{address}/changes`, from genesis unless `since` a block.
    pub fn changes(
        &self,
        address: &Address,
        since: Option<&Hash>,
        limit: usize,
    ) -> Result<AccountChanges> {
        let query = [parameter("limit", Some(limit)), parameter("since", since)];
        self.get_with(&format!("/v1/accounts/{address}/changes"), &query)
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

    /// `POST /v1/reservations`, with a payment that is signed for the [`crate::trial_genesis`].
    pub fn reserve_nonce(&self, trial: &Transaction) -> Result<ReservationReceipt> {
        self.post("/v1/reservations", &Raw { raw: encode(trial) })
    }

    /// `POST /v1/transactions`.
    pub fn submit_transaction(&self, transaction: &Transaction) -> Result<TransactionReceipt> {
        self.post("/v1/transactions", &Raw { raw: encode(transaction) })
    }

    /// `POST /v1/transactions?new=true`, which fails with `nonce_taken` unless this is a payment of
    /// its own.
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
        self.get_with("/v1/work", &[parameter("address", address), parameter("after", after)])
    }

    /// `POST /v1/submit`.
    pub fn submit(&self, submission: &Submission) -> Result<SubmissionReply> {
        self.post("/v1/submit", submission)
    }

    /// Like [`Client::work`], for a rig that the node is to list.
    pub fn work_for_rig(
        &self,
        address: &Address,
        after: Option<&str>,
        rig: &RigReport,
    ) -> Result<Work> {
        let query = [parameter("address", Some(address)), parameter("after", after)];
        self.get_with(&format!("/v1/work?{}", rig_query(rig)), &query)
    }

    /// Like [`Client::submit`], for a rig whose block it is to count as.
    pub fn submit_for_rig(
        &self,
        submission: &Submission,
        rig: &RigReport,
    ) -> Result<SubmissionReply> {
        self.post(&format!("/v1/submit?{}", rig_query(rig)), submission)
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.get_with(path, &[])
    }

    fn get_with<T: DeserializeOwned>(&self, path: &str, query: &[Parameter]) -> Result<T> {
        self.call(|client| {
            let mut request = client.agent.get(client.url.base.clone() + path);
            for (name, value) in query {
                if let Some(value) = value {
                    request = request.query(name, value);
                }
            }
            client.prepared(request).call()
        })
    }

    fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(|client| {
            client.prepared(client.agent.delete(client.url.base.clone() + path)).call()
        })
    }

    pub(crate) fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).expect("the API's types have only text as keys");
        self.call(|client| {
            let request = client.prepared(client.agent.post(client.url.base.clone() + path));
            request.content_type("application/json").send(&body)
        })
    }

    /// Sends a request, and sends it once more with the cookie if it was refused for want of that.
    fn call<T: DeserializeOwned>(&self, send: impl Fn(&Self) -> Sent) -> Result<T> {
        if let Some(fault) = &self.proxy_fault {
            return Err(self.unreachable(fault.clone()));
        }
        let reply = send(self);
        let Some(Cookie { url, token }) = self.cookie_named_by(&reply) else {
            return self.read(reply);
        };
        let with_cookie = Self { url: NodeUrl::parse(&url), token: Some(token), ..self.clone() };
        self.read(send(&with_cookie))
    }

    fn cookie_named_by(&self, reply: &Sent) -> Option<Cookie> {
        let reply = reply.as_ref().ok()?;
        let answer = reply.headers().get(cookie::ANSWER_HEADER)?;
        if !reply.status().is_client_error() || !cookie::is_on_this_machine(&self.url.base) {
            return None;
        }
        Cookie::read(&self.url.base, answer.as_bytes())
    }

    fn prepared<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        let mut request = request.config().timeout_global(Some(self.timeout)).build();
        if cookie::is_on_this_machine(&self.url.base) {
            request = request.header(cookie::QUESTION_HEADER, "1");
        }
        let bearer = self.token.as_ref().map(|token| format!("Bearer {token}"));
        match bearer.or_else(|| self.url.login.clone()) {
            Some(credentials) => request.header("authorization", credentials),
            None => request,
        }
    }

    fn read<T: DeserializeOwned>(&self, reply: Sent) -> Result<T> {
        let mut reply = reply.map_err(|error| self.failure(&error))?;
        let body = reply.body_mut().with_config().limit(MAX_REPLY_SIZE).read_to_vec();
        let body = body.map_err(|error| self.failure(&error))?;
        let status = reply.status();
        let foreign = |error| {
            let cause = foreign::explain(status, reply.headers(), &error);
            if foreign::is_temporary(status) {
                return self.unreachable(cause);
            }
            ClientError::Foreign { url: self.url().into(), cause }
        };
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(foreign);
        }
        let refusal: ErrorReply = serde_json::from_slice(&body).map_err(foreign)?;
        Err(ClientError::Refused(refusal.error))
    }

    fn unreachable(&self, cause: String) -> ClientError {
        ClientError::Unreachable { url: self.url().into(), cause }
    }

    /// Explains a call that got no reply.
    fn failure(&self, error: &ureq::Error) -> ClientError {
        if let ureq::Error::Io(error) = error
            && let Some(cause) = explain_tls(error)
        {
            return self.unreachable(cause);
        }
        self.unreachable(match self.agent.config().proxy() {
            Some(proxy) => format!(
                "{error}, through the proxy {}:{}. To go without it, add the node's host to no_proxy",
                proxy.host(),
                proxy.port()
            ),
            None => format!("{error}. Is it running, with its API there?"),
        })
    }
}

fn rig_query(rig: &RigReport) -> String {
    let RigReport { name, session, uptime_ms, attempts } = rig;
    let name = escape(name);
    let session = escape(session);
    format!("rig={name}&session={session}&uptime_ms={uptime_ms}&attempts={attempts}")
}

fn parameter(name: &'static str, value: Option<impl Display>) -> Parameter {
    (name, value.map(|value| value.to_string()))
}

/// Keeps text as one segment of a path, whatever it holds.
fn escape(value: impl Display) -> String {
    utf8_percent_encode(&value.to_string(), NON_ALPHANUMERIC).to_string()
}
