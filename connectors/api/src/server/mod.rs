//! What the connectors to Kafka, PostgreSQL and queues share.

mod ledger;
mod outage;

pub use ledger::{Ledger, Mark};
pub use outage::{Stopped, await_in_run, await_server, endless_retries};
