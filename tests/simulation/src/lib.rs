//! A disk that fails, and loses power, below an unchanged product.
//!
//! The program `simulated` is a pipeline that defines the C library's file functions itself. Each
//! call that changes or syncs something in the folder [`DISK`] is a *step*, and a [`Fault`] strikes
//! at one of them. The program keeps a [`Shadow`] of what has been synced, from which a
//! [`PowerCut`] rebuilds the disk. The test `faults` drives it, and compares with the [`model`].
#![cfg(all(target_os = "linux", target_env = "gnu"))]

pub mod model;
mod power;
mod script;
mod shadow;

pub use power::PowerCut;
pub use script::{Fault, Script};
pub use shadow::{Shadow, Synced};

/// The simulated disk, within the working folder.
pub const DISK: &str = "disk";
/// The data folder. The run has to make its parent too, as it has the output's.
pub const DATA: &str = "disk/state/data";
/// The output file.
pub const TOTALS: &str = "disk/out/today/totals.jsonl";
/// Where the custom sink writes.
pub const LEDGER: &str = "disk/ledger.jsonl";
