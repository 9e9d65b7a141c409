//! What happens where it cannot be told whether a file has been read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flow_connector_api::Override;
use flow_core::Result;

/// What a file in doubt is taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    New,
    Same,
}

/// The user's verdict, and how each is asked for.
#[derive(Clone, Default)]
pub struct Answers {
    pub given: Option<Verdict>,
    pub new: &'static str,
    pub same: &'static str,
    pub if_unsure: Override,
    /// Takes a run past a file that was deleted with rows unread.
    pub resync: Override,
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
    /// When each of the first two looks began. A verdict is for the doubts of the first.
    looks: Vec<Instant>,
}

impl Doubts {
    pub fn new(answers: Answers, patience: Duration) -> Self {
        Self {
            answers,
            patience,
            since: HashMap::new(),
            current: HashMap::new(),
            looks: Vec::new(),
        }
    }

    /// Forgets the doubts that the last look did not have.
    pub fn begin_look(&mut self) {
        self.since = std::mem::take(&mut self.current);
        self.looks.extend((self.looks.len() < 2).then(Instant::now));
    }

    /// `None` while it may yet clear up.
    pub fn decide(&mut self, path: &Path, doubt: Doubt) -> Result<Option<Verdict>> {
        let since = self.since.get(path).copied().unwrap_or_else(Instant::now);
        self.current.insert(path.to_owned(), since);
        if since.elapsed() < self.patience {
            return Ok(None);
        }
        let Answers { given, new, same, if_unsure, .. } = &self.answers;
        let is_of_first_look = self.looks.get(1).is_none_or(|&second| since < second);
        let if_unsure = if is_of_first_look { if_unsure.clone() } else { if_unsure.spent() };
        let Doubt { problem, may_be_same } = doubt;
        match given.filter(|_| if_unsure.is_in_force()) {
            Some(Verdict::New) => tracing::warn!("{problem}; it is read whole, as {new} says"),
            Some(Verdict::Same) if may_be_same => {
                tracing::warn!("{problem}; those lines are not read again, as {same} says");
            }
            _ if may_be_same => return Err(if_unsure.refusal(format!(
                "{problem}, and it cannot be told whether they are the same rows or new ones. Use {same} not to read them again, or {new} to read the file whole"
            ))),
            _ => return Err(if_unsure.refusal(format!(
                "{problem}; restore them, or, if all its rows are new, give it a new name or use {new}"
            ))),
        }
        Ok(*given)
    }
}
