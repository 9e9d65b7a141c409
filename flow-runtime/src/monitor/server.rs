//! Starting and stopping the monitor's HTTP server.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, PoisonError, RwLock};

use flow_core::Result;
use flow_core::error::Place;
use flow_core::spec::Spec;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::figures::Stats;
use super::graph;
use super::listener::ClosableListener;
use super::routes::{self, Content, Lookup};

pub struct Monitor(Content);

impl Monitor {
    pub fn new(spec: &Spec, stats: Stats, lookup: Option<Lookup>) -> Self {
        let graph = graph::describe(spec, lookup.is_some());
        Self(Content { graph, stats, lookup: RwLock::new(lookup) })
    }

    /// Serves in the background, until the guard is dropped.
    pub fn serve(self, address: SocketAddr, reactor: &Handle) -> Result<MonitorGuard> {
        let listener = TcpListener::bind(address).at(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        tracing::info!("monitoring at http://{}", listener.local_addr()?);

        let _entered = reactor.enter();
        let listener = ClosableListener::new(tokio::net::TcpListener::from_std(listener)?);
        let content = Arc::new(self.0);
        let routes = routes::router(Arc::clone(&content), address.ip());

        let (stop, stopped) = oneshot::channel();
        let server = axum::serve(listener.clone(), routes)
            .with_graceful_shutdown(async { _ = stopped.await });
        reactor.spawn(server.into_future());
        Ok(MonitorGuard { listener, content, _stop: stop })
    }
}

/// Stops the server when dropped. The port is then free, and the [`Lookup`] has been dropped.
#[must_use = "the server stops when this is dropped"]
pub struct MonitorGuard {
    listener: ClosableListener,
    content: Arc<Content>,
    /// Dropping it ends the server's task and its idle connections.
    _stop: oneshot::Sender<()>,
}

impl Drop for MonitorGuard {
    fn drop(&mut self) {
        self.listener.close();
        // A lookup holds the store open, which a stalled client must not prolong.
        *self.content.lookup.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;
    use std::time::Duration;

    use axum::serve::Listener;
    use tokio::runtime::{Builder, Runtime};

    use super::*;

    fn serve(reactor: &Runtime, lookup: Option<Lookup>) -> (MonitorGuard, SocketAddr) {
        let monitor = Monitor::new(&Spec::default(), Stats::default(), lookup);
        let guard = monitor.serve(([127, 0, 0, 1], 0).into(), reactor.handle()).unwrap();
        let address = guard.listener.local_addr().unwrap();
        (guard, address)
    }

    #[test]
    fn the_port_and_the_lookup_are_freed_though_the_reactor_never_runs() {
        let reactor = Builder::new_current_thread().enable_all().build().unwrap();
        let store = Arc::new(String::new());
        let held = Arc::clone(&store);
        let lookup: Lookup = Box::new(move |_, _, _| Ok(Some(held.to_string())));
        let (guard, address) = serve(&reactor, Some(lookup));

        drop(guard);

        TcpListener::bind(address).unwrap();
        assert_eq!(Arc::strong_count(&store), 1);
    }

    #[test]
    fn an_open_connection_ends_with_the_guard() {
        let reactor = Runtime::new().unwrap();
        let (guard, address) = serve(&reactor, None);
        let mut client = TcpStream::connect(address).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        client.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut status = [0; 12];
        client.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");

        drop(guard);

        let mut rest = String::new();
        client.read_to_string(&mut rest).unwrap();
        assert!(rest.ends_with("ok\n"), "{rest}");
    }
}
