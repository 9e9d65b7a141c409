//! Binding sources, sinks and tables: the options', over the builder's, over the config's, over the samples.

mod bind;
mod cluster;
mod given;
mod memory_table;
mod objects;
mod paths;
mod positions;
mod random;
mod servers;
mod sinks;
mod sources;
mod tables;

pub use bind::{Bound, bind};
pub use cluster::schema as schema_of_class;
pub use given::{Binding, read_overrides};
pub use memory_table::MemoryTable;
pub use objects::{object_input, private_objects};
pub use positions::BuiltInPositions;
