//! Connecting as libpq would, and telling an outage from a mistake.

use std::error::Error as _;
use std::time::Duration;

use flow_connector_api::Url;
use flow_connector_api::url::decoded;
use flow_core::error::Place;
use flow_core::wording::choices;
use flow_core::{Error, ErrorKind, Result, bail};
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use postgres::config::SslMode;
use postgres::{Client, Config};
use postgres_openssl::MakeTlsConnector;

/// The options that any of our URLs takes. Each has libpq's variable: `PG` and its name.
pub const OPTIONS: [&str; 5] = ["host", "sslmode", "sslrootcert", "sslcert", "sslkey"];
const SSL_MODES: [&str; 5] = ["disable", "prefer", "require", "verify-ca", "verify-full"];
const DEFAULT_PORT: u16 = 5432;
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// After this long, a server that has vanished counts as gone.
const SILENCE_TIME: Duration = Duration::from_secs(30);

/// A session that has lost its client must not hold its locks for ever, nor we wait for them so.
const SESSION: &str = "SET TIME ZONE 'UTC'; SET extra_float_digits = 3; SET lock_timeout = '5s'; \
    SET idle_in_transaction_session_timeout = '60s'; SET default_transaction_isolation = 'read committed'; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone)]
pub struct Database {
    config: Config,
    tls: MakeTlsConnector,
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
        for address in url.hosts.split(',') {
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
            .connect_timeout(CONNECT_TIME)
            .tcp_user_timeout(SILENCE_TIME)
            .keepalives_idle(SILENCE_TIME / 3)
            .keepalives_interval(SILENCE_TIME / 3);

        let mode = setting(url, "sslmode").unwrap_or_else(|| "prefer".to_owned());
        config.ssl_mode(match mode.as_str() {
            "disable" => SslMode::Disable,
            "prefer" => SslMode::Prefer,
            known if SSL_MODES.contains(&known) => SslMode::Require,
            other => bail!("`sslmode` cannot be `{other}`; {}", choices(other, SSL_MODES)),
        });
        Ok(Self { config, tls: tls(url, &mode)? })
    }

    pub fn connect(&self) -> Result<Client> {
        let mut client = self.config.connect(self.tls.clone()).map_err(classify)?;
        client.batch_execute(SESSION).map_err(classify)?;
        Ok(client)
    }
}

fn tls(url: &Url, mode: &str) -> Result<MakeTlsConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls())?;
    let root = setting(url, "sslrootcert");
    if let Some(file) = root.as_ref().filter(|file| *file != "system") {
        // In place of the system's, any of which could otherwise vouch for the server.
        builder.set_cert_store(openssl::x509::store::X509StoreBuilder::new()?.build());
        builder.set_ca_file(file).at(|| format!("cannot read the PEM certificate {file}"))?;
    }
    if let Some(file) = setting(url, "sslcert") {
        builder
            .set_certificate_chain_file(&file)
            .at(|| format!("cannot read the PEM certificate {file}"))?;
    }
    if let Some(file) = setting(url, "sslkey") {
        builder
            .set_private_key_file(&file, SslFiletype::PEM)
            .at(|| format!("cannot read the PEM key {file}"))?;
    }
    let verifies = mode.starts_with("verify") || mode == "require" && root.is_some();
    builder.set_verify(if verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });

    let verifies_name = mode == "verify-full";
    let mut connector = MakeTlsConnector::new(builder.build());
    connector.set_callback(move |connection, _| {
        connection.set_verify_hostname(verifies_name);
        Ok(())
    });
    Ok(connector)
}

/// The classes and codes of errors that pass: a connection, a deadlock, resources, a lock, a
/// shutdown, the server's disk, a standby, an idle session, and a race to create a table.
const PASSING: [&str; 9] = ["08", "40", "53", "55P03", "57", "58", "25006", "25P03", "42P07"];

pub fn classify(error: postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        let is_network = error.is_closed() || causes.any(|cause| cause.is::<std::io::Error>());
        let error = Error::from(error);
        return match error.to_string() {
            _ if is_network => Error::new(ErrorKind::Network, error),
            text if text.ends_with("password missing") => {
                Error::new(ErrorKind::Permanent, "the server wants a password; set PGPASSWORD")
            }
            _ => Error::new(ErrorKind::Permanent, error),
        };
    };
    let code = refusal.code().code();
    let advice = match code.get(..2) {
        Some("28") => Some("check the user and PGPASSWORD"),
        Some("22" | "23") => Some("change the table so that it takes the row, and run again"),
        _ => None,
    };
    let parts = [Some(refusal.message()), refusal.detail(), refusal.where_(), advice];
    let text = Vec::from_iter(parts.into_iter().flatten()).join("; ");
    let may_pass = PASSING.iter().any(|prefix| code.starts_with(prefix));
    Error::new(if may_pass { ErrorKind::Transient } else { ErrorKind::Permanent }, text)
}
