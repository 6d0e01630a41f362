//! The web page, embedded in the binary.

use axum::{Router, http::header, routing::get};

/// The page loads nothing from elsewhere, runs no inline script, and cannot be framed.
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Each file's route, type and contents.
const FILES: &[(&str, &str, &str)] =
    &[("/", "text/html; charset=utf-8", include_str!("../../web/index.html"))];

/// Whether this is one of the page's files, which hold no data and need no token.
pub(super) fn serves(path: &str) -> bool {
    FILES.iter().any(|(route, ..)| *route == path)
}

pub(super) fn add_routes<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    FILES.iter().fold(router, |router, &(route, kind, contents)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
        router.route(route, get((headers, contents)))
    })
}
