//! The web page. The files of `node/web` are embedded in every build.

use std::path::Path;

use axum::{Extension, http::header, routing::get};

use super::{access::Routes, replies::Counted};

/// The page loads nothing from elsewhere, runs no inline script, and cannot be framed.
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(rust_embed::Embed)]
#[folder = "web"]
struct Files;

/// Serves each file under its own name, and `index.html` at the root.
pub(super) fn add_files<S: Clone + Send + Sync + 'static>(mut routes: Routes<S>) -> Routes<S> {
    for name in Files::iter() {
        let Some(kind) = content_type(&name) else { continue };
        let Some(file) = Files::get(&name) else { continue };
        let path = if name == "index.html" { "/".into() } else { format!("/{name}") };
        let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
        routes = routes.with_file(&path, get((Extension(Counted), headers, file.data)));
    }
    routes
}

/// A file of any other kind, such as an editor's backup, is not served.
fn content_type(name: &str) -> Option<&'static str> {
    match Path::new(name).extension()?.to_str()? {
        "html" => Some("text/html; charset=utf-8"),
        "css" => Some("text/css; charset=utf-8"),
        "js" => Some("text/javascript; charset=utf-8"),
        "svg" => Some("image/svg+xml"),
        _ => None,
    }
}
