//! Async computations. Their inputs wait in a durable inbox, and their calls run on tokio outside
//! any round, so commits pass them. A finished call takes effect in a round of its own.

mod arrivals;
mod call;
mod inbox;
mod inboxes;
mod keys;
mod results;
mod stored;

pub use call::Host;
pub use inbox::Stuck;
pub use inboxes::{Inboxes, StoredInboxes};
pub use stored::{Cause, InboxCheckpoint};
