//! Lets the pages of the sites that `--api-cors` names read the API's replies.

use std::{convert::Infallible, time::Duration};

use axum::{
    extract::Request,
    http::{Method, StatusCode, header},
    response::Response,
};
use tower::{Layer, Service, ServiceExt};
use tower_http::cors::{AllowOrigin, CorsLayer};

/// A browser may remember the answer to its preflight request for this long.
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(600);

/// Passes a request to `routes`, and adds the CORS headers to the reply. A preflight request, which
/// a browser sends first and without the token, is answered here.
///
/// The caller must have checked that the request's origin is one of those that are named.
pub(super) async fn serve_named_site(
    request: Request,
    routes: impl Service<Request, Response = Response, Error = Infallible>,
) -> Response {
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE])
        .max_age(PREFLIGHT_LIFETIME);
    let is_preflight = request.method() == Method::OPTIONS;
    let Ok(mut response) = cors.layer(routes).oneshot(request).await;
    if is_preflight {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response
}
