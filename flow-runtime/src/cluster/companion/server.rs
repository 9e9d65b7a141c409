//! The gRPC server. It only queues each call, so user code never runs inside the reactor.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use flow_core::seam::catch_panic;
use flow_core::{BoxFuture, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::server::{Grpc, NamedService, UnaryService};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use super::methods::Companion;
use super::resends::Call;
use super::transport::CallQueue;
use crate::cluster::protocol::{
    CLOCK_HEADER, DEFAULT_TIMEOUT, MAX_MESSAGE_BYTES, Raw, SERVICE, WINDOW_BYTES,
};

/// How long batches may go on after a signal.
const DRAIN: Duration = Duration::from_secs(20);
/// How long the last replies get to leave.
const FLUSH: Duration = Duration::from_millis(500);
/// The worker takes 8 KB of trailers, and percent-encoding may triple the text.
const STATUS_BYTES: usize = 2000;

pub async fn serve(companion: Arc<Companion>, queue: CallQueue, address: SocketAddr) -> Result {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<Endpoint>().await;
    let incoming = TcpIncoming::bind(address)?.with_nodelay(Some(true));
    tracing::info!("serving as a companion on {address}");

    let (drain, draining) = oneshot::channel::<()>();
    let server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(WINDOW_BYTES - 1)
        .add_service(health)
        .add_service(Endpoint { companion: Arc::clone(&companion), queue })
        .serve_with_incoming_shutdown(incoming, async { _ = draining.await });

    let stopped = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        drop(drain);
        wait_for_calls(&companion).await;
    };
    tokio::select! {
        served = server => Ok(served?),
        () = stopped => Ok(()),
    }
}

/// An idle client may never close its connection, so only calls are waited for.
async fn wait_for_calls(companion: &Companion) {
    let started = Instant::now();
    while Arc::strong_count(&companion.calls) > 1 && started.elapsed() < DRAIN {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    tokio::time::sleep(FLUSH).await;
}

#[derive(Clone)]
struct Endpoint {
    companion: Arc<Companion>,
    queue: CallQueue,
}

impl NamedService for Endpoint {
    const NAME: &str = SERVICE;
}

impl Service<http::Request<Body>> for Endpoint {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let method = Method {
            companion: Arc::clone(&self.companion),
            queue: self.queue.clone(),
            name: request.uri().path().rsplit('/').next().unwrap_or_default().to_owned(),
        };
        let mut grpc = Grpc::new(Raw)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let in_progress = Arc::clone(&self.companion.calls);
        Box::pin(async move {
            let _in_progress = in_progress;
            Ok(grpc.unary(method, request).await)
        })
    }
}

#[derive(Clone)]
struct Method {
    companion: Arc<Companion>,
    queue: CallQueue,
    name: String,
}

impl Method {
    fn answer(&self, request: Bytes, call: &Call<'_>) -> Result<Response<Bytes>, Status> {
        match catch_panic(|| self.companion.answer(&self.name, request, call)) {
            Ok(Some(answer)) => Ok(Response::new(answer.into())),
            Ok(None) => Err(Status::unimplemented("no such method")),
            Err(error) => {
                let status = internal(&error);
                tracing::error!("{}: {}", self.name, status.message());
                Err(status)
            }
        }
    }
}

/// Reads a `grpc-timeout`.
fn timeout(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?)
}

/// Keeps both ends of a long text: the place is at its start, and the cause at its end.
fn internal(error: &flow_core::Error) -> Status {
    let text = error.to_string();
    if text.len() <= STATUS_BYTES {
        return Status::internal(text);
    }
    let head = text.floor_char_boundary(STATUS_BYTES * 3 / 4);
    let tail = text.ceil_char_boundary(text.len() - STATUS_BYTES / 4);
    Status::internal(format!("{} ... {}", &text[..head], &text[tail..]))
}

impl UnaryService<Bytes> for Method {
    type Response = Bytes;
    type Future = BoxFuture<'static, Result<Response<Bytes>, Status>>;

    fn call(&mut self, request: Request<Bytes>) -> Self::Future {
        let header = |name| request.metadata().get(name).and_then(|value| value.to_str().ok());
        let now = header(CLOCK_HEADER).and_then(|now| now.parse().ok());
        let deadline = header("grpc-timeout").and_then(timeout).unwrap_or(DEFAULT_TIMEOUT);

        let method = self.clone();
        let (reply, replied) = oneshot::channel();
        self.queue.push(move || {
            let call = Call { now, deadline, is_cancelled: &|| reply.is_closed() };
            let answer = method.answer(request.into_inner(), &call);
            // Nobody waits for the answer to a cancelled call.
            _ = reply.send(answer);
        });
        Box::pin(async {
            replied.await.map_err(|_| Status::unavailable("the companion is stopping"))?
        })
    }
}
