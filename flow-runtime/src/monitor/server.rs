//! The HTTP server of the monitor.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flow_core::Result;
use flow_core::error::Place;
use flow_core::seam::{Role, StateKind};
use flow_core::spec::{ComputationSpec, Spec};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::figures::Stats;
use super::metrics;

const PAGE: &str = concat!(
    include_str!("page/head.html"),
    "<style>",
    include_str!("page/style.css"),
    "</style>",
    include_str!("page/body.html"),
    "<script>",
    include_str!("page/graph.js"),
    include_str!("page/live.js"),
    "</script>"
);
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; img-src data:";

/// From a computation, a state, and a key as a JSON object, to the value as JSON.
pub type Lookup = Box<dyn Fn(&str, &str, &str) -> Result<Option<String>> + Send + Sync>;

pub struct Monitor {
    graph: Value,
    stats: Stats,
    /// `None` in a companion, which holds no state.
    lookup: Option<Lookup>,
}

type Shared = State<Arc<Monitor>>;

impl Monitor {
    pub fn new(spec: &Spec, stats: Stats, lookup: Option<Lookup>) -> Self {
        let describe = |computation: &ComputationSpec| {
            let states = computation.states.iter().filter(|state| state.kind != StateKind::Joined);
            let key = if computation.is_source() {
                vec!["partition".to_owned()]
            } else {
                computation.key.plain().names().map(str::to_owned).collect()
            };
            json!({
                "id": computation.id,
                "is_source": computation.is_source(),
                "key": key,
                "inputs": computation.inputs,
                "outputs": computation.outputs,
                "timers": computation.ids(&[Role::Timer]),
                "states": Vec::from_iter(states.map(|state| &state.name)),
            })
        };
        let name = std::env::current_exe()
            .ok()
            .and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
        Self {
            graph: json!({ "name": name, "has_state": lookup.is_some(), "nodes": Vec::from_iter(spec.computations.values().map(describe)) }),
            stats,
            lookup,
        }
    }

    /// Serves in the background, for as long as the reactor runs.
    pub fn serve(self, address: SocketAddr, reactor: &Handle) -> Result {
        let listener = TcpListener::bind(address).at(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        tracing::info!("monitoring at http://{}", listener.local_addr()?);
        let mut routes = Router::new()
            .route(
                "/",
                get(|| async {
                    (
                        [
                            (header::CONTENT_TYPE, "text/html; charset=utf-8"),
                            (header::CONTENT_SECURITY_POLICY, POLICY),
                        ],
                        PAGE,
                    )
                }),
            )
            .route("/health", get(|| async { "ok\n" }))
            .route(
                "/metrics",
                get(|State(monitor): Shared| async move {
                    (
                        [(header::CONTENT_TYPE, metrics::CONTENT_TYPE)],
                        metrics::render(&monitor.stats),
                    )
                }),
            )
            .route(
                "/page/figures",
                get(|State(monitor): Shared| async move {
                    as_json(
                        json!({ "graph": monitor.graph, "figures": *monitor.stats.lock() })
                            .to_string(),
                    )
                }),
            )
            .route("/page/state", get(look_up))
            .with_state(Arc::new(self));
        if address.ip().is_loopback() {
            routes = routes.layer(middleware::from_fn(refuse_other_hosts));
        }
        let _reactor = reactor.enter();
        reactor
            .spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).into_future());
        Ok(())
    }
}

fn as_json(text: String) -> Response {
    (
        [(header::CONTENT_TYPE, "application/json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")],
        text,
    )
        .into_response()
}

/// Another site could otherwise read state, by pointing its own name at loopback.
async fn refuse_other_hosts(request: Request, next: Next) -> Response {
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|host| host.to_str().ok()?.parse::<axum::http::uri::Authority>().ok());
    let is_local = host.is_none_or(|host| {
        host.host() == "localhost" || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    });
    if is_local || !request.uri().path().starts_with("/page/") {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "open this page as localhost\n").into_response()
    }
}

async fn look_up(
    State(monitor): Shared,
    Query(query): Query<BTreeMap<String, String>>,
) -> Response {
    let found = tokio::task::spawn_blocking(move || {
        let part = |name: &str| query.get(name).map_or("", String::as_str);
        monitor.lookup.as_ref().ok_or("a companion holds no state")?(
            part("computation"),
            part("state"),
            part("key"),
        )
    });
    match found.await.map_err(Into::into).flatten() {
        Ok(Some(value)) => as_json(value),
        Ok(None) => (StatusCode::NOT_FOUND, "This key has no state.").into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}
