//! Requests on connections that are kept open. They are hyper's, since other clients drop trailers.

use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use flow_core::{Error, Result};
use flow_host::lock;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::HOST;
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::reply::{Reply, is_secure};

const CONNECTING: Duration = Duration::from_secs(15);
const ANSWERING: Duration = Duration::from_secs(60);
/// Well below the time after which servers and balancers close an idle connection.
const KEEPING: Duration = Duration::from_secs(2);
/// A reply is asked to have 4 MiB, and its last row may add 16.
const MOST_BYTES: usize = 64 << 20;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

type Sender = SendRequest<Full<Bytes>>;

#[derive(Default)]
pub struct Connections {
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    /// Its scheme, its host and its port.
    origin: String,
    sender: Sender,
    since: Instant,
}

/// No connection was made, so nothing was sent.
#[derive(Debug)]
pub struct Unreachable(String);

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

impl Connections {
    pub async fn send(&self, mut request: Request<Full<Bytes>>) -> Result<Reply> {
        let url = std::mem::take(request.uri_mut());
        let host = url.authority().map_or("", |host| host.as_str());
        let origin = format!("{}://{host}", url.scheme_str().unwrap_or_default());
        request.headers_mut().insert(HOST, host.parse()?);
        *request.uri_mut() = url.path_and_query().map_or("/", |path| path.as_str()).parse()?;

        let mut kept = self.take(&origin);
        if let Some(sender) = &mut kept
            && sender.ready().await.is_err()
        {
            kept = None;
        }
        let mut sender = match kept {
            Some(sender) => sender,
            None => connect(&url).await?,
        };
        let reply = timeout(ANSWERING, exchange(&mut sender, request)).await??;
        lock(&self.idle).push(Idle { origin, sender, since: Instant::now() });
        Ok(reply)
    }

    fn take(&self, origin: &str) -> Option<Sender> {
        let mut idle = lock(&self.idle);
        idle.retain(|connection| connection.since.elapsed() < KEEPING);
        let index = idle.iter().position(|connection| connection.origin == origin)?;
        Some(idle.swap_remove(index).sender)
    }
}

async fn exchange(sender: &mut Sender, request: Request<Full<Bytes>>) -> Result<Reply> {
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MOST_BYTES).collect().await.map_err(|error| error.to_string())?;
    let mut headers = head.headers;
    headers.extend(body.trailers().cloned().unwrap_or_default());
    Ok(Reply { status: head.status, headers, body: body.to_bytes() })
}

async fn connect(url: &Uri) -> Result<Sender> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = url.port_u16().unwrap_or(if is_secure(url) { 443 } else { 80 });
    let connected = timeout(CONNECTING, async {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        if is_secure(url) { secure(stream, host).await } else { Ok(Box::new(stream) as _) }
    });
    let stream = connected.await.map_err(Error::from).flatten().map_err(|cause| {
        Error::new(cause.kind(), Unreachable(format!("cannot connect to {host}:{port}: {cause}")))
    })?;

    let (sender, connection) = handshake(TokioIo::new(stream)).await?;
    // Its errors reach the reply too.
    tokio::spawn(connection);
    Ok(sender)
}

#[cfg(feature = "https")]
async fn secure(stream: TcpStream, host: &str) -> Result<Box<dyn Stream>> {
    use openssl::ssl::{SslConnector, SslMethod};

    let session = SslConnector::builder(SslMethod::tls())?.build().configure()?.into_ssl(host)?;
    let mut stream = tokio_openssl::SslStream::new(session, stream)?;
    std::pin::Pin::new(&mut stream).connect().await?;
    Ok(Box::new(stream))
}

#[cfg(not(feature = "https"))]
async fn secure(_: TcpStream, _: &str) -> Result<Box<dyn Stream>> {
    flow_core::bail!("https:// needs the feature `https` of flow-runtime")
}
