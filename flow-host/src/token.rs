//! The token of an HTTP request.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, header};
use subtle::ConstantTimeEq;

/// Whether a request has the token: as a bearer's, or as the password that a browser asks for.
pub fn bears(headers: &HeaderMap, token: &str) -> bool {
    given_token(headers).is_some_and(|given| given.ct_eq(token.as_bytes()).into())
}

fn given_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = STANDARD.decode(value.trim()).ok()?;
        return pair.splitn(2, |&byte| byte == b':').nth(1).map(<[u8]>::to_vec);
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().into())
}
