//! Who may see state and rows.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use flow_core::settings::{Secret, variable_of};
use flow_host::bears;

/// On loopback anyone may, unless there is a token. Elsewhere only those who have it.
pub struct Access {
    pub host: IpAddr,
    pub token: Option<Secret>,
    /// The setting that gives the token.
    pub setting: &'static str,
}

impl Access {
    /// The answer to a request that may not see them.
    pub fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        let forbidden = |text: String| Some((StatusCode::FORBIDDEN, text).into_response());
        match self.token.as_ref().map(|token| token.expose().trim()).filter(|it| !it.is_empty()) {
            Some(token) if bears(headers, token) => None,
            Some(_) => {
                let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"flow\"")];
                let text = "Give the token as the password of any user, or as a bearer token.\n";
                Some((StatusCode::UNAUTHORIZED, challenge, text).into_response())
            }
            None if !self.host.is_loopback() => forbidden(format!(
                "Off loopback, state and rows need a token. Start the pipeline with one in {}.\n",
                variable_of(self.setting)
            )),
            // Another site could otherwise read state, by pointing its own name at loopback.
            None if authority(headers).is_some_and(|it| !is_local(it.host())) => forbidden(
                "This server is on loopback, so open it as localhost or by its IP address.\n"
                    .into(),
            ),
            None => None,
        }
    }
}

fn authority(headers: &HeaderMap) -> Option<Authority> {
    headers.get(header::HOST)?.to_str().ok()?.parse().ok()
}

fn is_local(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}
