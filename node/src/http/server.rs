//! The list of routes, who may call each, and the server around them.

use std::sync::Arc;

use axum::{Router, extract::DefaultBodyLimit, http::StatusCode, middleware::from_fn};
use utoipa::openapi::{
    ComponentsBuilder, InfoBuilder, OpenApi, OpenApiBuilder,
    security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
};
use utoipa_axum::{router::UtoipaMethodRouterExt, routes};
use zpu_api::{ErrorCode, ErrorDetail, ErrorReply};
use zpu_consensus::{Block, Params};

use super::{
    access::{Access, Audience, Routes, SCHEME},
    api::Api,
    blocks, changes, checkpoint,
    error::ApiError,
    events,
    guard::{self, Guard},
    listener::Listener,
    mempool, metrics, mining, payments, peers, regtest, reorganisations,
    replies::report_in_turn,
    reservations, spec, statistics, status, tips, web, work,
};

/// The largest block in hex, and room for the JSON around it.
const MAX_BLOCK_BODY: usize = 2 * Block::MAX_SIZE + 1024;
/// For every other route.
const MAX_BODY: usize = 4096;

/// The OpenAPI document, before the routes add themselves.
fn outline() -> OpenApi {
    let info = InfoBuilder::new().title("ZPU node").version(env!("CARGO_PKG_VERSION")).description(Some(
        "Amounts are in units, 10^8 to a ZPU. Each operation's x-access says who may call it: open, \
         public, private or operator.",
    ));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let none_or_token = [SecurityRequirement::default(), SecurityRequirement::new(SCHEME, [""; 0])];
    // Routes register the schemas of their own replies, but not those behind `Errors`.
    let errors = ComponentsBuilder::new().schema_from::<ErrorReply>().schema_from::<ErrorDetail>();
    OpenApiBuilder::new()
        .info(info)
        .components(Some(errors.security_scheme(SCHEME, bearer).build()))
        .security(Some(none_or_token))
        .build()
}

/// Every route, and who may call it.
fn all_routes(audience: Audience, params: &Params) -> Routes<Arc<Api>> {
    use Access::{Open, Operator, Private, Public};

    let submit_block = routes!(blocks::submit).layer(DefaultBodyLimit::max(MAX_BLOCK_BODY));
    let mut routes = Routes::new(outline(), audience)
        .with(Open, routes!(status::health))
        .with(Open, routes!(status::ready))
        .with(Public, routes!(status::status))
        .with(Public, routes!(status::site))
        .with(Public, routes!(blocks::list))
        .with(Public, routes!(blocks::block))
        .with(Public, routes!(blocks::raw))
        .with(Public, routes!(reorganisations::list))
        .with(Public, routes!(checkpoint::latest))
        .with(Public, routes!(checkpoint::submit))
        .with(Public, routes!(spec::spec))
        .with(Public, routes!(tips::tips))
        .with(Public, routes!(statistics::stats))
        .with(Public, routes!(statistics::series))
        .with(Public, routes!(statistics::miners))
        .with(Public, routes!(statistics::accounts))
        .with(Public, routes!(payments::account))
        .with(Public, routes!(payments::history))
        .with(Public, routes!(payments::transaction))
        .with(Public, routes!(changes::changes))
        .with(Public, routes!(mempool::submit))
        .with(Public, routes!(mempool::mempool))
        .with(Public, routes!(reservations::reserve))
        .with(Public, routes!(events::events))
        .with(Private, routes!(peers::peers))
        .with(Private, routes!(metrics::metrics).layer(from_fn(report_in_turn)))
        .with(Private, routes!(mining::mining).layer(from_fn(report_in_turn)))
        // Work for visitors would push the templates of the node's own miners out of memory.
        .with(Private, routes!(work::work))
        .with(Private, routes!(work::submit))
        // Unlike a peer's, this block is stored on any branch, however light.
        .with(Private, submit_block)
        .with(Operator, routes!(mining::pause))
        .with(Operator, routes!(mining::resume))
        .with(Operator, routes!(mining::remove_rig))
        .with(Operator, routes!(tips::exclude))
        .with(Operator, routes!(tips::reconsider))
        .with(Operator, routes!(peers::add_peer))
        .with(Operator, routes!(peers::drop_peer))
        .with(Operator, routes!(peers::ban))
        .with(Operator, routes!(peers::unban));
    if zpu_genesis::is_regtest(params) {
        routes = routes.with(Public, routes!(regtest::mine)).with(Public, routes!(regtest::reorg));
    }
    web::add_files(routes)
}

/// The routes of one listener, which still need its guard.
pub(super) fn router(audience: Audience, api: &Api) -> Router<Arc<Api>> {
    all_routes(audience, api.chain.params())
        .finish()
        .fallback(async || ApiError::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                ErrorCode::BadRequest,
                "the route does not take this method",
            )
        })
        .layer(DefaultBodyLimit::max(MAX_BODY))
}

/// Serves the API until the runtime ends.
pub(crate) async fn serve(listener: Listener, guard: Guard, api: Api) {
    let router = router(Audience::Api, &api)
        .layer(axum::middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(Arc::new(api));
    listener.serve(router).await;
}
