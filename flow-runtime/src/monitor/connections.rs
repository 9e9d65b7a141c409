//! Serving requests so that no client can use up the descriptors that the pipeline needs.

use std::collections::VecDeque;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// One more ends the oldest. Making it wait would let idle clients fail a supervisor's probes.
const MOST_CONNECTIONS: usize = 64;
/// For a connection's one request, and its answer.
const LIFETIME: Duration = Duration::from_secs(10);
/// Accepting fails when file descriptors run out, and trying again at once would spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub async fn serve(listener: TcpListener, routes: Router) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        match listener.accept().await {
            Ok((connection, _)) => open.push_back(tokio::spawn(answer(connection, routes.clone()))),
            Err(error) => {
                tracing::debug!("the monitor cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
        open.retain(|task| !task.is_finished());
        if open.len() > MOST_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            // It has been cancelled, and its descriptor is then closed.
            _ = oldest.await;
        }
    }
}

async fn answer(connection: TcpStream, routes: Router) {
    let service = TowerToHyperService::new(routes);
    let talk =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(connection), service);
    if let Ok(Err(error)) = tokio::time::timeout(LIFETIME, talk).await {
        tracing::debug!("a connection to the monitor has failed: {error}");
    }
}
