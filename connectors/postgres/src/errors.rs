//! Telling an outage from a mistake.

use std::error::Error as _;
use std::fmt;

use flow_core::{Error, ErrorKind};
use tokio_postgres::error::{DbError, SqlState};

/// The classes and codes of errors that pass: a connection or a pooler, a deadlock, resources, a
/// lock, a shutdown, the server's disk, a standby, an idle session, and a race to create a table.
const PASSING: [&str; 9] = ["08", "40", "53", "55P03", "57", "58", "25006", "25P03", "42P07"];

/// What the server has answered in place of doing a statement.
#[derive(Debug)]
pub struct Refusal(DbError);

impl Refusal {
    pub fn of(error: &Error) -> Option<&Self> {
        error.downcast_ref()
    }

    pub fn is(&self, code: &SqlState) -> bool {
        self.0.code() == code
    }

    /// Whether one value is the cause: by its type, by its domain, or as too long for an index.
    pub fn is_of_a_value(&self) -> bool {
        self.0.code().code().starts_with("22")
            || self.is(&SqlState::PROGRAM_LIMIT_EXCEEDED)
            || self.0.datatype().is_some()
    }

    /// Without the place in a statement.
    pub fn message(&self) -> &str {
        self.0.message()
    }

    /// A pooler has one code for all its errors.
    fn is_of_login(&self) -> bool {
        self.0.code().code().starts_with("28") || self.message().ends_with("authentication failed")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = match self.0.code().code().get(..2) {
            _ if self.is_of_login() => Some("check the user and PGPASSWORD"),
            Some("22" | "23") => Some("change the table so that it takes the row, and run again"),
            _ => None,
        };
        let parts = [Some(self.message()), self.0.detail(), self.0.where_(), advice];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join("; "))
    }
}

impl std::error::Error for Refusal {}

pub fn may_pass(code: &str) -> bool {
    PASSING.iter().any(|prefix| code.starts_with(prefix))
}

pub fn classify(error: tokio_postgres::Error) -> Error {
    if let Some(refusal) = error.as_db_error().cloned().map(Refusal) {
        let may_pass = may_pass(refusal.0.code().code()) && !refusal.is_of_login();
        return Error::new(
            if may_pass { ErrorKind::Transient } else { ErrorKind::Permanent },
            refusal,
        );
    }
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    let is_network = error.is_closed() || causes.any(|cause| cause.is::<std::io::Error>());
    let error = Error::from(error);
    match error.to_string() {
        // OpenSSL reports a connection that closes in the handshake as a fault of the protocol.
        text if is_network || text.to_lowercase().contains("unexpected eof") => {
            Error::new(ErrorKind::Network, error)
        }
        text if text.ends_with("password missing") => {
            Error::new(ErrorKind::Permanent, "the server wants a password; set PGPASSWORD")
        }
        _ => Error::new(ErrorKind::Permanent, error),
    }
}
