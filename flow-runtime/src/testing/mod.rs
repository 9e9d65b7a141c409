//! Testing computations and whole pipelines in memory, through the code that runs in production.
//!
//! Both [`TestComputation`] and [`TestPipeline`] take an [`App`](crate::App), so a test chooses its
//! own computations and [replaces](crate::App::provide) any component. They read no `flow.toml` and
//! no variables. Their clock stands still in the year 2030 until the test moves it. A `swift`
//! computation is run twice on each batch, and fails if the results differ.
//!
//! [`SourceCheck`] and [`SinkCheck`] test a connector of your own, with no pipeline.
//!
//! A key is given as its one column's value, or as a tuple of its columns.

mod computation;
mod conformance;
mod contents;
mod memory;
mod pipeline;
mod rig;
mod twice;

pub use computation::{Outcome, ScheduledTimer, TestComputation};
pub use conformance::{SinkCheck, SourceCheck};
pub use pipeline::TestPipeline;
