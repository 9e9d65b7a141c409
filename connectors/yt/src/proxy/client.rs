//! Commands, with the redirects and the retries that a proxy calls for.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use flow_core::error::Place;
use flow_core::settings::Secret;
use flow_core::yson::{self, Map, Yson};
use flow_core::{Error, ErrorKind, Result, bail};
use flow_host::lock;
use http_body_util::Full;
use hyper::{Request, StatusCode, Uri};
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use super::refusal::Refusal;
use super::reply::Reply;
use super::request::{Command, Kind};
use super::token;
use super::transport::{Connections, Unreachable};

/// With these pauses they take about half a minute.
const ATTEMPTS: u32 = 15;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// Of those that `Retry-After` asks for.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(30);
const REDIRECTS: usize = 5;
/// How long a command may still take once its run is stopping.
const GRACE: Duration = Duration::from_secs(3);

pub struct Proxy {
    url: String,
    /// The proxy that takes uploads, once the one at `url` has declined one.
    heavy_url: Mutex<Option<String>>,
    token: Option<Secret>,
    patience: Patience,
    connections: Connections,
    runtime: Runtime,
}

/// What becomes of a failure that may pass.
#[derive(Clone)]
pub enum Patience {
    /// The command is sent again, for about half a minute.
    Retrying,
    /// The caller gets it at once. The function says whether that caller is stopping.
    Single(Arc<dyn Fn() -> bool + Send + Sync>),
}

impl Proxy {
    /// `address` is `HOST[:PORT]`, or that after `http://` or `https://`. Nothing is contacted yet.
    pub fn new(address: &str, patience: Patience) -> Result<Self> {
        let scheme = if address.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", address.trim_end_matches('/'));
        if !url.parse::<Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https"))) {
            bail!(
                "`{address}` is not the address of an HTTP proxy; write HOST, HOST:PORT or https://HOST"
            );
        }
        Ok(Self {
            url,
            heavy_url: Mutex::default(),
            token: token::find()?,
            patience,
            connections: Connections::default(),
            runtime: Builder::new_current_thread().enable_all().build()?,
        })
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
            Err(error) if is_unresolved(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn set_attribute(&self, path: &str, name: &str, value: &Yson) -> Result {
        let parameters = Map::from_iter([("path", format!("{path}/@{name}"))]);
        self.upload("set", parameters, yson::to_binary(value)?).map(drop)
    }

    /// The name by which consumers and producers know this cluster.
    pub fn cluster_name(&self) -> Result<Option<String>> {
        self.attribute("//sys", "cluster_name")
    }

    /// A command that changes nothing.
    pub fn query(&self, name: &str, parameters: Map) -> Result<Yson> {
        value(&self.run(Command { name, kind: Kind::Query, parameters })?)
    }

    /// A command that gives [rows](crate::rows).
    pub fn read(&self, name: &str, parameters: Map) -> Result<Bytes> {
        self.run(Command { name, kind: Kind::Read, parameters })
    }

    /// A command that changes something. By its id, the cluster applies it once however often it
    /// is sent.
    pub fn post(&self, name: &str, parameters: Map) -> Result<Yson> {
        value(&self.run(Command { name, kind: Kind::Mutation, parameters })?)
    }

    /// A command that takes input. It must be one that can be repeated.
    pub fn upload(&self, name: &str, parameters: Map, input: Vec<u8>) -> Result<Bytes> {
        self.run(Command { name, kind: Kind::Upload(input.into()), parameters })
    }

    fn run(&self, mut command: Command<'_>) -> Result<Bytes> {
        let is_mutation = matches!(command.kind, Kind::Mutation);
        let mut mutation = Mutation::new();
        let mut pause = FIRST_PAUSE;
        let mut attempts = 0;
        loop {
            if is_mutation {
                mutation.mark(&mut command.parameters);
            }
            attempts += 1;
            let reply = self.runtime.block_on(self.attempt(&command));
            let asked_pause = reply.as_ref().ok().and_then(Reply::retry_after);
            let error = match reply.and_then(Reply::into_output) {
                Ok(output) => return Ok(output),
                Err(error) => error.context(format!("{}: {}", self.url, command.describe())),
            };
            // That proxy may be the cause, and another will do.
            *lock(&self.heavy_url) = None;

            // A new object takes a moment to be known in all of a cluster's cells.
            let is_early = is_mutation && is_unresolved(&error);
            let may_pass = is_early || error.kind() != ErrorKind::Permanent;
            // Most likely the address is wrong.
            let is_unreachable = attempts == 1 && error.downcast_ref::<Unreachable>().is_some();
            if !may_pass
                || is_unreachable
                || attempts == ATTEMPTS
                || matches!(self.patience, Patience::Single(_))
            {
                return Err(error);
            }
            if is_early {
                // It was applied, and failed. Under the same id the cluster would repeat that answer.
                mutation = Mutation::new();
            }
            tracing::debug!("{error}; trying again");
            std::thread::sleep(asked_pause.map_or(pause, |asked| asked.min(LONGEST_ASKED_PAUSE)));
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn attempt(&self, command: &Command<'_>) -> Result<Reply> {
        tokio::select! {
            reply = self.route(command) => reply,
            () = self.stopped() => Err(Error::new(ErrorKind::Timeout, "no answer came before the run stopped")),
        }
    }

    async fn stopped(&self) {
        let Patience::Single(is_stopping) = &self.patience else {
            return std::future::pending().await;
        };
        while !is_stopping() {
            sleep(FIRST_PAUSE).await;
        }
        sleep(GRACE).await;
    }

    /// A control proxy redirects a heavy read, but only declines a heavy upload.
    async fn route(&self, command: &Command<'_>) -> Result<Reply> {
        if !matches!(command.kind, Kind::Upload(_)) {
            return self.send(&self.url, command).await;
        }
        let known = lock(&self.heavy_url).clone();
        let reply = self.send(known.as_ref().unwrap_or(&self.url), command).await?;
        if known.is_none()
            && reply.status == StatusCode::SERVICE_UNAVAILABLE
            && let Some(heavy) = self.find_heavy_proxy().await?
        {
            *lock(&self.heavy_url) = Some(heavy.clone());
            return self.send(&heavy, command).await;
        }
        Ok(reply)
    }

    /// The least loaded comes first.
    async fn find_heavy_proxy(&self) -> Result<Option<String>> {
        let url: Uri = format!("{}/hosts", self.url).parse()?;
        let reply = self.connections.send(Request::get(&url).body(Full::default())?).await?;
        let hosts: Vec<String> = serde_json::from_slice(&reply.into_output()?).at(|| &url)?;
        Ok(hosts.first().zip(url.scheme()).map(|(host, scheme)| format!("{scheme}://{host}")))
    }

    async fn send(&self, proxy: &str, command: &Command<'_>) -> Result<Reply> {
        let mut url: Uri = format!("{proxy}/api/v4/{}", command.name).parse()?;
        for _ in 0..REDIRECTS {
            let reply = self.connections.send(command.request(&url, self.token.as_ref())?).await?;
            if reply.status != StatusCode::TEMPORARY_REDIRECT {
                return Ok(reply);
            }
            url = reply.location(&url)?;
        }
        bail!("it is redirected more than {REDIRECTS} times")
    }
}

fn is_unresolved(error: &Error) -> bool {
    error.downcast_ref().is_some_and(Refusal::is_unresolved)
}

fn value(output: &[u8]) -> Result<Yson> {
    Ok(if output.trim_ascii().is_empty() { Yson::Entity } else { yson::from_slice(output)? })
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
