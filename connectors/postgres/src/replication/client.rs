//! A blocking client for what `tokio-postgres` does not speak: the replication protocol.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use flow_core::{Error, ErrorKind, Result, bail};
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::frontend;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::pgoutput::Fields;
use crate::errors::may_pass;
use crate::tls::Tls;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// One wait for bytes takes this long at most, so that the caller can look around.
const WAIT: Duration = Duration::from_millis(20);
const READ_BYTES: usize = 256 << 10;
/// The server sends no larger message.
const MOST_BYTES: usize = 1 << 30;

/// Values come as text, so these fix its form. A copy may take any time, and must see every row.
const SETTINGS: [(&str, &str); 12] = [
    ("application_name", "flow"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "postgres"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("standard_conforming_strings", "on"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("row_security", "off"),
];

trait Socket: Read + Write + Send {}

impl<S: Read + Write + Send> Socket for S {}

/// Who connects, as an ordinary connection has found out.
pub struct Login<'l> {
    pub config: &'l Config,
    pub tls: &'l Tls,
    pub user: String,
    pub database: String,
    pub replicates: bool,
}

/// What the server has answered in place of doing a command.
#[derive(Debug, Default)]
pub struct ServerError {
    pub code: String,
    text: Vec<String>,
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text.join("; "))
    }
}

impl std::error::Error for ServerError {}

fn server_error(body: &[u8]) -> Error {
    let mut error = ServerError::default();
    for (kind, text) in body.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
        let text = String::from_utf8_lossy(text).into_owned();
        match kind {
            b'C' => error.code = text,
            b'M' | b'D' | b'H' => error.text.push(text),
            _ => {}
        }
    }
    let kind = match error.code.as_str() {
        // The slot is held by a connection that may be dead.
        "55006" => ErrorKind::Transient,
        // No slot is free.
        "53400" => ErrorKind::Permanent,
        code if may_pass(code) => ErrorKind::Transient,
        _ => ErrorKind::Permanent,
    };
    Error::new(kind, error)
}

fn lost(error: io::Error) -> Error {
    Error::new(ErrorKind::Network, error)
}

pub struct Client {
    socket: Box<dyn Socket>,
    /// What has been received lies from `start` to `end`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    pub heard_at: Instant,
}

fn open_socket(Login { config, tls, .. }: &Login<'_>) -> Result<Box<dyn Socket>> {
    let port = config.get_ports().first().copied().ok_or("the URL has no port")?;
    let host = match config.get_hosts().first().ok_or("the URL has no host")? {
        Host::Tcp(host) => host,
        Host::Unix(folder) => {
            let socket =
                UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).map_err(lost)?;
            socket.set_read_timeout(Some(WAIT))?;
            socket.set_write_timeout(Some(CONNECT_TIME))?;
            return Ok(Box::new(socket));
        }
    };
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in (host.as_str(), port).to_socket_addrs().map_err(lost)? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
    }
    let mut socket = outcome.map_err(lost)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(CONNECT_TIME))?;
    socket.set_write_timeout(Some(CONNECT_TIME))?;
    let mut answer = [b'N'];
    if config.get_ssl_mode() != SslMode::Disable {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).and_then(|()| socket.read_exact(&mut answer)).map_err(lost)?;
    }
    let plain = socket.try_clone()?;
    let socket: Box<dyn Socket> = match answer {
        [b'S'] => Box::new(tls.connect(host, socket)?),
        _ if config.get_ssl_mode() == SslMode::Require => bail!("the server does not support TLS"),
        _ => Box::new(socket),
    };
    plain.set_read_timeout(Some(WAIT))?;
    Ok(socket)
}

impl Client {
    pub fn connect(login: &Login<'_>) -> Result<Self> {
        let buffer = vec![0; READ_BYTES];
        let mut client = Self {
            socket: open_socket(login)?,
            buffer,
            start: 0,
            end: 0,
            heard_at: Instant::now(),
        };
        let own = [("user", &*login.user), ("database", &login.database)];
        let replication = login.replicates.then_some(("replication", "database"));
        client.send(|out| {
            frontend::startup_message(own.into_iter().chain(replication).chain(SETTINGS), out)
        })?;
        client.authenticate(login)?;
        Ok(client)
    }

    fn authenticate(&mut self, login: &Login<'_>) -> Result {
        let started = Instant::now();
        let in_time = || match started.elapsed() < CONNECT_TIME {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Network, format!("no answer in {CONNECT_TIME:?}"))),
        };
        let password =
            || login.config.get_password().ok_or("the server wants a password; set PGPASSWORD");
        let mut scram = None;
        loop {
            let (tag, body) = self.receive(&in_time)?;
            let mut fields = Fields(body);
            let request = match tag {
                b'Z' if scram.is_none() => return Ok(()),
                b'Z' => bail!("the server has not proved that it knows the password"),
                b'R' => fields.u32()?,
                _ => continue,
            };
            let data = fields.0.to_vec();
            match (request, &mut scram) {
                (0, _) => {}
                (3, _) => {
                    let password = password()?;
                    self.send(|out| frontend::password_message(password, out))?
                }
                (5, _) => {
                    let hash = md5_hash(login.user.as_bytes(), password()?, data[..].try_into()?);
                    self.send(|out| frontend::password_message(hash.as_bytes(), out))?
                }
                (10, scram) => {
                    let first = scram.insert(sasl::ScramSha256::new(
                        password()?,
                        sasl::ChannelBinding::unsupported(),
                    ));
                    self.send(|out| {
                        frontend::sasl_initial_response(sasl::SCRAM_SHA_256, first.message(), out)
                    })?
                }
                (11, Some(scram)) => {
                    scram.update(&data)?;
                    self.send(|out| frontend::sasl_response(scram.message(), out))?
                }
                (12, Some(last)) => {
                    last.finish(&data)?;
                    scram = None;
                }
                _ => bail!(
                    "the server wants a kind of login that is not supported; use a password or a certificate"
                ),
            }
        }
    }

    fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.socket.write_all(&message).map_err(lost)
    }

    pub fn send_command(&mut self, command: &str) -> Result {
        self.send(|out| frontend::query(command, out))
    }

    pub fn send_data(&mut self, data: &[u8]) -> Result {
        self.send(|out| frontend::CopyData::new(data).map(|message| message.write(out)))
    }

    /// The length of the next message, with its tag, if its head has been received.
    #[inline]
    fn next_length(&self) -> Option<usize> {
        let [_, length @ ..] = self.buffer[self.start..self.end].first_chunk::<5>()?;
        Some(1 + (u32::from_be_bytes(*length) as usize).max(4))
    }

    #[inline]
    pub fn has_message(&self) -> bool {
        self.next_length().is_some_and(|length| length <= self.end - self.start)
    }

    /// The tag and the body of the next message, if that has been received. An error is returned as one.
    #[inline]
    pub fn next_message(&mut self) -> Result<Option<(u8, &[u8])>> {
        let Some(length) = self.next_length().filter(|_| self.has_message()) else {
            return Ok(None);
        };
        let message = &self.buffer[self.start..self.start + length];
        self.start += length;
        if message[0] == b'E' {
            Err(server_error(&message[5..]))
        } else {
            Ok(Some((message[0], &message[5..])))
        }
    }

    /// Waits a little for more bytes.
    pub fn fill(&mut self) -> Result {
        let wanted = self.next_length().unwrap_or(0);
        if wanted > MOST_BYTES {
            bail!("the server's message is damaged");
        }
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= std::mem::take(&mut self.start);
        self.buffer.resize(wanted.max(self.end + 1).max(READ_BYTES), 0);
        self.buffer.shrink_to(2 * self.buffer.len());
        match self.socket.read(&mut self.buffer[self.end..]) {
            Ok(0) => {
                return Err(Error::new(ErrorKind::Network, "the server has closed the connection"));
            }
            Ok(count) => self.end += count,
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                return Ok(());
            }
            Err(error) => return Err(lost(error)),
        }
        self.heard_at = Instant::now();
        Ok(())
    }

    /// Waits for the next message, for as long as `go_on` succeeds.
    #[inline]
    pub fn receive(&mut self, go_on: &dyn Fn() -> Result) -> Result<(u8, &[u8])> {
        while !self.has_message() {
            go_on()?;
            self.fill()?;
        }
        Ok(self.next_message()?.ok_or("no message has been received")?)
    }

    /// Runs a command, and gives the values of its last row as text.
    pub fn run(&mut self, command: &str, go_on: &dyn Fn() -> Result) -> Result<Vec<String>> {
        self.send_command(command)?;
        let mut row = Vec::new();
        loop {
            match self.receive(go_on)? {
                (b'Z', _) => return Ok(row),
                (b'D', body) => {
                    let mut fields = Fields(body);
                    let values = (0..fields.u16()?).map(|_| match fields.u32()? {
                        u32::MAX => Ok(String::new()),
                        length => Ok(str::from_utf8(fields.take(length as usize)?)?.to_owned()),
                    });
                    row = values.collect::<Result<_>>()?;
                }
                _ => {}
            }
        }
    }

    /// Lets the server act on what it was sent. Closing with unread bytes could reset the connection.
    pub fn close(mut self) -> Result {
        self.send(|out| {
            frontend::terminate(out);
            Ok(())
        })?;
        let started = Instant::now();
        while started.elapsed() < Duration::from_millis(500) && self.fill().is_ok() {
            self.start = self.end;
        }
        Ok(())
    }
}
