//! A web service with a pipeline inside it. It has flags, signals and a runtime of its own.
//!
//! ```sh
//! cargo run --bin embedded -- --port 8080 --data-dir data
//! curl localhost:8080/orders --json '{"customer": "ada", "cents": 250}'
//! curl localhost:8080/totals/ada
//! ```

use std::net::Ipv4Addr;
use std::path::PathBuf;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::Parser;
use flow_runtime::prelude::*;
use flow_runtime::{Handle, Options, Sender};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

#[flow_message(streams = ["orders"])]
#[derive(Deserialize)]
struct Order {
    customer: String,
    cents: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Total {
    orders: u64,
    cents: u64,
}

#[flow_computation(id = "spending", key = ["customer"])]
fn add(order: Order, #[state("totals")] total: &mut Total) {
    total.orders += 1;
    total.cents += u64::from(order.cents);
}

/// Takes orders, and serves each customer's total.
#[derive(Parser)]
struct Flags {
    /// The port on loopback
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Where the totals are kept
    #[arg(long, value_name = "DIR", default_value = "data")]
    data_dir: PathBuf,
}

type Reply<T> = Result<T, (StatusCode, String)>;

fn unavailable(error: Error) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, error.to_string())
}

/// Answers once the order is durable.
async fn take_order(
    State(orders): State<Sender<Order>>,
    Json(order): Json<Order>,
) -> Reply<StatusCode> {
    orders.send(&order).await.map_err(unavailable)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn show_total(
    State(pipeline): State<Handle>,
    Path(customer): Path<String>,
) -> Reply<Json<Total>> {
    let total = pipeline.state("spending", "totals", customer).await.map_err(unavailable)?;
    total.map(Json).ok_or((StatusCode::NOT_FOUND, "this customer has no orders".into()))
}

#[tokio::main]
async fn main() -> Result {
    let flags = Flags::parse();
    let mut terminated = signal(SignalKind::terminate())?;
    let pipeline = App::scan().start(Options::new().data_dir(flags.data_dir)).await?;
    let routes = Router::new()
        .route("/orders", post(take_order).with_state(pipeline.sender::<Order>()?))
        .route("/totals/{customer}", get(show_total).with_state(pipeline.clone()));

    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, flags.port)).await?;
    eprintln!("listening at http://{}", listener.local_addr()?);
    let watched = pipeline.clone();
    let stopped = async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminated.recv() => {}
            // If it has failed, `shutdown` says why.
            _ = watched.wait() => {}
        }
    };
    axum::serve(listener, routes).with_graceful_shutdown(stopped).await?;
    pipeline.shutdown().await
}
