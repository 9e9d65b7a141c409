//! The files that are there now.

mod inputs;
mod listing;
mod rotation;
mod stat;

pub use inputs::{Input, Role, files_in};
pub use listing::{Fingerprint, Found, binary_format_of, fingerprint, list};
pub use rotation::{is_same_log, live_name, live_path, name_of, unpacked};
pub use stat::{Identity, Stat, nanoseconds};
