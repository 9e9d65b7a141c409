//! A shop's services on loopback, with faults: a busy warehouse, a lost reply, and slow settlement.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Mutex;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use flow_runtime::prelude::{Arc, Duration, Result, flow_config};
use serde::Deserialize;

#[flow_config(prefix = "shop")]
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ShopConfig {
    /// How long shipping takes: time enough to kill the run, if you set it.
    shipping_time: Duration,
}

#[derive(Default)]
struct Shop {
    shipping_time: Duration,
    /// Each line is `done` or `repeated`, an action, and its idempotency key.
    ledger: Mutex<(String, Option<std::fs::File>)>,
    seen: Mutex<HashSet<String>>,
}

/// Serves for as long as the process runs, and gives its URL. The ledger is kept in `folder`.
pub async fn start(config: &ShopConfig, folder: Option<&std::path::Path>) -> Result<String> {
    let mut shop = Shop { shipping_time: config.shipping_time, ..Shop::default() };
    if let Some(folder) = folder {
        std::fs::create_dir_all(folder)?;
        let file = std::fs::File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.join("ledger.txt"))?;
        shop.ledger = Mutex::new((std::io::read_to_string(&file)?, Some(file)));
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let routes = axum::Router::new().route("/{action}", axum::routing::post(serve));
    tokio::spawn(axum::serve(listener, routes.with_state(Arc::new(shop))).into_future());
    Ok(url)
}

impl Shop {
    /// Does an action once per key.
    fn record(&self, action: &str, key: &str) -> Option<()> {
        let (text, file) = &mut *self.ledger.lock().ok()?;
        let done = format!("done {action} {key}\n");
        let line = if text.contains(&done) { format!("repeated {action} {key}\n") } else { done };
        text.push_str(&line);
        file.iter_mut().try_for_each(|file| file.write_all(line.as_bytes()).ok())
    }
}

async fn serve(
    State(shop): State<Arc<Shop>>,
    Path(action): Path<String>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok()).unwrap_or_default();
    let is_first = shop.seen.lock().is_ok_and(|mut seen| seen.insert(format!("{action} {key}")));
    match action.as_str() {
        "status" => return (StatusCode::OK, if is_first { "pending" } else { "settled" }.into()),
        "reserve" if is_first => return (StatusCode::SERVICE_UNAVAILABLE, String::new()),
        "ship" if body.ends_with(" to ") => {
            return (StatusCode::BAD_REQUEST, "the order has no address".into());
        }
        "ship" => tokio::time::sleep(shop.shipping_time).await,
        _ => {}
    }
    // The first charge goes through, but its reply is lost.
    match shop.record(&action, key).filter(|()| action != "charge" || !is_first) {
        Some(()) => {
            (StatusCode::OK, format!("{action}-{}", key.split('/').next().unwrap_or_default()))
        }
        None => (StatusCode::BAD_GATEWAY, String::new()),
    }
}
