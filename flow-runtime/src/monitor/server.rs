//! Starting and stopping the monitor's HTTP server. It has a thread of its own, so that it answers
//! whatever the pipeline's are doing.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Once};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_core::Result;
use flow_core::error::Place;
use flow_core::spec::Spec;
use flow_host::lock;
use flow_host::metrics::Stats;
use tokio::sync::oneshot;

use super::access::Access;
use super::graph::Places;
use super::lookup::Lookup;
use super::routes::{self, Content};
use super::{connections, description};

/// How long a start may take before the address is given out all the same.
const QUICK_START: Duration = Duration::from_secs(1);
/// A page asks once a second.
const PAGE_TURN: Duration = Duration::from_millis(1500);

/// Dropping it stops the server. The port is then free, and the [`Lookup`] has been dropped.
#[must_use = "the server stops when this is dropped"]
pub struct Monitor {
    content: Arc<Content>,
    address: Arc<Address>,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

struct Address(SocketAddr, Once);

impl Address {
    fn announce(&self) {
        self.1.call_once(|| tracing::info!("monitoring at http://{}", self.0));
    }
}

impl Monitor {
    pub fn serve(
        access: Access,
        port: u16,
        spec: &Spec,
        places: &Places,
        stats: Stats,
        lookup: Option<Lookup>,
    ) -> Result<Self> {
        let address = SocketAddr::new(access.host, port);
        let listener = TcpListener::bind(address).at(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        let address = Arc::new(Address(listener.local_addr()?, Once::new()));
        let states = lookup.as_ref().map_or(&[][..], |lookup| &lookup.states);
        let graph = description::describe(spec, places, states)?;
        let content = Arc::new(Content::new(graph, stats, lookup, access));
        let routes = routes::router(Arc::clone(&content));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _entered = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let slow_to_start = Arc::clone(&address);
        runtime.spawn(async move {
            tokio::time::sleep(QUICK_START).await;
            slow_to_start.announce();
        });
        runtime.spawn(connections::serve(listener, routes));

        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("flow-monitor".into());
        let thread = thread.spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Self { content, address, stop: Some(stop), thread: Some(thread) })
    }

    /// Logs its address, once there is something to show.
    pub fn announce(&self) {
        self.address.announce();
    }

    /// Lets a page that is open learn how the run has ended.
    fn await_page(&self) {
        let ended = Instant::now();
        let has_yet_to_ask = |asked: Instant| asked < ended && asked.elapsed() < PAGE_TURN;
        let mut has_waited = false;
        while lock(&self.content.last_asked).is_some_and(has_yet_to_ask) {
            has_waited = true;
            std::thread::sleep(Duration::from_millis(20));
        }
        if has_waited {
            // For the answer to leave.
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.await_page();
        self.stop = None;
        if let Some(Err(_)) = self.thread.take().map(JoinHandle::join) {
            tracing::error!("the monitor's server has panicked");
        }
    }
}
