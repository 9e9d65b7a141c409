//! Files, folders, globs and pipes as a source. Each file is a partition.

mod file_source;
mod find;
mod identify;
mod known;
mod logs;
mod mark;
mod peek;
mod probe;
mod read;
mod standing;
mod table;
mod tracked;

pub use file_source::FileInput;
pub use find::{Fingerprint, fingerprint};
pub use identify::{Answers, Verdict};
pub use standing::{describe, moved};
pub use table::TableInput;
