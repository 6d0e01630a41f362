//! The HTTP API of a real node.

mod events;
mod guards;
mod http;
mod malformed;
mod operations;
mod payments;
mod routes;
mod schema;
