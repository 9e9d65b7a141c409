//! What a proxy's reply says of a command.

use std::time::Duration;

use bytes::Bytes;
use flow_core::wording::excerpt;
use flow_core::{Error, ErrorKind, Result, bail};
use hyper::header::{LOCATION, RETRY_AFTER};
use hyper::{HeaderMap, StatusCode, Uri};

use super::refusal::Refusal;
use super::token;

pub fn is_secure(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

pub struct Reply {
    pub status: StatusCode,
    /// With the trailers.
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// Where a redirect from this URL leads.
    pub fn location(&self, from: &Uri) -> Result<Uri> {
        let location = self.headers.get(LOCATION).ok_or("a redirect has no `Location`")?;
        let mut to = location.to_str()?.parse::<Uri>()?.into_parts();
        to.scheme = to.scheme.or_else(|| from.scheme().cloned());
        to.authority = to.authority.or_else(|| from.authority().cloned());
        let to = Uri::from_parts(to)?;
        if is_secure(from) && !is_secure(&to) {
            bail!("it is redirected to {to}, where the token would travel in the clear");
        }
        Ok(to)
    }

    /// The pause that the proxy asks for.
    pub fn retry_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?))
    }

    /// An error may come with any status, since the proxy may have sent that before it knew.
    pub fn into_output(self) -> Result<Bytes> {
        let reported = self.headers.get("X-YT-Error").map(|error| error.as_bytes());
        if self.status.is_success() && reported.is_none() {
            return Ok(self.body);
        }

        let text = reported.unwrap_or(&self.body);
        let refusal = serde_json::from_slice::<Refusal>(text).ok();
        let may_pass = matches!(self.status.as_u16(), 429 | 502..=504)
            || refusal.as_ref().is_some_and(Refusal::may_pass);
        let error = refusal
            .map_or_else(|| format!("{}: {}", self.status, excerpt(text)).into(), Error::from);
        if self.status == StatusCode::UNAUTHORIZED {
            bail!("{error}; put a valid token in {}", token::PLACES);
        }
        Err(Error::new(if may_pass { ErrorKind::Transient } else { ErrorKind::Permanent }, error))
    }
}
