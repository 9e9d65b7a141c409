//! Answering one request.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use flow_connector_api::{ConnectorContext, bears};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use xxhash_rust::xxh3::xxh3_128;

use super::body::{BadBody, Body};
use super::queue::{Outcome, Receipt, Route, Submission};

const MOST_BODY_BYTES: usize = 16 << 20;
/// Checking a larger body would keep the server's thread from other clients.
const INLINE_BYTES: usize = 32 << 10;
/// Connections are few, so a body must keep coming: it may pause for this long, and be so far behind
/// the least speed.
const BODY_PATIENCE: Duration = Duration::from_secs(5);
const LEAST_BYTES_PER_SECOND: f64 = 4096.0;
/// A request that the pipeline has not begun to read by then is given back.
const QUEUE_TIME: Duration = Duration::from_secs(5);
/// Many clients read no answer until they have sent all, so the rest of a refused body is dropped.
const DISCARD_TIME: Duration = Duration::from_secs(2);

/// Any answer but success.
struct Refusal {
    status: StatusCode,
    problem: Value,
    header: Option<(HeaderName, &'static str)>,
}

impl Refusal {
    fn new(status: StatusCode, problem: &str) -> Self {
        Self { status, problem: json!({ "error": problem }), header: None }
    }

    fn with(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    fn busy() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "the pipeline is behind; nothing was taken")
            .with(header::RETRY_AFTER, "1")
    }

    fn too_large() -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "the limit on a body is 16 MiB; split it")
    }

    fn too_slow() -> Self {
        let problem = "the body paused for 5 s, or came at under 4 KiB a second; nothing was taken";
        Self::new(StatusCode::REQUEST_TIMEOUT, problem).with(header::CONNECTION, "close")
    }

    fn not_running() -> Self {
        let problem = "the pipeline is not running, and may or may not have taken the rows; \
                       send them again, with the same Idempotency-Key";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, problem).with(header::RETRY_AFTER, "1")
    }
}

impl From<BadBody> for Refusal {
    fn from(BadBody { line, cause }: BadBody) -> Self {
        let problem = json!({ "error": format!("line {line}: {cause}"), "line": line });
        Self { status: StatusCode::BAD_REQUEST, problem, header: None }
    }
}

/// `route` is that of the request's path, if there is one.
pub async fn answer(route: Option<Arc<Route>>, request: Request<Incoming>) -> Response {
    let (head, mut body) = request.into_parts();
    let as_json =
        |value: Value| ([(header::CONTENT_TYPE, "application/json")], format!("{value}\n"));
    match take(route, &head, &mut body).await {
        Ok(receipt) => as_json(receipt).into_response(),
        Err(Refusal { status, problem, header }) => {
            if !head.headers.contains_key(header::EXPECT) && status != StatusCode::REQUEST_TIMEOUT {
                let discard = async { while let Some(Ok(_)) = next_part(&mut body).await {} };
                // Past that, the connection is closed after the answer.
                let _ = timeout(DISCARD_TIME, discard).await;
            }
            (status, header.map(|header| [header]), as_json(problem)).into_response()
        }
    }
}

async fn take(
    route: Option<Arc<Route>>,
    head: &Parts,
    body: &mut Incoming,
) -> Result<Value, Refusal> {
    let route =
        route.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "no input has this path"))?;
    admit(&route, head)?;
    let context = route.context.get().ok_or_else(Refusal::not_running)?;
    if body.size_hint().lower() > MOST_BODY_BYTES as u64 {
        return Err(Refusal::too_large());
    }
    if context.is_held_back() {
        return Err(Refusal::busy());
    }
    let (text, room) = receive(&route, body).await?;
    let body = checked(&route, context, text).await?;

    let rows = body.len();
    let key = head.headers.get("idempotency-key").filter(|key| !key.is_empty());
    let key = key.map(|key| xxh3_128(key.as_bytes()).to_be_bytes());
    let (answer, mut outcome) = oneshot::channel();
    let submission = Submission { body, key, receipt: Receipt { answer, _room: room } };
    let ticket = route.submit(submission).ok_or_else(Refusal::not_running)?;
    let outcome = match timeout(QUEUE_TIME, &mut outcome).await {
        Ok(outcome) => outcome,
        Err(_) if route.withdraw(ticket) => return Err(Refusal::busy()),
        Err(_) => outcome.await,
    };
    match outcome.map_err(|_| Refusal::not_running())? {
        Outcome::Committed => Ok(json!({ "rows": rows })),
        Outcome::Repeated => Ok(json!({ "rows": rows, "repeated": true })),
        Outcome::KeyReused => Err(Refusal::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "this Idempotency-Key came with another body before; nothing was taken",
        )),
    }
}

fn admit(route: &Route, Parts { method, headers, .. }: &Parts) -> Result<(), Refusal> {
    match &route.token {
        Some(token) if !bears(headers, token.expose()) => {
            let refusal =
                Refusal::new(StatusCode::UNAUTHORIZED, "send `Authorization: Bearer TOKEN`");
            return Err(refusal.with(header::WWW_AUTHENTICATE, "Bearer"));
        }
        // Any site that a user visits could otherwise post to their loopback.
        None if headers.contains_key(header::ORIGIN) => {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "web pages may post only with a token",
            ));
        }
        _ => {}
    }
    if method != Method::POST {
        let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "send rows by POST");
        return Err(refusal.with(header::ALLOW, "POST"));
    }
    if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"));
    }
    Ok(())
}

async fn next_part(body: &mut Incoming) -> Option<hyper::Result<Bytes>> {
    let frame = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await?;
    Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// The body, and the room that it takes.
async fn receive(
    route: &Route,
    body: &mut Incoming,
) -> Result<(Bytes, OwnedSemaphorePermit), Refusal> {
    let reserve = |bytes: usize| {
        Arc::clone(&route.room).try_acquire_many_owned(bytes as u32).map_err(|_| Refusal::busy())
    };
    let mut room = reserve(0)?;
    let mut text = BytesMut::new();
    let started = Instant::now();
    loop {
        let earned = Duration::from_secs_f64(text.len() as f64 / LEAST_BYTES_PER_SECOND);
        let deadline = Instant::now().min(started + earned) + BODY_PATIENCE;
        let part = timeout_at(deadline, next_part(body)).await.map_err(|_| Refusal::too_slow())?;
        let Some(part) = part else { break };
        let part =
            part.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body is cut short"))?;
        if text.len() + part.len() > MOST_BODY_BYTES {
            return Err(Refusal::too_large());
        }
        room.merge(reserve(part.len())?);
        text.extend_from_slice(&part);
    }
    Ok((text.freeze(), room))
}

async fn checked(route: &Route, context: &ConnectorContext, text: Bytes) -> Result<Body, Refusal> {
    let is_small = text.len() <= INLINE_BYTES;
    let schema = Arc::clone(context.columns());
    let time = route.time.clone();
    let check = move || {
        let body = Body::split(text)?;
        body.check(&schema, &time)?;
        Ok(body)
    };
    if is_small {
        return check();
    }
    tokio::task::spawn_blocking(check).await.map_err(|_| Refusal::not_running())?
}
