//! Connecting as libpq would.

use std::time::Duration;

use flow_connector_api::url::decoded;
use flow_connector_api::{ConnectorContext, Url};
use flow_core::{ErrorKind, Result};
use tokio_postgres::Config;
use tokio_postgres::config::TargetSessionAttrs;

use super::connection::Connection;
use super::tls;
use crate::tls::Tls;

/// The options that any of our URLs takes. Each has libpq's variable: `PG` and its name.
pub const OPTIONS: [&str; 6] = ["host", "sslmode", "sslrootcert", "sslcrl", "sslcert", "sslkey"];
const DEFAULT_PORT: u16 = 5432;
/// After this long, a server that has vanished counts as gone.
const SILENCE_TIME: Duration = Duration::from_secs(30);

/// A session that has lost its client must not hold its locks for ever, nor we wait for them so.
const SESSION: &str = "SET TIME ZONE 'UTC'; SET extra_float_digits = 3; SET IntervalStyle = 'postgres'; SET lock_timeout = '5s'; \
    SET idle_in_transaction_session_timeout = '10s'; SET default_transaction_isolation = 'read committed'; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone)]
pub struct Database {
    /// One for each host, in the order to try them in.
    hosts: Vec<Config>,
    pub tls: Tls,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("PG{}", name.to_uppercase())).ok().filter(|value| !value.is_empty())
}

fn setting(url: &Url, name: &str) -> Option<String> {
    url.option(name).map(str::to_owned).or_else(|| variable(name))
}

impl Database {
    pub fn new(url: &Url) -> Result<Self> {
        let mut config = Config::new();
        if let Some(user) = url.user.clone().or_else(|| variable("user")) {
            config.user(&user);
        }
        let password = url.password.as_ref().map(|password| password.expose().to_owned());
        if let Some(password) = password.or_else(|| variable("password")) {
            config.password(password);
        }
        let name = Some(decoded(&url.path)?).filter(|name| !name.is_empty());
        if let Some(name) = name.or_else(|| variable("database")) {
            config.dbname(&name);
        }
        config
            .application_name("flow")
            .tcp_user_timeout(SILENCE_TIME)
            .keepalives_idle(SILENCE_TIME / 3)
            .keepalives_interval(SILENCE_TIME / 3);

        let (mode, tls) = tls::configure(|name| setting(url, name))?;
        config.ssl_mode(mode);

        let mut hosts = Vec::new();
        for address in url.hosts.split(',') {
            let config = hosts.push_mut(config.clone());
            let (host, port) =
                match address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
                    Some((host, port)) => (host, Some(port.to_owned())),
                    None => (address, variable("port")),
                };
            let port = port.map(|port| port.parse()).transpose();
            config.port(port.map_err(|_| "the port is not a number")?.unwrap_or(DEFAULT_PORT));
            let host =
                Some(decoded(host.trim_matches(['[', ']']))?).filter(|host| !host.is_empty());
            let host = url.option("host").map(str::to_owned).or(host).or_else(|| variable("host"));
            config.host(host.as_deref().unwrap_or("localhost"));
        }
        Ok(Self { hosts, tls })
    }

    /// The same, skipping standbys.
    pub fn for_writing(mut self) -> Self {
        for config in &mut self.hosts {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        self
    }

    /// A mistake, such as a wrong password, is not tried on the other hosts.
    pub fn connect(&self, context: &ConnectorContext) -> Result<Connection> {
        Ok(self.connect_to_any(context)?.0)
    }

    /// Also gives the settings of the host that has answered.
    pub fn connect_to_any(&self, context: &ConnectorContext) -> Result<(Connection, &Config)> {
        let mut outcome = Err("the URL has no host".into());
        for config in &self.hosts {
            outcome = Connection::open(config, self.tls.for_tokio(), context)
                .map(|connection| (connection, config));
            if !outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Permanent) {
                break;
            }
        }
        let (connection, config) = outcome?;
        connection.run(SESSION)?;
        Ok((connection, config))
    }
}
