//! From the URLs of a run to its sources, and the servers that they share.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use flow_connector_api::{AnySource, TimeCheck, Url, lock};
use flow_core::settings::Secret;
use flow_core::{Result, bail};

use super::queue::Route;
use super::server::Server;
use super::source::HttpInput;
use super::tls::{Acceptor, Identity};

#[derive(Default)]
pub struct Listeners(BTreeMap<SocketAddr, (Option<Identity>, Arc<Server>)>);

impl Listeners {
    /// A source that listens once it is opened. With `is_finishing` it takes no new request.
    pub fn source(&mut self, url: &Url, time: TimeCheck, is_finishing: bool) -> Result<AnySource> {
        url.expect_options(&["token_env", "auth", "cert", "key"])?;
        url.expect_no_credentials("name the variable that holds a token with `?token_env=NAME`")?;
        let address = address(&url.hosts)?;
        let identity = identity(url)?;
        let token = url.option("token_env").map(token).transpose()?;
        match (&token, url.option("auth")) {
            (None, Some("none")) | (Some(_), None) => {}
            (None, None) if address.ip().is_loopback() => {}
            (None, None) => bail!(
                "anyone who can reach it could send rows; add `?token_env=NAME`, or `?auth=none` to allow that"
            ),
            (_, Some(_)) => bail!("`auth` can only be `none`, in place of `token_env`"),
        }

        let (shared_identity, server) = match self.0.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let tls = identity.as_ref().map(Acceptor::new).transpose()?;
                new.insert((identity.clone(), Arc::new(Server::new(address, tls))))
            }
        };
        if *shared_identity != identity {
            bail!("another input has this port, with another `cert` or scheme; make them agree");
        }
        let route = Arc::new(Route::new(token, time));
        if lock(&server.routes).insert(url.path.clone(), Arc::clone(&route)).is_some() {
            bail!("another input has this port and path; give each its own");
        }
        Ok(HttpInput { server: Arc::clone(server), path: url.path.clone(), route, is_finishing }
            .into())
    }
}

fn address(hosts: &str) -> Result<SocketAddr> {
    if let Ok(port) = hosts.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    match hosts.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6)) {
        Some(address) => Ok(address),
        None => bail!(
            "an HTTP input listens, and downloads nothing; give it a port of this machine, as in http://localhost:8080/orders"
        ),
    }
}

fn identity(url: &Url) -> Result<Option<Identity>> {
    match (url.scheme.as_str(), url.option("cert"), url.option("key")) {
        ("https", Some(certificate), Some(key)) => {
            Ok(Some(Identity { certificate: certificate.to_owned(), key: key.to_owned() }))
        }
        ("https", ..) => bail!("an HTTP input listens, so it needs `?cert=FILE&key=FILE`"),
        (_, None, None) => Ok(None),
        _ => bail!("`cert` and `key` are for https://"),
    }
}

/// The error leaves the name out, in case the token itself was given in its place.
fn token(variable: &str) -> Result<Secret> {
    match std::env::var(variable) {
        Ok(token) if !token.trim().is_empty() => Ok(token.trim().into()),
        _ => bail!("the variable that `token_env` names is not set; set it to the token"),
    }
}
