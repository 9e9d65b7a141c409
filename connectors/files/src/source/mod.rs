//! Files, folders, globs and pipes as a source. Each file is a partition.

mod checkpoint;
mod file_source;
mod find;
mod identify;
mod known;
mod logs;
mod objects;
mod peek;
mod probe;
mod read;
mod sample;
mod standing;
mod table;
mod tracked;

pub use file_source::FileInput;
pub use find::{Fingerprint, fingerprint};
pub use identify::{Answers, Verdict};
pub use objects::{ObjectInput, ObjectWatch};
pub use sample::columns_of;
pub use standing::{describe, moved};
pub use table::TableInput;
