//! The HTTP API, its guards and the web page.

mod blocks;
mod changes;
mod connections;
mod error;
mod events;
mod guard;
mod metrics;
mod mining;
mod payments;
mod peers;
mod pool;
mod regtest;
mod status;
mod summary;
mod web;

use std::{net::SocketAddr, sync::Arc};

use axum::{Json, extract::DefaultBodyLimit, http::StatusCode, routing::get, serve::ListenerExt};
use tokio::{net::TcpListener, sync::Semaphore};
use utoipa::openapi::{
    ComponentsBuilder, InfoBuilder, OpenApi, OpenApiBuilder,
    security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};
use zpu_api::{ErrorDetail, ErrorReply};
use zpu_consensus::{Address, Block};

pub(crate) use self::guard::Guard;
use self::{connections::Limited, error::ApiError};
use crate::{
    services::{Miner, Node, Warnings},
    supervisor::blocking,
};

/// The largest block in hex, and room for the JSON around it.
const MAX_BLOCK_BODY: usize = 2 * Block::MAX_SIZE + 1024;
/// For every other route.
const MAX_BODY: usize = 4096;
/// Requests that read or write the chain at once. Others wait their turn.
const MAX_WORKING: usize = 16;
/// Blocks being received or verified at once. Each takes megabytes, and may take seconds.
const MAX_UPLOADS: usize = 4;

/// Who mines for the node.
pub(crate) struct Miners {
    pub(crate) own: Option<Arc<Miner>>,
    pub(crate) coinbase: Option<Address>,
    pub(crate) has_stratum: bool,
}

/// What the routes share.
#[derive(Clone)]
struct Api {
    node: Arc<Node>,
    miner: Option<Arc<Miner>>,
    warnings: Arc<Warnings>,
    coinbase: Option<Address>,
    has_stratum: bool,
    working: Arc<Semaphore>,
    uploads: Arc<Semaphore>,
    streams: Arc<Semaphore>,
}

type Reply<T> = Result<Json<T>, ApiError>;

impl Api {
    /// Builds a reply off the async threads.
    async fn reply<T: Send + 'static>(
        self,
        build: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Reply<T> {
        let turn = self.working.clone().acquire_owned().await;
        blocking(move || {
            let _turn = turn;
            build(&self).map(Json).inspect_err(|error| error.report_to(&self.node.chain))
        })
        .await
    }
}

/// The OpenAPI document, before the routes add themselves.
fn outline() -> OpenApi {
    let info = InfoBuilder::new().title("ZPU node").version(env!("CARGO_PKG_VERSION")).description(Some(
        "Amounts are in units, 10^8 to a ZPU. Only a node with --api-token-file asks for a token.",
    ));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let none_or_token =
        [SecurityRequirement::default(), SecurityRequirement::new("token", [""; 0])];
    // Routes register the schemas of their own replies, but not those behind `Errors`.
    let errors = ComponentsBuilder::new().schema_from::<ErrorReply>().schema_from::<ErrorDetail>();
    OpenApiBuilder::new()
        .info(info)
        .components(Some(errors.security_scheme("token", bearer).build()))
        .security(Some(none_or_token))
        .build()
}

/// Serves the API until the runtime ends.
pub(crate) async fn serve(
    listener: TcpListener,
    guard: Guard,
    node: Arc<Node>,
    Miners { own: miner, coinbase, has_stratum }: Miners,
    warnings: Arc<Warnings>,
) -> std::io::Result<()> {
    let blocks = OpenApiRouter::new().routes(routes!(blocks::list, blocks::submit));
    let regtest = match zpu_genesis::is_regtest(node.chain.params()) {
        true => OpenApiRouter::new().routes(routes!(regtest::mine)).routes(routes!(regtest::reorg)),
        false => OpenApiRouter::new(),
    };
    let (router, document) = OpenApiRouter::with_openapi(outline())
        .routes(routes!(status::status))
        .routes(routes!(peers::peers, peers::add_peer))
        .routes(routes!(peers::drop_peer))
        .routes(routes!(peers::ban))
        .routes(routes!(peers::unban))
        .routes(routes!(status::health))
        .routes(routes!(status::ready))
        .routes(routes!(blocks::block))
        .routes(routes!(blocks::raw))
        .routes(routes!(payments::account))
        .routes(routes!(payments::history))
        .routes(routes!(changes::changes))
        .routes(routes!(pool::submit))
        .routes(routes!(payments::transaction))
        .routes(routes!(pool::mempool))
        .routes(routes!(mining::mining))
        .routes(routes!(mining::work))
        .routes(routes!(mining::submit))
        .routes(routes!(events::events))
        .routes(routes!(metrics::metrics))
        .merge(regtest)
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .merge(blocks.layer(DefaultBodyLimit::max(MAX_BLOCK_BODY)))
        .split_for_parts();
    let [working, uploads, streams] =
        [MAX_WORKING, MAX_UPLOADS, events::MAX_STREAMS].map(|places| Semaphore::new(places).into());
    let router = web::add_routes(router)
        .route("/openapi.json", get(Json(document)))
        .fallback(async || ApiError::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "bad_request",
                "the route does not take this method",
            )
        })
        .layer(axum::middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(Api {
            node,
            miner,
            warnings,
            coinbase,
            has_stratum,
            working,
            uploads,
            streams,
        });
    let listener = Limited::new(listener).tap_io(|connection| connection.send_at_once());
    axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).await
}
