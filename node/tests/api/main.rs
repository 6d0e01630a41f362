//! The HTTP API of a real node.

mod access;
mod events;
mod explorer;
mod guards;
mod http;
mod malformed;
mod operations;
mod payments;
mod routes;
mod schema;
mod statistics;
