//! The metrics of a run, and what holds it back.

mod calls;
mod connector_figures;
mod figures;
mod histogram;
pub mod holdups;
mod incidents;

pub use calls::*;
pub use connector_figures::*;
pub use figures::*;
pub use histogram::Histogram;
pub use holdups::Holdup;
pub use incidents::*;
