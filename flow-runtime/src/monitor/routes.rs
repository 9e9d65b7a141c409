//! What the monitor answers.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, PoisonError, RwLock};

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flow_core::Result;
use serde_json::{Value, json};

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

/// All that the routes read.
pub struct Content {
    pub graph: Value,
    pub stats: Stats,
    /// `None` in a companion, which holds no state.
    pub lookup: RwLock<Option<Lookup>>,
}

impl Content {
    fn look_up(&self, query: &BTreeMap<String, String>) -> Result<Option<String>> {
        let part = |name: &str| query.get(name).map_or("", String::as_str);
        let lookup = self.lookup.read().unwrap_or_else(PoisonError::into_inner);
        let lookup = lookup.as_ref().ok_or("a companion holds no state")?;
        lookup(part("computation"), part("state"), part("key"))
    }
}

/// `host` is where the server listens.
pub fn router(content: Arc<Content>, host: IpAddr) -> Router {
    let routes = Router::new()
        .route("/", get(page))
        .route("/health", get("ok\n"))
        .route("/metrics", get(metrics))
        .route("/page/figures", get(figures))
        .route("/page/state", get(state))
        .with_state(content);
    if host.is_loopback() { routes.layer(middleware::from_fn(refuse_other_hosts)) } else { routes }
}

async fn page() -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
    ];
    (headers, PAGE).into_response()
}

async fn metrics(State(content): State<Arc<Content>>, headers: HeaderMap) -> Response {
    // A worker's proxy would read any 200 as SPACK, and fail for all its sources. It skips a refusal.
    let accepted = headers.get(header::ACCEPT).and_then(|accepted| accepted.to_str().ok());
    if accepted.is_some_and(|types| types.split(',').all(|ty| ty.contains("spack"))) {
        return (StatusCode::NOT_ACCEPTABLE, "metrics are served as OpenMetrics text\n")
            .into_response();
    }
    match metrics::render(&content.stats) {
        Ok(text) => ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn figures(State(content): State<Arc<Content>>) -> Response {
    as_json(json!({ "graph": content.graph, "figures": *content.stats.lock() }).to_string())
}

async fn state(
    State(content): State<Arc<Content>>,
    Query(query): Query<BTreeMap<String, String>>,
) -> Response {
    let found = tokio::task::spawn_blocking(move || content.look_up(&query)).await;
    match found.map_err(Into::into).flatten() {
        Ok(Some(value)) => as_json(value),
        Ok(None) => (StatusCode::NOT_FOUND, "This key has no state.").into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}

fn as_json(text: String) -> Response {
    let headers =
        [(header::CONTENT_TYPE, "application/json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, text).into_response()
}

/// Another site could otherwise read state, by pointing its own name at loopback.
async fn refuse_other_hosts(request: Request, next: Next) -> Response {
    let is_local = authority(&request).is_none_or(|authority| is_local(authority.host()));
    if is_local || !request.uri().path().starts_with("/page/") {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "open this page as localhost\n").into_response()
    }
}

fn authority(request: &Request) -> Option<Authority> {
    request.headers().get(header::HOST)?.to_str().ok()?.parse().ok()
}

fn is_local(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}
