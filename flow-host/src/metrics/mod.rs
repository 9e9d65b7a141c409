//! The metrics of a run, and what holds it back.

mod calls;
mod connectors;
mod histogram;
mod holdup;
pub mod holdups;
mod incidents;
mod run;

pub use calls::*;
pub use connectors::*;
pub use histogram::Histogram;
pub use holdup::Holdup;
pub use incidents::*;
pub use run::*;
