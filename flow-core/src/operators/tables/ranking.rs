//! The values of a group in order, of which only the first few are ever read.
//!
//! Those *leaders* are counted at once. A change to any other value goes to the end of a log, which
//! is applied in order of value once it is long, or too few leaders are left. So a large group does
//! not rewrite a page for each change.

use serde::{Deserialize, Serialize};

use super::Sign;
use super::ranked::{Rank, Ranked};
use super::rows::never_given;
use crate::Result;
use crate::collections::{Header, Paged, Tree};
use crate::definition::StateDefinition;
use crate::function::Context;

/// How many leaders are chosen, beyond those that are read.
const SPARE_LEADERS: usize = 32;
/// Up to so many more values, all are leaders.
const FEW_VALUES: usize = 128;
/// This bounds the pages that one change may come to read.
const LONGEST_LOG: u64 = 8192;
/// The place of the counts, which come before the log.
const COUNTS: u32 = 0;

/// A place in the log, from 1, or [`COUNTS`]; and a value.
type Key<V> = (u32, V);

#[derive(Serialize, Deserialize)]
struct Head<V> {
    /// `None` while all values are leaders.
    last_leader: Option<V>,
    /// How many distinct values are leaders.
    leaders: usize,
    logged: u32,
}

impl<V> Default for Head<V> {
    fn default() -> Self {
        Self { last_leader: None, leaders: 0, logged: 0 }
    }
}

impl<T: Rank, const FROM_GREATEST: bool> Header<Key<Ranked<T, FROM_GREATEST>>, i64>
    for Head<Ranked<T, FROM_GREATEST>>
{
}

/// With each value, how many rows have it or, in the log, how many have come.
type Stored<V> = Tree<Key<V>, i64, Head<V>>;
type Opened<'cx, V> = Paged<'cx, Key<V>, i64, Head<V>>;

pub struct Ranking<'cx, T, const FROM_GREATEST: bool>(Opened<'cx, Ranked<T, FROM_GREATEST>>);

impl<'cx, T: Rank, const FROM_GREATEST: bool> Ranking<'cx, T, FROM_GREATEST> {
    pub const STATE: StateDefinition =
        StateDefinition::collection::<Stored<Ranked<T, FROM_GREATEST>>>("");

    #[inline]
    pub fn open(state: usize, cx: &Context<'cx>) -> Result<Self> {
        Paged::open(state, cx).map(Self)
    }

    /// From the first, each with its number of rows.
    pub fn leaders(&self) -> impl Iterator<Item = Result<(&T, i64)>> {
        let leaders = self.0.iter_from(|_| false).take(self.0.tree.header.leaders);
        leaders.map(|entry| entry.map(|((_, value), &rows)| (&value.0, rows)))
    }

    /// At least `wanted` values are leaders afterwards, or else all.
    pub fn apply(&mut self, value: T, sign: Sign, wanted: usize) -> Result {
        let value = Ranked(value);
        let rows = if sign == Sign::Add { 1 } else { -1 };
        let head = &mut self.0.tree.header;
        if head.last_leader.as_ref().is_some_and(|last| value > *last) {
            head.logged += 1;
            let place = head.logged;
            self.0.insert((place, value), rows)?;
        } else {
            let before = self.0.len();
            self.count(value, rows)?;
            let gained = self.0.len() as isize - before as isize;
            let head = &mut self.0.tree.header;
            head.leaders = head.leaders.saturating_add_signed(gained);
        }
        if self.is_due(wanted) {
            self.apply_log()?;
            self.choose_leaders(wanted)?;
        }
        Ok(())
    }

    fn is_due(&self, wanted: usize) -> bool {
        let Head { last_leader, leaders, logged } = &self.0.tree.header;
        let logged = u64::from(*logged);
        match last_leader {
            None => *leaders > wanted + FEW_VALUES,
            Some(_) => {
                *leaders < wanted.max(1) || logged >= (self.0.len() - logged).min(LONGEST_LOG)
            }
        }
    }

    fn count(&mut self, value: Ranked<T, FROM_GREATEST>, rows: i64) -> Result {
        let key = (COUNTS, value);
        let count = self.0.get_or_insert_with(key.clone(), || 0)?;
        *count += rows;
        match *count {
            ..0 => Err(never_given()),
            0 => self.0.remove(&key).map(drop),
            1.. => Ok(()),
        }
    }

    fn apply_log(&mut self) -> Result {
        let mut log = Vec::with_capacity(std::mem::take(&mut self.0.tree.header.logged) as usize);
        while let Some(((_, value), rows)) = self.0.pop_from(|key| key.0 == COUNTS, |_| true)? {
            log.push((value, rows));
        }
        log.sort_by(|a, b| a.0.cmp(&b.0));
        for same in log.chunk_by(|a, b| a.0 == b.0) {
            let rows = same.iter().map(|(_, rows)| rows).sum();
            if rows != 0 {
                self.count(same[0].0.clone(), rows)?;
            }
        }
        Ok(())
    }

    /// The log must be empty.
    fn choose_leaders(&mut self, wanted: usize) -> Result {
        let values = self.0.len() as usize;
        let mut head = Head { leaders: values, ..Head::default() };
        if values > wanted + FEW_VALUES {
            head.leaders = wanted + SPARE_LEADERS;
            for entry in self.0.iter_from(|_| false).take(head.leaders) {
                head.last_leader = Some(entry?.0.1.clone());
            }
        }
        self.0.tree.header = head;
        Ok(())
    }
}
