//! A command as an HTTP request.

use bytes::Bytes;
use flow_core::Result;
use flow_core::settings::Secret;
use flow_core::yson::{Map, Yson};
use http_body_util::Full;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, TE};
use hyper::{Method, Request, Uri};

const TEXT: &str = "<format=text>yson";
/// A struct is then the list that a cell holds. JSON would lose bytes, and the sign of a type.
const ROWS: &str = "<format=binary;complex_type_mode=positional>yson";

pub struct Command<'c> {
    pub name: &'c str,
    pub kind: Kind,
    pub parameters: Map,
}

pub enum Kind {
    /// It changes nothing, and gives one value.
    Query,
    /// It changes nothing, and gives rows.
    Read,
    /// It changes something, and gives one value.
    Mutation,
    /// It takes this input.
    Upload(Bytes),
}

impl Command<'_> {
    /// Its name and its path, for an error.
    pub fn describe(&self) -> String {
        match self.parameters.get("path").and_then(Yson::as_str) {
            Some(path) => format!("`{} {path}`", self.name),
            None => format!("`{}`", self.name),
        }
    }

    pub fn request(&self, url: &Uri, token: Option<&Secret>) -> Result<Request<Full<Bytes>>> {
        let mut request =
            Request::builder().uri(url).header(TE, "trailers").header("X-YT-Header-Format", TEXT);
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("OAuth {}", token.expose()));
        }
        let has_rows = matches!(self.kind, Kind::Read | Kind::Upload(_));
        request = request.header("X-YT-Output-Format", if has_rows { ROWS } else { TEXT });

        let parameters = Yson::Map(self.parameters.clone()).to_string().into_bytes();
        Ok(match &self.kind {
            Kind::Query | Kind::Read => {
                request.header("X-YT-Parameters", parameters).body(Full::default())?
            }
            // A schema may be too long for a header.
            Kind::Mutation => request
                .method(Method::POST)
                .header(CONTENT_TYPE, "application/x-yt-yson-text")
                .body(parameters.into())?,
            Kind::Upload(input) => request
                .method(Method::PUT)
                .header("X-YT-Parameters", parameters)
                .header("X-YT-Input-Format", ROWS)
                .body(input.clone().into())?,
        })
    }
}
