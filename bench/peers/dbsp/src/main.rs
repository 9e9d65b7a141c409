//! `dbsp-peer QUERY INPUTS STEP`: a query in Feldera's dbsp, in memory, with CSV on stdout.
//!
//! `STEP` is how much input a transaction takes: milliseconds of Nexmark, or lines of `revenue`.

mod driver;
mod feed;
mod joins;
mod revenue;
mod windows;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

#[global_allocator]
static ALLOCATOR: dbsp::mimalloc::MiMalloc = dbsp::mimalloc::MiMalloc;

/// Shared, because dbsp clones a row whenever it moves to another batch.
type Text = Arc<str>;

/// Declares a struct with all that dbsp asks of a row.
macro_rules! row {
    ($item:item) => {
        #[derive(
            Clone,
            Debug,
            Default,
            PartialEq,
            Eq,
            PartialOrd,
            Ord,
            Hash,
            size_of::SizeOf,
            feldera_macros::IsNone,
            rkyv::Archive,
            rkyv::Serialize,
            rkyv::Deserialize,
        )]
        #[archive_attr(derive(PartialEq, Eq, PartialOrd, Ord))]
        $item
    };
}
use row;

fn main() -> Result<()> {
    let [_, query, inputs, step] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: dbsp-peer QUERY INPUTS STEP");
    };
    let query = match query.as_str() {
        "q3" => joins::q3,
        "q4" => joins::q4,
        "q5" => windows::q5,
        "q7" => windows::q7,
        "q9" => joins::q9,
        "revenue" => revenue::revenue,
        _ => bail!("there is no query {query}"),
    };
    query(feed::Feeds::new(Path::new(inputs), step.parse()?))
}
