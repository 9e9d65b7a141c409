//! The HTTP proxy of YTsaurus.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod clusters;
mod path;
mod proxy;

pub use clusters::Clusters;
pub use path::RichPath;
pub use proxy::Proxy;
