//! What the monitor answers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flow_core::Result;
use flow_host::lock;
use flow_host::metrics::Stats;
use serde_json::{Value, json};

use super::access::Access;
use super::lookup::Lookup;
use super::metrics;

/// The page's files, each with its route and its type.
const FILES: [(&str, &str, &str); 12] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page/style.css", "text/css", include_str!("page/style.css")),
    ("/page/main.js", SCRIPT, include_str!("page/main.js")),
    ("/page/cards.js", SCRIPT, include_str!("page/cards.js")),
    ("/page/connectors.js", SCRIPT, include_str!("page/connectors.js")),
    ("/page/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/page/graph.js", SCRIPT, include_str!("page/graph.js")),
    ("/page/history.js", SCRIPT, include_str!("page/history.js")),
    ("/page/holdups.js", SCRIPT, include_str!("page/holdups.js")),
    ("/page/standing.js", SCRIPT, include_str!("page/standing.js")),
    ("/page/wording.js", SCRIPT, include_str!("page/wording.js")),
    ("/page/lookup.js", SCRIPT, include_str!("page/lookup.js")),
];
const SCRIPT: &str = "text/javascript; charset=utf-8";
const POLICY: &str =
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:";

/// All that the routes read.
pub struct Content {
    graph: Value,
    stats: Stats,
    access: Access,
    /// `None` in a companion, which holds no state.
    lookup: Option<Lookup>,
    /// Tells this run from the next on the same port.
    run: u32,
    started: Instant,
    /// When a page last asked for the metrics.
    pub last_asked: Mutex<Option<Instant>>,
}

impl Content {
    pub fn new(graph: Value, stats: Stats, lookup: Option<Lookup>, access: Access) -> Self {
        let (run, started) = (fastrand::u32(..), Instant::now());
        Self { graph, stats, access, lookup, run, started, last_asked: Mutex::default() }
    }

    fn look_up(&self, query: &BTreeMap<String, String>) -> Result<Option<String>> {
        let part = |name: &str| query.get(name).map_or("", String::as_str);
        let lookup = self.lookup.as_ref().ok_or("a companion holds no state")?;
        (lookup.find)(part("computation"), part("state"), part("key"))
    }
}

pub fn router(content: Arc<Content>) -> Router {
    let mut page =
        Router::new().route("/page/metrics", get(page_metrics)).route("/page/state", get(state));
    for (path, kind, text) in FILES {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        page = page.route(path, get(move || async move { (headers, text) }));
    }
    page.route_layer(middleware::from_fn_with_state(Arc::clone(&content), guard))
        .route("/health", get("ok\n"))
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state(content)
}

async fn guard(State(content): State<Arc<Content>>, request: Request, next: Next) -> Response {
    match content.access.refusal(request.headers()) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

async fn ready(State(content): State<Arc<Content>>, headers: HeaderMap) -> Response {
    let reasons = match content.stats.lock().unreadiness().join("\n") {
        none if none.is_empty() => return "ready\n".into_response(),
        // A reason may quote a key or a row.
        _ if content.access.refusal(&headers).is_some() => "not ready".to_owned(),
        reasons => reasons,
    };
    (StatusCode::SERVICE_UNAVAILABLE, reasons + "\n").into_response()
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

async fn page_metrics(State(content): State<Arc<Content>>) -> Response {
    *lock(&content.last_asked) = Some(Instant::now());
    let Content { graph, run, stats, started, .. } = &*content;
    let uptime = started.elapsed().as_secs_f64();
    as_json(
        json!({ "graph": graph, "run": run, "uptime": uptime, "metrics": *stats.lock() })
            .to_string(),
    )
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
