//! Commands, with the redirects and the retries that a proxy calls for.

use std::time::Duration;

use bytes::Bytes;
use flow_core::error::Place;
use flow_core::settings::Secret;
use flow_core::wording::excerpt;
use flow_core::yson::{self, Map, Yson};
use flow_core::{Error, Result, bail};
use http_body_util::Full;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, RETRY_AFTER, TE};
use hyper::{Method, Request, StatusCode, Uri};
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};

use super::refusal::Refusal;
use super::token;
use super::transport::{self, Reply, is_secure};

const TEXT_YSON: &str = "<format=text>yson";
/// With these pauses they take about half a minute.
const ATTEMPTS: u32 = 15;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// Of those that `Retry-After` asks for.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(30);
const REDIRECTS: usize = 5;

pub struct Proxy {
    url: String,
    token: Option<Secret>,
    runtime: Runtime,
}

enum Attempt {
    Done(Yson),
    /// It may go through later, perhaps after a pause that the proxy has asked for.
    Failed(Error, Option<Duration>),
}

impl Proxy {
    /// `address` is `HOST[:PORT]`, or that after `http://` or `https://`.
    pub fn new(address: &str) -> Result<Self> {
        let scheme = if address.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", address.trim_end_matches('/'));
        if !url.parse::<Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https"))) {
            bail!(
                "`{address}` is not the address of an HTTP proxy; write HOST, HOST:PORT or https://HOST"
            );
        }
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { url, token: token::find()?, runtime })
    }

    pub fn exists(&self, path: &str) -> Result<bool> {
        let reply = self.query("exists", Map::from_iter([("path", path)]))?;
        Ok(reply.get("value").unwrap_or(&Yson::Entity).parse()?)
    }

    /// `None` if the node lacks it.
    pub fn attribute<T: DeserializeOwned>(&self, path: &str, name: &str) -> Result<Option<T>> {
        let path = format!("{path}/@{name}");
        match self.query("get", Map::from_iter([("path", path.as_str())])) {
            Ok(reply) => reply.get("value").map(Yson::parse).transpose().at(|| path),
            Err(error) if error.downcast_ref().is_some_and(Refusal::is_unresolved) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A command that changes nothing.
    pub fn query(&self, command: &str, parameters: Map) -> Result<Yson> {
        self.run(Method::GET, command, parameters)
    }

    /// A command that changes something. By its id, the cluster applies it once however often it
    /// is sent.
    pub fn post(&self, command: &str, parameters: Map) -> Result<Yson> {
        self.run(Method::POST, command, parameters)
    }

    fn run(&self, method: Method, command: &str, mut parameters: Map) -> Result<Yson> {
        let path = parameters.get("path").and_then(Yson::as_str).map(|path| format!(" {path}"));
        let place = format!("{}: `{command}{}`", self.url, path.unwrap_or_default());
        let mut mutation = Mutation::new();
        let mut pause = FIRST_PAUSE;
        let mut attempts = 0;
        loop {
            if method == Method::POST {
                mutation.mark(&mut parameters);
            }
            attempts += 1;
            let attempt = self.runtime.block_on(self.attempt(&method, command, &parameters));
            let (error, asked) = match attempt.at(|| &place)? {
                Attempt::Done(reply) => return Ok(reply),
                Attempt::Failed(error, _) if attempts == ATTEMPTS => {
                    return Err(error.context(place));
                }
                Attempt::Failed(error, asked) => (error, asked),
            };
            if error.downcast_ref().is_some_and(Refusal::is_unresolved) {
                // It was applied, and failed. Under the same id the cluster would repeat that answer.
                mutation = Mutation::new();
            }
            tracing::debug!("{place}: {error}; trying again");
            std::thread::sleep(asked.map_or(pause, |asked| asked.min(LONGEST_ASKED_PAUSE)));
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn attempt(&self, method: &Method, command: &str, parameters: &Map) -> Result<Attempt> {
        let mut url: Uri = format!("{}/api/v4/{command}", self.url).parse()?;
        for _ in 0..REDIRECTS {
            let connection = transport::connect(&url).await?;
            let reply =
                match transport::send(connection, self.request(method, &url, parameters)?).await {
                    Ok(reply) => reply,
                    Err(error) => return Ok(Attempt::Failed(error, None)),
                };
            if reply.status != StatusCode::TEMPORARY_REDIRECT {
                return judge(&reply, method);
            }
            url = redirect(&url, &reply)?;
        }
        bail!("it is redirected more than {REDIRECTS} times")
    }

    fn request(
        &self,
        method: &Method,
        url: &Uri,
        parameters: &Map,
    ) -> Result<Request<Full<Bytes>>> {
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header(TE, "trailers")
            .header("X-YT-Header-Format", TEXT_YSON)
            .header("X-YT-Output-Format", TEXT_YSON);
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("OAuth {}", token.expose()));
        }
        // A schema may be too long for a header.
        let parameters = Yson::Map(parameters.clone()).to_string();
        Ok(match *method {
            Method::POST => request
                .header(CONTENT_TYPE, "application/x-yt-yson-text")
                .body(parameters.into())?,
            _ => request.header("X-YT-Parameters", parameters.into_bytes()).body(Full::default())?,
        })
    }
}

struct Mutation {
    id: String,
    was_sent: bool,
}

impl Mutation {
    fn new() -> Self {
        let parts = [(); 4].map(|()| format!("{:x}", fastrand::u32(..)));
        Self { id: parts.join("-"), was_sent: false }
    }

    fn mark(&mut self, parameters: &mut Map) {
        parameters.insert("mutation_id", self.id.as_str());
        parameters.insert("retry", std::mem::replace(&mut self.was_sent, true));
    }
}

fn redirect(from: &Uri, reply: &Reply) -> Result<Uri> {
    let location = reply.headers.get(LOCATION).ok_or("a redirect has no `Location`")?;
    let mut to = location.to_str()?.parse::<Uri>()?.into_parts();
    to.scheme = to.scheme.or_else(|| from.scheme().cloned());
    to.authority = to.authority.or_else(|| from.authority().cloned());
    let to = Uri::from_parts(to)?;
    if is_secure(from) && !is_secure(&to) {
        bail!("it is redirected to {to}, where the token would travel in the clear");
    }
    Ok(to)
}

/// An error may come with any status, since the proxy may have sent that before it knew.
fn judge(reply: &Reply, method: &Method) -> Result<Attempt> {
    let Reply { status, headers, body } = reply;
    let reported = headers.get("X-YT-Error").map(|error| error.as_bytes());
    if status.is_success() && reported.is_none() {
        let is_empty = body.trim_ascii().is_empty();
        return Ok(Attempt::Done(if is_empty { Yson::Entity } else { yson::from_slice(body)? }));
    }

    let text = reported.unwrap_or(body);
    let refusal = serde_json::from_slice::<Refusal>(text).ok();
    // A new object takes a moment to be known in all of a cluster's cells.
    let is_early = |refusal: &Refusal| method == Method::POST && refusal.is_unresolved();
    let may_pass = matches!(status.as_u16(), 429 | 502..=504)
        || refusal.as_ref().is_some_and(|refusal| refusal.may_pass() || is_early(refusal));
    let error = refusal.map_or_else(|| format!("{status}: {}", excerpt(text)).into(), Error::from);
    if may_pass {
        let asked =
            headers.get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        return Ok(Attempt::Failed(error, asked.map(Duration::from_secs)));
    }
    if *status == StatusCode::UNAUTHORIZED {
        bail!("{error}; put a valid token in {}", token::PLACES);
    }
    Err(error)
}
