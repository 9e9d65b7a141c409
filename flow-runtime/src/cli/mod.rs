//! The command line: a file per command, each a client of the pipeline.

mod arguments;
mod check;
mod deploy;
mod dispatch;
#[cfg(feature = "engine")]
mod folder;
mod graph;
#[cfg(feature = "engine")]
mod hand_over;
mod logging;
#[cfg(not(feature = "engine"))]
mod no_engine;
mod output;
mod portability;
mod provision;
#[cfg(feature = "engine")]
mod report;
#[cfg(feature = "engine")]
mod run;
#[cfg(feature = "engine")]
mod schema;
mod serve;
mod spec;
#[cfg(feature = "engine")]
mod state;
#[cfg(feature = "engine")]
mod status;

pub use dispatch::run;
