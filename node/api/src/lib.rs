//! The types and the client of ZPU's HTTP API.
