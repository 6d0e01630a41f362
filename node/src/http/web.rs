//! The web page. The files of `node/web` are embedded in every build.
//!
//! Every reply of the node says `no-cache`, so a browser asks for each file at each visit, and never
//! mixes the scripts of two releases. A file's ETag lets the node answer that it is unchanged.

use std::path::Path;

use axum::{
    Extension,
    body::Bytes,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};

use super::{access::Routes, replies::Counted};

/// The page loads nothing from elsewhere, runs no inline script, and cannot be framed.
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(rust_embed::Embed)]
#[folder = "web"]
struct Files;

/// One of the page's files.
#[derive(Clone)]
struct File {
    content_type: &'static str,
    /// The hash of its bytes, in double quotes.
    etag: String,
    bytes: Bytes,
}

/// Serves each file under its own name, and `index.html` at the root.
pub(super) fn add_files<S: Clone + Send + Sync + 'static>(mut routes: Routes<S>) -> Routes<S> {
    for name in Files::iter() {
        let Some(file) = File::embedded(&name) else { continue };
        let path = if name == "index.html" { "/".into() } else { format!("/{name}") };
        let handler = move |request: HeaderMap| std::future::ready(file.reply_to(&request));
        routes = routes.with_file(&path, get(handler));
    }
    routes
}

impl File {
    fn embedded(name: &str) -> Option<Self> {
        let content_type = content_type(name)?;
        let file = Files::get(name)?;
        let etag = format!("\"{}\"", hex::encode(file.metadata.sha256_hash()));
        Some(Self { content_type, etag, bytes: Bytes::from_owner(file.data) })
    }

    fn reply_to(&self, request: &HeaderMap) -> Response {
        // A browser takes the policy of a 304 in place of the one that it has stored.
        let headers =
            [(header::ETAG, self.etag.as_str()), (header::CONTENT_SECURITY_POLICY, POLICY)];
        if self.is_cached_by(request) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        let content_type = [(header::CONTENT_TYPE, self.content_type)];
        (Extension(Counted), headers, content_type, self.bytes.clone()).into_response()
    }

    /// Whether `If-None-Match` names this file. A proxy that compresses a file puts `W/` before its
    /// tag, and that counts too.
    fn is_cached_by(&self, request: &HeaderMap) -> bool {
        let lines = request.get_all(header::IF_NONE_MATCH).into_iter();
        let lists = lines.filter_map(|line| line.to_str().ok());
        let mut tags = lists.flat_map(|list| list.split(',')).map(str::trim);
        tags.any(|tag| tag == "*" || tag.trim_start_matches("W/") == self.etag)
    }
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
