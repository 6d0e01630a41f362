//! Who may call which route.
//!
//! A route can be added only with its [`Access`], which is enforced before its handler runs and is
//! written into the OpenAPI document as `x-access`.

use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
use utoipa::openapi::{OpenApi, PathItem, path::Operation, security::SecurityRequirement};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use zpu_api::{ErrorCode, cookie};

use super::error::ApiError;

/// The name of the bearer scheme in the OpenAPI document.
pub(super) const SCHEME: &str = "token";

/// The explorer has these paths, and of the other open and public ones those that only read.
/// Each takes only what is signed.
const EXPLORER_WRITES: [&str; 3] = ["/v1/checkpoint", "/v1/reservations", "/v1/transactions"];

/// What a route asks of its caller, and the most that a caller is granted. Each includes those
/// before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    /// It gives no data, and so needs no token even on a node that has one.
    Open,
    /// It gives what any peer could learn, or takes what any peer could send. A proxy's visitors may
    /// call it, and if it only reads, so may the explorer's.
    Public,
    /// It tells of this node's peers, rigs or earnings, or serves miners.
    Private,
    /// It changes how the node behaves, and takes the token or the cookie.
    Operator,
}

impl Access {
    fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Public => "public",
            Self::Private => "private",
            Self::Operator => "operator",
        }
    }
}

/// What the guard has found out about a request's sender.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) access: Access,
    /// It has sent a bearer token that is neither the token nor the cookie.
    pub(super) has_wrong_token: bool,
    /// Where the cookie is, if a program on this machine has asked.
    pub(super) cookie_file: Option<String>,
}

impl Caller {
    /// Everyone who calls the explorer.
    pub(super) const VISITOR: Self =
        Self { access: Access::Public, has_wrong_token: false, cookie_file: None };

    /// Whether a reply to it must leave out what is not public.
    pub(super) fn is_visitor(&self) -> bool {
        self.access < Access::Private
    }

    fn refusal(&self, needed: Access) -> Response {
        let message = if self.has_wrong_token {
            "the bearer token is wrong. The cookie is new at each start of the node"
        } else if needed == Access::Operator {
            "changing the node takes a bearer token: that of --api-token-file, or the file \
             api.cookie in the chain's folder, which only the node's user can read"
        } else if self.access == Access::Open {
            "the bearer token is missing"
        } else {
            "this route is not public: through a proxy, or from a web server's account, it takes the \
             token or the cookie, unless the node has --api-public"
        };
        let status = if self.has_wrong_token || self.access == Access::Open {
            StatusCode::UNAUTHORIZED
        } else {
            StatusCode::FORBIDDEN
        };
        let error = ApiError::new(status, ErrorCode::Unauthorized, message);
        match &self.cookie_file {
            Some(file) if needed == Access::Operator => {
                ([(cookie::ANSWER_HEADER, file.clone())], error).into_response()
            }
            _ => error.into_response(),
        }
    }
}

async fn require(
    State(needed): State<Access>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Response {
    if caller.access < needed {
        return caller.refusal(needed);
    }
    let response = next.run(request).await;
    if caller.is_visitor() && response.status() == StatusCode::INTERNAL_SERVER_ERROR {
        // A failure of the disk is reported with the file's path.
        let message = "the node has failed, and its log says why";
        return ApiError::new(response.status(), ErrorCode::Internal, message).into_response();
    }
    response
}

/// Which listener a router is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    /// It has every route, each behind its [`Access`].
    Api,
    /// It has only the routes that the world may call.
    Explorer,
}

/// A router in which every route has its [`Access`].
pub(super) struct Routes<S> {
    router: OpenApiRouter<S>,
    audience: Audience,
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    pub(super) fn new(outline: OpenApi, audience: Audience) -> Self {
        Self { router: OpenApiRouter::with_openapi(outline), audience }
    }

    /// Adds what `routes!` gives, if the listener is to have it.
    pub(super) fn with(self, access: Access, route: UtoipaMethodRouter<S>) -> Self {
        let (schemas, mut paths, handlers) = route;
        let is_for_the_world = access <= Access::Public
            && paths.paths.iter().all(|(path, item)| may_explorer_have(path, item));
        if self.audience == Audience::Explorer && !is_for_the_world {
            return self;
        }
        for operation in paths.paths.values_mut().flat_map(operations) {
            describe(operation, access);
        }
        Self { router: self.router.routes((schemas, paths, guarded(access, handlers))), ..self }
    }

    /// Adds one of the page's files, which the document does not list.
    pub(super) fn with_file(self, path: &str, handler: MethodRouter<S>) -> Self {
        Self { router: self.router.route(path, guarded(Access::Open, handler)), ..self }
    }

    /// Adds the document itself.
    pub(super) fn finish(self) -> Router<S> {
        let (router, document) = self.router.split_for_parts();
        router.route("/openapi.json", guarded(Access::Public, get(Json(document))))
    }
}

fn may_explorer_have(path: &str, item: &PathItem) -> bool {
    let writes = [&item.post, &item.put, &item.patch, &item.delete];
    writes.iter().all(|operation| operation.is_none()) || EXPLORER_WRITES.contains(&path)
}

fn guarded<S: Clone + Send + Sync + 'static>(
    access: Access,
    handlers: MethodRouter<S>,
) -> MethodRouter<S> {
    handlers.route_layer(from_fn_with_state(access, require))
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = &mut Operation> {
    [&mut item.get, &mut item.put, &mut item.post, &mut item.delete, &mut item.patch]
        .into_iter()
        .flatten()
}

fn describe(operation: &mut Operation, access: Access) {
    let extensions = operation.extensions.get_or_insert_default();
    extensions.insert("x-access".into(), access.name().into());
    if access == Access::Operator {
        operation.security = Some(vec![SecurityRequirement::new(SCHEME, [""; 0])]);
    }
}
