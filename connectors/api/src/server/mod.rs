//! What the connectors to Kafka and PostgreSQL share.

mod ledger;
mod outage;

pub use ledger::{Ledger, Mark};
pub use outage::{Stopped, await_in_run, await_server, endless_retries};
