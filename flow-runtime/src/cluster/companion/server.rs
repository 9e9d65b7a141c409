//! The transport. Every call runs on a blocking thread, so user code never holds up the reactor.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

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

use super::methods::{Call, Companion};
use crate::cluster::protocol::{CLOCK_HEADER, MAX_MESSAGE_BYTES, Raw, SERVICE, WINDOW_BYTES};

/// How long batches may go on after a signal.
const DRAIN: Duration = Duration::from_secs(20);
/// The worker takes 8 KB of trailers, and percent-encoding may triple the text.
const STATUS_BYTES: usize = 2000;

pub async fn serve(companion: Arc<Companion>, address: SocketAddr) -> Result {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<Endpoint>().await;
    let incoming = TcpIncoming::bind(address)?.with_nodelay(Some(true));
    tracing::info!("serving as a companion on {address}");
    let (drain, draining) = oneshot::channel();
    let server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(WINDOW_BYTES - 1)
        .add_service(health)
        .add_service(Endpoint(Arc::clone(&companion)))
        .serve_with_incoming_shutdown(incoming, async { _ = draining.await });
    let stopped = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        let _ = drain.send(());
        // An idle client may never close its connection, so only calls are waited for.
        let calls_ended = async {
            while Arc::strong_count(&companion.calls) > 1 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = tokio::time::timeout(DRAIN, calls_ended).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
    };
    tokio::select! {
        served = server => Ok(served?),
        () = stopped => Ok(()),
    }
}

#[derive(Clone)]
struct Endpoint(Arc<Companion>);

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
            companion: Arc::clone(&self.0),
            name: request.uri().path().rsplit('/').next().unwrap_or_default().to_owned(),
        };
        let mut grpc = Grpc::new(Raw)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let in_progress = Arc::clone(&self.0.calls);
        Box::pin(async move {
            let _in_progress = in_progress;
            Ok(grpc.unary(method, request).await)
        })
    }
}

struct Method {
    companion: Arc<Companion>,
    name: String,
}

/// Reads a `grpc-timeout`.
fn timeout(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let nanos = [
        ("H", 3_600_000_000_000),
        ("M", 60_000_000_000),
        ("S", 1_000_000_000),
        ("m", 1_000_000),
        ("u", 1000),
        ("n", 1),
    ];
    Duration::from_nanos(nanos.iter().find(|(name, _)| *name == unit)?.1)
        .checked_mul(number.parse().ok()?)
}

/// Keeps both ends of a long text: the place is at its start, and the cause at its end.
fn internal(error: &flow_core::Error) -> Status {
    let text = error.to_string();
    if text.len() <= STATUS_BYTES {
        return Status::internal(text);
    }
    let (head, tail) = (
        text.floor_char_boundary(STATUS_BYTES * 3 / 4),
        text.ceil_char_boundary(text.len() - STATUS_BYTES / 4),
    );
    Status::internal(format!("{} ... {}", &text[..head], &text[tail..]))
}

impl UnaryService<Bytes> for Method {
    type Response = Bytes;
    type Future = BoxFuture<'static, Result<Response<Bytes>, Status>>;

    fn call(&mut self, request: Request<Bytes>) -> Self::Future {
        let (companion, name) = (Arc::clone(&self.companion), std::mem::take(&mut self.name));
        let header = |name| request.metadata().get(name).and_then(|value| value.to_str().ok());
        let (now, deadline) = (
            header(CLOCK_HEADER).and_then(|now| now.parse().ok()),
            header("grpc-timeout").and_then(timeout),
        );
        let (reply, replied) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let call = Call { now, deadline, is_cancelled: &|| reply.is_closed() };
            let answer = match catch_panic(|| companion.answer(&name, request.into_inner(), &call))
            {
                Ok(Some(answer)) => Ok(Response::new(answer.into())),
                Ok(None) => Err(Status::unimplemented("no such method")),
                Err(error) => {
                    let status = internal(&error);
                    tracing::error!("{name}: {}", status.message());
                    Err(status)
                }
            };
            reply.send(answer).is_ok()
        });
        Box::pin(async {
            replied.await.map_err(|_| Status::unavailable("the companion is stopping"))?
        })
    }
}
