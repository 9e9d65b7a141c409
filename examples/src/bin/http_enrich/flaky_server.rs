//! A service that answers with the length of a text, when it does.

use std::collections::HashMap;
use std::sync::Mutex;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use flow_runtime::prelude::{Arc, Duration, Result};

/// How often each request has come.
type Attempts = Arc<Mutex<HashMap<u64, u64>>>;

/// Serves on loopback for as long as the process runs, and gives its URL.
pub async fn start() -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let routes = axum::Router::new().route("/{id}", axum::routing::post(measure));
    tokio::spawn(axum::serve(listener, routes.with_state(Attempts::default())).into_future());
    Ok(url)
}

/// Refuses an empty text. Otherwise a request fails `id % 4` times, and every 25th hangs at first.
async fn measure(
    State(attempts): State<Attempts>,
    Path(id): Path<u64>,
    text: String,
) -> Result<String, StatusCode> {
    let attempt = *attempts
        .lock()
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?
        .entry(id)
        .and_modify(|n| *n += 1)
        .or_insert(1);
    if text.is_empty() {
        return Err(StatusCode::BAD_REQUEST);
    }
    if attempt == 1 && id % 25 == 5 {
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    if attempt <= id % 4 {
        Err(StatusCode::SERVICE_UNAVAILABLE)
    } else {
        Ok(text.chars().count().to_string())
    }
}
