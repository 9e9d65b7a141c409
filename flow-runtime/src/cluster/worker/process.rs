//! The companion's process: started as a worker starts it, and started again when it dies.

use std::error::Error as _;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use flow_core::assembly::Pipeline;
use flow_core::error::Place;
use flow_core::yson::{Map, Yson};
use flow_core::{Error, Result, bail};
use flow_engine::Unavailable;
use flow_host::lock;
use tokio::runtime::Handle;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::document::companion_config;
use crate::cluster::launch::call_timeout;
use crate::cluster::protocol::{
    CLOCK_HEADER, CONFIG_VARIABLE, MAX_MESSAGE_BYTES, MODE_VARIABLE, Raw, SERVICE, WINDOW_BYTES,
};

const STARTUP: Duration = Duration::from_secs(60);
/// As a worker's default `backoff`, which waits longer between them.
const ATTEMPTS: usize = 30;

pub fn unavailable(error: impl ToString) -> Error {
    Unavailable(error.to_string()).into()
}

pub struct Process {
    command: Vec<String>,
    environment: Vec<(String, String)>,
    /// What a worker tells its companion, but for the port.
    config: Map,
    /// Of each call.
    timeout: Duration,
    reactor: Handle,
    running: Mutex<Option<Running>>,
}

struct Running {
    child: Child,
    /// Kills the child's process group once its input closes, which it does even if we are killed.
    watchdog: Child,
    channel: Channel,
}

impl Drop for Running {
    fn drop(&mut self) {
        // Each of these fails only for a process that is already gone.
        _ = self.watchdog.wait();
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn start_watchdog(child: &Child) -> std::io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", "read -r _; kill -s KILL -- \"-$0\"", &child.id().to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}

enum Connection {
    Ready(Channel),
    /// A signal ended the companion before its first answer, so another start may succeed.
    Killed(ExitStatus),
}

/// How one sending of a request ended, short of an error that is final.
enum Attempt {
    Replied(Bytes),
    Failed(String),
}

/// Whether the status comes from the companion's code, and not from the transport.
fn is_from_companion(status: &Status) -> bool {
    status.source().is_none() && matches!(status.code(), Code::Internal | Code::Unknown)
}

impl Process {
    pub fn new(
        command: &str,
        environment: Vec<(String, String)>,
        pipeline: &Pipeline,
        reactor: Handle,
    ) -> Result<Self> {
        let is_a_path = std::path::Path::new(command).is_file();
        let words = if is_a_path { Some(vec![command.to_owned()]) } else { shlex::split(command) };
        let Some(command) = words.filter(|words| !words.is_empty()) else {
            bail!("--companion: `{command}` is not a command; close its quotes");
        };
        let config = companion_config(pipeline);
        let timeout = call_timeout(pipeline);
        Ok(Self { command, environment, config, timeout, reactor, running: Mutex::default() })
    }

    fn start(&self) -> Result<Running> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let endpoint = Endpoint::from_shared(format!("http://127.0.0.1:{port}"))?
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES);

        let mut config = self.config.clone();
        config.insert("port", i64::from(port));
        let child = Command::new(&self.command[0])
            .args(&self.command[1..])
            .envs(self.environment.iter().cloned())
            .env(MODE_VARIABLE, "Worker")
            .env(CONFIG_VARIABLE, Yson::Map(config).to_string())
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .process_group(0)
            .spawn()
            .at(|| format!("cannot start the companion `{}`", self.command[0]))?;
        let watchdog = start_watchdog(&child)?;

        let _reactor = self.reactor.enter();
        tracing::debug!("started the companion as process {}", child.id());
        Ok(Running { child, watchdog, channel: endpoint.connect_lazy() })
    }

    /// Starts the companion if it is not running, and waits until it answers.
    fn connect(&self) -> Result<Connection> {
        let mut slot = lock(&self.running);
        if let Some(running) = &mut *slot {
            match running.child.try_wait()? {
                None => return Ok(Connection::Ready(running.channel.clone())),
                Some(status) => tracing::warn!("the companion ended ({status}); starting it again"),
            }
        }
        *slot = None;

        let mut running = self.start()?;
        let started = Instant::now();
        while self.send(running.channel.clone(), "CompanionInfo", Bytes::new(), None).is_err() {
            if let Some(status) = running.child.try_wait()? {
                if status.code().is_some() {
                    bail!(
                        "the companion `{}` ended at its start ({status}); its own messages are above",
                        self.command[0]
                    );
                }
                return Ok(Connection::Killed(status));
            }
            if started.elapsed() > STARTUP {
                bail!(
                    "the companion did not answer in {STARTUP:?}; it must serve gRPC on the port in {CONFIG_VARIABLE}"
                );
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Connection::Ready(slot.insert(running).channel.clone()))
    }

    fn send(
        &self,
        channel: Channel,
        method: &str,
        body: Bytes,
        now: Option<u64>,
    ) -> Result<Bytes, Status> {
        let mut request = Request::new(body);
        request.set_timeout(self.timeout);
        if let Some(now) = now {
            request.metadata_mut().insert(CLOCK_HEADER, now.into());
        }

        let path = format!("/{SERVICE}/{method}")
            .try_into()
            .map_err(|_| Status::invalid_argument(method))?;
        let mut client =
            tonic::client::Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        self.reactor.block_on(async {
            client.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            client.unary(request, path, Raw).await.map(tonic::Response::into_inner)
        })
    }

    /// Sends the same request until the companion answers it, be that with an error of its own.
    pub fn call<R: prost::Message + Default>(
        &self,
        method: &str,
        request: &impl prost::Message,
        now: Option<u64>,
    ) -> Result<R> {
        let body = Bytes::from(request.encode_to_vec());
        let mut problem = String::new();
        for _ in 0..ATTEMPTS {
            match self.attempt(method, body.clone(), now)? {
                Attempt::Replied(reply) => return R::decode(reply).map_err(unavailable),
                Attempt::Failed(reason) => problem = reason,
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Err(unavailable(format!("the companion failed {method} {ATTEMPTS} times: {problem}")))
    }

    fn attempt(&self, method: &str, body: Bytes, now: Option<u64>) -> Result<Attempt> {
        let started = Instant::now();
        let channel = match self.connect().map_err(unavailable)? {
            Connection::Ready(channel) => channel,
            Connection::Killed(status) => {
                return Ok(Attempt::Failed(format!("it ended at its start ({status})")));
            }
        };

        match self.send(channel, method, body, now) {
            Ok(reply) => Ok(Attempt::Replied(reply)),
            Err(status) if is_from_companion(&status) => Err(status.message().into()),
            Err(_) if started.elapsed() >= self.timeout => {
                tracing::warn!(
                    "{method} outlasted the companion manager's `timeout` of {:?}; sending it again, as a worker would",
                    self.timeout
                );
                let reason = "it takes too long; raise `timeout`, or lower `max_rows_per_batch`";
                Ok(Attempt::Failed(reason.to_owned()))
            }
            Err(status) => Ok(Attempt::Failed(status.to_string())),
        }
    }

    /// A call that is worth neither a restart nor a second attempt.
    pub fn call_if_running(&self, method: &str, request: &impl prost::Message) {
        let channel = lock(&self.running).as_ref().map(|running| running.channel.clone());
        let Some(channel) = channel else { return };
        if let Err(status) = self.send(channel, method, request.encode_to_vec().into(), None) {
            tracing::debug!("the companion failed {method}: {status}");
        }
    }
}
