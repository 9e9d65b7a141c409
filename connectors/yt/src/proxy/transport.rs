//! One request on a connection of its own. It is hyper's, since other clients drop trailers.

use std::time::Duration;

use bytes::Bytes;
use flow_core::Result;
use flow_core::error::Place;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::HOST;
use hyper::{HeaderMap, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

const CONNECTING: Duration = Duration::from_secs(15);
const ANSWERING: Duration = Duration::from_secs(60);
const MOST_BYTES: usize = 16 << 20;

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Connection for S {}

pub struct Reply {
    pub status: StatusCode,
    /// With the trailers.
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub fn is_secure(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

pub async fn connect(url: &Uri) -> Result<Box<dyn Connection>> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = url.port_u16().unwrap_or(if is_secure(url) { 443 } else { 80 });
    let connected = timeout(CONNECTING, async {
        let stream = TcpStream::connect((host, port)).await?;
        if is_secure(url) { secure(stream, host).await } else { Ok(Box::new(stream) as _) }
    });
    connected.await.map_err(Into::into).flatten().at(|| format!("cannot connect to {host}:{port}"))
}

#[cfg(feature = "https")]
async fn secure(stream: TcpStream, host: &str) -> Result<Box<dyn Connection>> {
    use openssl::ssl::{SslConnector, SslMethod};

    let session = SslConnector::builder(SslMethod::tls())?.build().configure()?.into_ssl(host)?;
    let mut stream = tokio_openssl::SslStream::new(session, stream)?;
    std::pin::Pin::new(&mut stream).connect().await?;
    Ok(Box::new(stream))
}

#[cfg(not(feature = "https"))]
async fn secure(_: TcpStream, _: &str) -> Result<Box<dyn Connection>> {
    Err("https:// needs the feature `https` of flow-runtime".into())
}

pub async fn send(
    connection: Box<dyn Connection>,
    mut request: Request<Full<Bytes>>,
) -> Result<Reply> {
    let url = std::mem::take(request.uri_mut());
    request.headers_mut().insert(HOST, url.authority().map_or("", |host| host.as_str()).parse()?);
    *request.uri_mut() = url.path_and_query().map_or("/", |path| path.as_str()).parse()?;

    let exchange = async {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(connection)).await?;
        // Its errors reach the reply too.
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body =
            Limited::new(body, MOST_BYTES).collect().await.map_err(|error| error.to_string())?;

        let mut headers = head.headers;
        headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(Reply { status: head.status, headers, body: body.to_bytes() })
    };
    timeout(ANSWERING, exchange).await?
}
