//! What a look at the files finds.

use std::collections::{HashMap, HashSet};

use super::matching::Lost;
use crate::position::Position;
use crate::source::find::Found;

/// What a listed file is.
#[derive(Clone, Copy, PartialEq)]
pub enum FileClass {
    /// Nothing else fits.
    New,
    /// New, as the user has said.
    Other,
    /// A known file, to be read on from here.
    Known(usize, Position),
    /// A copy that ends here, and has no row that is not read from the known file.
    Copy(Option<usize>, Position),
    /// It was rotated before the first run.
    Earlier,
    /// The compressed twin of the file beside it.
    Twin,
    /// It has no rows by which to tell.
    Empty,
    /// To be looked at again.
    Unsettled,
}

pub struct Identified {
    /// With the files that were found aside at the end.
    pub files: Vec<(Found, FileClass)>,
    /// The known files that were not found.
    pub lost: HashMap<usize, Lost>,
    /// Those of them that may yet turn out to be the file at their path.
    pub disputed: HashSet<usize>,
}
