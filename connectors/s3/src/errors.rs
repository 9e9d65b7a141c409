//! Which errors may pass, and what to do about the others.

use flow_core::wording::shorten;
use flow_core::{Error, ErrorKind};

fn between<'t>(text: &'t str, start: &str, end: &str) -> Option<&'t str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Credentials that `have_worked` have expired if they are refused, and may be renewed.
pub fn explained(error: &object_store::Error, have_worked: bool) -> Error {
    const KEYS: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and check their rights";
    // The crate has the status only as text. The server's own words may repeat the key's id.
    let text = error.to_string();
    let code = between(&text, "<Code>", "</Code>").unwrap_or_default();
    let status = between(&text, "status code: ", " ").and_then(|status| status.parse().ok());
    let (kind, problem) = match (status, code) {
        (_, "NoSuchBucket") => (
            ErrorKind::Permanent,
            "there is no such bucket; create it, or check AWS_ENDPOINT_URL".to_owned(),
        ),
        (_, "ExpiredToken" | "TokenRefreshRequired") => {
            (ErrorKind::Transient, "the credentials have expired".to_owned())
        }
        (Some(401 | 403), _) => {
            let kind = if have_worked { ErrorKind::Transient } else { ErrorKind::Permanent };
            (
                kind,
                format!(
                    "the server refuses the credentials ({}); {KEYS}",
                    if code.is_empty() { "403" } else { code }
                ),
            )
        }
        (Some(301), _) | (_, "AuthorizationHeaderMalformed") => {
            (ErrorKind::Permanent, "the bucket is in another region; set AWS_REGION".to_owned())
        }
        (Some(status @ (408 | 409 | 429 | 500 | 502..)), _) | (Some(status), "RequestTimeout") => {
            (ErrorKind::Transient, format!("the server answers {status} {code}"))
        }
        (Some(status), _) => (ErrorKind::Permanent, format!("the server answers {status} {code}")),
        (None, _) if text.contains("redirect") => {
            (ErrorKind::Permanent, "the bucket is in another region; set AWS_REGION".to_owned())
        }
        (None, _) if text.contains("/latest/api/token") && !have_worked => {
            (ErrorKind::Permanent, format!("there are no credentials; {KEYS}"))
        }
        (None, _) if matches!(error, object_store::Error::InvalidPath { .. }) => {
            (ErrorKind::Permanent, text)
        }
        (None, _) => (ErrorKind::Network, shorten(text, 400)),
    };
    Error::new(kind, problem)
}
