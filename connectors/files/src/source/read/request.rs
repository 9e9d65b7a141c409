//! What a read is asked for, and why it stops.

use std::sync::Arc;

use super::columns::Columns;

/// What a last record with no line break after it is taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum LastRow {
    Whole,
    /// Whole, unless it shows that it is not.
    LikelyWhole,
    Unfinished,
}

/// Why a read gave no more.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Full,
    /// A pipe has nothing for now, or a file's last record is unfinished.
    Unfinished,
    End,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The file, as messages give it.
    pub name: &'a Arc<str>,
    pub columns: &'a Columns,
    pub most: usize,
    pub last_row: LastRow,
    /// How many may decode its rows.
    pub threads: usize,
}
