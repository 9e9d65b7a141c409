//! What happens where it cannot be told whether a file has been read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flow_core::{Result, bail};

/// What a file in doubt is taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    New,
    Same,
}

/// The user's verdict, and how each is asked for.
#[derive(Clone)]
pub struct Answers {
    pub given: Option<Verdict>,
    pub new: &'static str,
    pub same: &'static str,
}

pub struct Doubt {
    pub problem: String,
    /// Whether there is a place to read on from.
    pub may_be_same: bool,
}

pub struct Doubts {
    answers: Answers,
    /// How long a doubt must last, as a file may be caught in the middle of a rotation.
    patience: Duration,
    since: HashMap<PathBuf, Instant>,
    /// Those of the look that is under way.
    current: HashMap<PathBuf, Instant>,
}

impl Doubts {
    pub fn new(answers: Answers, patience: Duration) -> Self {
        Self { answers, patience, since: HashMap::new(), current: HashMap::new() }
    }

    /// Forgets the doubts that the last look did not have.
    pub fn begin_look(&mut self) {
        self.since = std::mem::take(&mut self.current);
    }

    /// `None` while it may yet clear up.
    pub fn decide(&mut self, path: &Path, doubt: Doubt) -> Result<Option<Verdict>> {
        let since = self.since.get(path).copied().unwrap_or_else(Instant::now);
        self.current.insert(path.to_owned(), since);
        if since.elapsed() < self.patience {
            return Ok(None);
        }
        let Answers { given, new, same } = &self.answers;
        let Doubt { problem, may_be_same } = doubt;
        match given {
            Some(Verdict::New) => tracing::warn!("{problem}; it is read whole, as {new} says"),
            Some(Verdict::Same) if may_be_same => {
                tracing::warn!("{problem}; those lines are not read again, as {same} says");
            }
            _ if may_be_same => bail!(
                "{problem}, and it cannot be told whether they are the same rows or new ones. Use {same} not to read them again, or {new} to read the file whole"
            ),
            _ => bail!(
                "{problem}; restore them, or, if all its rows are new, give it a new name or use {new}"
            ),
        }
        Ok(*given)
    }
}
