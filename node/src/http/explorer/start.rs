//! Binds the explorer's port, and serves it on threads of low priority.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::Context;
use axum::{Extension, middleware::from_fn_with_state};
use tokio::runtime::{Builder, Handle};
use zpu_api::Site;

use super::guard::{self, Guard};
use crate::{
    background::lower_priority,
    budget::HttpShare,
    http::{
        access::Audience,
        api::{Api, Limits},
        feed::Feed,
        listener::Listener,
        server::router,
    },
    supervisor::Supervisor,
};

/// Its threads get a tenth of a core that the rest of the node wants.
const NICENESS: i32 = 10;

/// What the operator has said about the explorer.
pub(crate) struct ExplorerConfig {
    pub(crate) address: SocketAddr,
    pub(crate) proxies: Vec<IpAddr>,
    /// The requests that a visitor may make in a second, if there is a limit.
    pub(crate) rate: Option<u32>,
}

/// The explorer's listener, bound but not served yet.
pub(crate) struct Explorer {
    listener: Listener,
    guard: Guard,
    limits: Limits,
    runtime: Handle,
}

impl Explorer {
    pub(crate) fn bind(config: ExplorerConfig, share: HttpShare) -> anyhow::Result<Self> {
        let ExplorerConfig { address, proxies, rate } = config;
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("explorer").enable_all();
        builder.on_thread_start(|| lower_priority(NICENESS));
        // It is never dropped, which a task of another runtime must not do.
        let runtime = Box::leak(Box::new(builder.build()?)).handle().clone();
        let limits = Limits::new(&share);
        let inside = runtime.enter();
        let listener = Listener::bind(address, share, proxies.clone()).with_context(|| {
            format!("cannot serve the explorer on {address} (choose another port with --explorer)")
        })?;
        drop(inside);
        Ok(Self { listener, guard: Guard::new(proxies, rate), limits, runtime })
    }

    pub(crate) fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.address()
    }

    /// Starts serving the same node as `api`, within limits of its own.
    pub(crate) fn start(self, api: &Api, supervisor: &Supervisor) {
        let site = Site { explorer: true, ..api.site.clone() };
        let api = Api { site, limits: self.limits, ..api.clone() };
        let feed = Feed::new();
        let supervisor = supervisor.on(self.runtime);
        supervisor.task("explorer-events", feed.clone().run(api.chain.clone()));
        let router = router(Audience::Explorer, &api)
            .layer(Extension(feed))
            .layer(from_fn_with_state(Arc::new(self.guard), guard::check))
            .layer(guard::any_site())
            .with_state(Arc::new(api));
        supervisor.task("explorer", self.listener.serve(router));
    }
}
