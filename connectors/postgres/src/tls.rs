//! TLS, which checks no less than libpq does.

use std::net::TcpStream;
use std::path::PathBuf;

use flow_core::error::Place;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use openssl::ssl::{
    SslConnector, SslConnectorBuilder, SslFiletype, SslMethod, SslStream, SslVerifyMode,
};
use openssl::x509::store::{X509Lookup, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::config::SslMode;

const MODES: [&str; 5] = ["disable", "prefer", "require", "verify-ca", "verify-full"];
/// In place of a file of root certificates.
const SYSTEM: &str = "system";

/// `setting` gives one of libpq's, by its name.
pub fn configure(setting: impl Fn(&str) -> Option<String>) -> Result<(SslMode, Tls)> {
    let file = |name, default| setting(name).map(PathBuf::from).or_else(|| in_home(default));
    let is_system = setting("sslrootcert").is_some_and(|root| root == SYSTEM);
    let root = file("sslrootcert", "root.crt").filter(|_| !is_system);
    let default_mode = if is_system { "verify-full" } else { "prefer" };
    let mode = setting("sslmode").unwrap_or_else(|| default_mode.to_owned());
    let ssl_mode = match mode.as_str() {
        other if !MODES.contains(&other) => {
            bail!("`sslmode` cannot be `{other}`; {}", choices(other, MODES))
        }
        "verify-full" => SslMode::Require,
        // Anyone can have a certificate from a public authority, for a name of their own.
        _ if is_system => bail!("`sslrootcert=system` needs `sslmode=verify-full`"),
        "verify-ca" if root.is_none() => {
            bail!(
                "`sslmode=verify-ca` needs the server's root certificate; give `sslrootcert=FILE`, or use `verify-full`"
            )
        }
        "disable" => SslMode::Disable,
        "prefer" => SslMode::Prefer,
        _ => SslMode::Require,
    };

    let mut builder = SslConnector::builder(SslMethod::tls())?;
    let verifies_name = mode == "verify-full";
    let verifies = verifies_name || ssl_mode == SslMode::Require && root.is_some();
    builder.set_verify(if verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
    if let Some(root) = root {
        trust_only(&mut builder, root, file("sslcrl", "root.crl"))?;
    }
    if let Some(certificate) = file("sslcert", "postgresql.crt") {
        let place = || format!("cannot read the PEM certificate {}", certificate.display());
        builder.set_certificate_chain_file(&certificate).at(place)?;
    }
    if let Some(key) = file("sslkey", "postgresql.key") {
        let place = || format!("cannot read the PEM key {}", key.display());
        builder.set_private_key_file(&key, SslFiletype::PEM).at(place)?;
    }

    Ok((ssl_mode, Tls { connector: builder.build(), verifies_name }))
}

#[derive(Clone)]
pub struct Tls {
    connector: SslConnector,
    verifies_name: bool,
}

impl Tls {
    pub fn for_tokio(&self) -> MakeTlsConnector {
        let verifies_name = self.verifies_name;
        let mut connector = MakeTlsConnector::new(self.connector.clone());
        connector.set_callback(move |connection, _| {
            connection.set_verify_hostname(verifies_name);
            Ok(())
        });
        connector
    }

    /// Blocks for the handshake.
    pub fn connect(&self, host: &str, socket: TcpStream) -> Result<SslStream<TcpStream>> {
        let stream =
            self.connector.configure()?.verify_hostname(self.verifies_name).connect(host, socket);
        // An ordinary connection has just passed the same checks.
        stream.map_err(|error| {
            flow_core::Error::new(flow_core::ErrorKind::Network, error.to_string())
        })
    }
}

fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql").join(name)).filter(|file| file.exists())
}

/// In place of the system's roots, any of which could otherwise vouch for the server.
fn trust_only(
    builder: &mut SslConnectorBuilder,
    root: PathBuf,
    revoked: Option<PathBuf>,
) -> Result {
    let mut store = X509StoreBuilder::new()?;
    if let Some(revoked) = revoked {
        let loaded =
            store.add_lookup(X509Lookup::file())?.load_crl_file(&revoked, SslFiletype::PEM);
        loaded.at(|| format!("cannot read the PEM revocation list {}", revoked.display()))?;
        store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
    }
    builder.set_cert_store(store.build());
    builder.set_ca_file(&root).at(|| format!("cannot read the PEM certificate {}", root.display()))
}
