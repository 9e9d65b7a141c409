//! A listener, on a thread of its own. Inputs that differ only in their path share one.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use flow_connector_api::lock;
use flow_core::Result;
use flow_core::error::Place;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::queue::Route;
use super::request;
use super::tls::Acceptor;

/// More wait to be accepted. It is half of the usual limit on open files, which the store needs too.
const MOST_CONNECTIONS: usize = 512;
/// For a TLS handshake and for a request's head, and so for an idle connection.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// For the last answers to be sent.
const CLOSING_TIME: Duration = Duration::from_millis(500);
/// Accepting fails when file descriptors run out, and trying again at once would spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// By path, with no `/` around it.
type Routes = Arc<Mutex<BTreeMap<String, Arc<Route>>>>;

pub struct Server {
    address: SocketAddr,
    tls: Option<Acceptor>,
    pub routes: Routes,
    running: Mutex<Option<Running>>,
}

struct Running {
    bound: SocketAddr,
    /// Dropping it ends the thread.
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Server {
    pub fn new(address: SocketAddr, tls: Option<Acceptor>) -> Self {
        Self { address, tls, routes: Routes::default(), running: Mutex::default() }
    }

    /// Listens, unless it already does. Returns its URL.
    pub fn start(&self) -> Result<String> {
        let mut running = lock(&self.running);
        let bound = match &*running {
            Some(running) => running.bound,
            None => running.insert(self.listen()?).bound,
        };
        Ok(format!("{}://{bound}", if self.tls.is_some() { "https" } else { "http" }))
    }

    fn listen(&self) -> Result<Running> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(self.address));
        let listener = listener.at(|| format!("cannot listen on {}", self.address))?;
        let bound = listener.local_addr()?;

        let (stop, stopped) = oneshot::channel();
        let serving = serve(listener, self.tls.clone(), Arc::clone(&self.routes), stopped);
        let thread = std::thread::Builder::new().name("flow-http".into());
        Ok(Running { bound, stop, thread: thread.spawn(move || runtime.block_on(serving))? })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(Running { stop, thread, .. }) = lock(&self.running).take() {
            drop(stop);
            if thread.join().is_err() {
                tracing::error!("the server of an HTTP input panicked");
            }
        }
    }
}

async fn serve(
    listener: TcpListener,
    tls: Option<Acceptor>,
    routes: Routes,
    stopped: oneshot::Receiver<()>,
) {
    let connections = GracefulShutdown::new();
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let accepting = async {
        while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
            let connection = match listener.accept().await {
                Ok((connection, _)) => connection,
                Err(error) => {
                    tracing::warn!("an HTTP input cannot accept a connection: {error}");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            let talk = greet(connection, tls.clone(), Arc::clone(&routes), connections.watcher());
            tokio::spawn(async move {
                if let Err(error) = talk.await {
                    tracing::debug!("a connection to an HTTP input has failed: {error}");
                }
                drop(slot);
            });
        }
    };
    tokio::select! {
        () = accepting => {}
        _ = stopped => {}
    }
    drop(listener);
    // A client that is still sending is cut off.
    let _ = timeout(CLOSING_TIME, connections.shutdown()).await;
}

async fn greet(
    connection: TcpStream,
    tls: Option<Acceptor>,
    routes: Routes,
    watcher: Watcher,
) -> Result {
    connection.set_nodelay(true)?;
    match tls {
        Some(tls) => {
            talk(timeout(HEAD_TIME, tls.accept(connection)).await??, routes, watcher).await
        }
        None => talk(connection, routes, watcher).await,
    }
}

async fn talk(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Routes,
    watcher: Watcher,
) -> Result {
    let service = service_fn(move |request: hyper::Request<_>| {
        let route = lock(&routes).get(request.uri().path().trim_matches('/')).cloned();
        async move { Ok::<_, Infallible>(request::answer(route, request).await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).half_close(true);
    Ok(watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await?)
}
