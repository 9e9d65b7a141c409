//! An error as a cluster reports it.

use std::fmt;

use serde::Deserialize;

const RESOLVE_ERROR: i64 = 500;
/// A timeout, a broken or absent peer, and full queues of requests.
const PASSING: [i64; 5] = [3, 100, 105, 108, 904];
/// A locked row, and a tablet that is being moved, is overloaded or is not mounted.
const TABLET_IS_BUSY: [i64; 9] = [1700, 1701, 1702, 1703, 1712, 1713, 1721, 1735, 1744];

#[derive(Debug, Deserialize)]
pub struct Refusal {
    #[serde(default)]
    code: i64,
    message: String,
    #[serde(default)]
    inner_errors: Vec<Refusal>,
}

impl Refusal {
    pub fn has_code(&self, codes: &[i64]) -> bool {
        codes.contains(&self.code) || self.inner_errors.iter().any(|inner| inner.has_code(codes))
    }

    /// Whether a path or an id led nowhere.
    pub fn is_unresolved(&self) -> bool {
        self.has_code(&[RESOLVE_ERROR])
    }

    pub fn may_pass(&self) -> bool {
        self.has_code(&PASSING) || self.has_code(&TABLET_IS_BUSY)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.inner_errors.iter().try_for_each(|inner| write!(f, ": {inner}"))
    }
}

impl std::error::Error for Refusal {}
