//! The HTTP API, its guards and the web page.

mod access;
mod api;
mod blocks;
mod changes;
mod checkpoint;
mod clients;
mod connection;
mod cors;
mod error;
mod events;
mod explorer;
mod extract;
mod feed;
mod frames;
mod guard;
mod listener;
mod mempool;
mod metrics;
mod mining;
mod payments;
mod peers;
mod process;
mod regtest;
mod reorganisations;
mod replies;
mod reservations;
mod server;
mod spec;
mod statistics;
mod statistics_csv;
mod status;
mod summary;
mod tips;
mod web;
mod web_servers;
mod work;

pub(crate) use self::{
    api::{Api, Limits},
    explorer::{Explorer, ExplorerConfig},
    guard::{Guard, Policy},
    listener::Listener,
    server::serve,
    spec::public_spec,
};
