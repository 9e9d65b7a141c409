//! What runs next, and when it is committed.

mod attempt;
mod epochs;
mod gauges;
mod holders;
mod open;
mod replay;
mod rounds;
mod run;
mod setup;
mod shares;
mod shutdown;
mod sorted;
mod stages;
mod table_edits;

pub use run::{Scheduler, Step};
pub use setup::{Advice, Mode, Setup, Storage, Until};
