//! What one peer may still send.

use std::time::Instant;

use zpu_plumbing::bucket::Bucket;

use crate::limits::{
    ADDRESS_RATE, BLOCK_RATE, EXCESS_RATE, POOL_RATE, REQUEST_RATE, TRANSACTION_RATE,
};

#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub(super) requests: Bucket,
    pub(super) blocks: Bucket,
    pub(super) transactions: Bucket,
    pub(super) pool: Bucket,
    pub(super) addresses: Bucket,
    pub(super) excess: Bucket,
}

impl Allowance {
    pub(super) fn full(now: Instant) -> Self {
        let [requests, blocks, transactions, pool, addresses, excess] =
            [REQUEST_RATE, BLOCK_RATE, TRANSACTION_RATE, POOL_RATE, ADDRESS_RATE, EXCESS_RATE]
                .map(|rate| Bucket::full(rate.burst, rate.per_second, now));
        Self { requests, blocks, transactions, pool, addresses, excess }
    }
}
