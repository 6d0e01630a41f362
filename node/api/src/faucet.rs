//! The routes of a faucet, which is a server of its own: `zpu-cli faucet serve`.

use serde::{Deserialize, Serialize};
use zpu_consensus::{Address, Hash};

use crate::client::{Client, ClientError};

/// What a faucet gives, and whether it can.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaucetStatus {
    /// The chain's name.
    pub chain: String,
    /// The hash that identifies the chain.
    pub genesis_hash: Hash,
    /// The account that pays, and that coins for the faucet go to.
    pub address: Address,
    /// Whether it takes claims.
    pub state: FaucetState,
    /// Why it takes none, and what to do, for people.
    pub notice: Option<String>,
    /// Units for each claim.
    #[serde(with = "crate::decimal")]
    pub amount: u64,
    /// The most units that it gives in any 24 hours.
    #[serde(with = "crate::decimal")]
    pub daily: u64,
    /// How many of those are left.
    #[serde(with = "crate::decimal")]
    pub left_today: u64,
    /// Units that it holds beyond what it owes.
    #[serde(with = "crate::decimal")]
    pub balance: u64,
}

/// Whether a faucet takes claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaucetState {
    /// It does.
    Open,
    /// It has given the day's total.
    DailyLimit,
    /// It cannot pay another claim.
    Dry,
    /// Its node does not answer or has not caught up, or too many claims wait.
    Unavailable,
}

/// A request for coins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewClaim {
    /// Who is to be paid.
    pub address: String,
}

/// A claim that a faucet has granted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Who is paid.
    pub address: Address,
    /// In units.
    #[serde(with = "crate::decimal")]
    pub amount: u64,
    /// When it was granted.
    pub claimed_at_ms: u64,
    /// How far its payment has come.
    pub state: ClaimState,
    /// The payment, once that is sent.
    pub id: Option<Hash>,
    /// The payment's block, once it is paid.
    pub height: Option<u64>,
}

/// How far a claim's payment has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClaimState {
    /// The faucet will send it.
    Unsent,
    /// It waits for a block.
    Sent,
    /// It is on the best chain.
    Paid,
    /// The faucet's host has put another payment in its place.
    Displaced,
    /// Its nonce is used, in a block that the faucet's node has pruned.
    Unknown,
}

/// For a client whose URL is a faucet's.
impl Client {
    /// `GET /v1/faucet`.
    pub fn faucet(&self) -> Result<FaucetStatus, ClientError> {
        self.get("/v1/faucet")
    }

    /// `POST /v1/claims`.
    pub fn claim(&self, address: &Address) -> Result<Claim, ClientError> {
        self.post("/v1/claims", &NewClaim { address: address.to_string() })
    }

    /// `GET /v1/claims/{address}`.
    pub fn latest_claim(&self, address: &Address) -> Result<Claim, ClientError> {
        self.get(&format!("/v1/claims/{address}"))
    }
}
