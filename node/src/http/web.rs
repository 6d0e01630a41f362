//! The web page, embedded in the binary.

use axum::{http::header, routing::get};

use super::access::Routes;

/// The page loads nothing from elsewhere, runs no inline script, and cannot be framed.
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// A file of `node/web`, served under its own name.
macro_rules! asset {
    ($kind:expr, $name:literal) => {
        (concat!("/", $name), $kind, include_str!(concat!("../../web/", $name)))
    };
}

/// Each file's route, type and contents.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../web/index.html")),
    asset!(STYLE, "style.css"),
    asset!(STYLE, "widgets.css"),
    asset!("image/svg+xml", "icon.svg"),
    asset!(SCRIPT, "api.js"),
    asset!(SCRIPT, "app.js"),
    asset!(SCRIPT, "chart.js"),
    asset!(SCRIPT, "dom.js"),
    asset!(SCRIPT, "format.js"),
    asset!(SCRIPT, "route.js"),
    asset!(SCRIPT, "widgets.js"),
    asset!(SCRIPT, "views/address.js"),
    asset!(SCRIPT, "views/blocks.js"),
    asset!(SCRIPT, "views/farm.js"),
    asset!(SCRIPT, "views/mining.js"),
    asset!(SCRIPT, "views/overview.js"),
    asset!(SCRIPT, "views/peers.js"),
    asset!(SCRIPT, "views/raw.js"),
    asset!(SCRIPT, "views/search.js"),
    asset!(SCRIPT, "views/transactions.js"),
];

pub(super) fn add_files<S: Clone + Send + Sync + 'static>(routes: Routes<S>) -> Routes<S> {
    FILES.iter().fold(routes, |routes, &(path, kind, contents)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
        routes.with_file(path, get((headers, contents)))
    })
}
