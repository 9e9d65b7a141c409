//! A join of two tables. A key of it has one second row, and all the first rows that refer to that.
//!
//! When the second row changes, each of those has a new result. They are emitted a share at a time,
//! by a timer, so that a row with millions of them takes no more memory than one with few.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use super::map::{Mapping, Results};
use super::recent::RecentRows;
use super::rows::{Bytes, Shape, Versions, input_table};
use crate::Result;
use crate::collections::{Header, Paged, Tree};
use crate::definition::{Instance, StateDefinition};
use crate::function::{Context, Interceptor, Output, Timer};
use crate::operators::inputs::has_null_key;
use crate::operators::view::row_json;
use crate::operators::{Site, StoredKey, TimeOperator, View, deliveries, names};
use crate::table::{Halves, Table};

/// A share ends at this size, however few rows it has.
const SHARE_BYTES: usize = 4 << 20;

/// What `join = tables` declares.
pub struct TableJoin {
    /// Its function, and the type of its results.
    pub mapping: Mapping,
    /// Whether a first row that refers to no second one has a result too.
    pub keeps_unmatched: bool,
    /// Tells its function from others.
    pub fingerprint: &'static str,
}

impl TableJoin {
    /// Its one state.
    pub const STATE: StateDefinition =
        StateDefinition::collection::<Tree<Bytes, Versions, Head>>(names::TABLE_JOIN);
}

/// The first rows that are not recent, by their primary key.
type FirstRows<'cx> = Paged<'cx, Bytes, Versions, Head>;

#[derive(Default, Deserialize)]
struct Head {
    shape: u32,
    second: Versions,
    /// In the order of their keys. First rows before them all have been joined with the latest.
    stale: Vec<Stale>,
    /// These have always been joined with the latest.
    recent: RecentRows,
}

/// As a list, which spares each key the names.
impl Serialize for Head {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (self.shape, &self.second, &self.stale, &self.recent).serialize(to)
    }
}

/// The first rows from a key up to that of the next entry were last joined with this second row.
#[derive(Serialize, Deserialize)]
struct Stale {
    from: Bytes,
    second: Option<Bytes>,
}

impl Header<Bytes, Versions> for Head {
    const KEEPS_ENTRIES_APART: bool = true;

    fn is_vacant(&self) -> bool {
        self.second.latest().is_none() && self.recent.is_empty()
    }
}

impl Head {
    /// The second row in the emitted result of the first row with this key.
    fn joined_with(&self, key: &Bytes) -> Option<&Bytes> {
        match self.stale.iter().rfind(|stale| stale.from <= *key) {
            Some(stale) => stale.second.as_ref(),
            None => self.second.latest(),
        }
    }

    /// Notes that the first rows before `next` have been joined with the latest.
    fn advance_to(&mut self, next: Option<Bytes>) {
        let Some(next) = next else { return self.stale.clear() };
        let passed = self.stale.partition_point(|stale| stale.from <= next);
        self.stale.drain(..passed.saturating_sub(1));
        if let Some(first) = self.stale.first_mut() {
            first.from = next;
        }
    }
}

impl TimeOperator for TableJoin {
    fn describe(&self) -> String {
        "tables".to_owned()
    }

    fn view(&self, site: &Site<'_>, stored: &StoredKey<'_>) -> Result<Option<View>> {
        let (first, _) = input_table(site, 0)?;
        let (second, _) = input_table(site, 1)?;
        let (head, rows) = Tree::<Bytes, Versions, Head>::decode_whole(stored.value)?;
        let paged = rows.iter().filter_map(|(key, rows)| Some((key.clone(), &**rows.latest()?)));
        let mut rows = BTreeMap::from_iter(paged);
        for row in head.recent.iter() {
            rows.insert(primary_key(&first, row)?, row);
        }
        let rows = rows.into_values().map(|row| row_json(&first.row, row));
        let referred_to_by = rows.collect::<Result<_>>()?;
        Ok(Some(View::Joined { row: head.second.view_latest(&second)?, referred_to_by }))
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        let results = Results::new(&self.mapping, site)?;
        let (second, second_stream) = input_table(site, 1)?;
        let shape = Shape::of(self.fingerprint, [&results.first, &second, &results.result])?;
        Ok(Box::new(Joiner {
            results,
            second,
            second_stream,
            shape,
            keeps_unmatched: self.keeps_unmatched,
        }))
    }
}

fn primary_key(table: &Table, row: &[u8]) -> Result<Bytes> {
    let mut key = Vec::with_capacity(32);
    table.write_key(row, &mut key)?;
    Ok(Bytes::from(&key[..]))
}

struct Joiner {
    results: Results,
    second: Table,
    second_stream: u32,
    shape: Shape,
    keeps_unmatched: bool,
}

impl Interceptor for Joiner {
    fn before(&self, _: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let is_first = input.stream == self.results.first_stream;
        if has_null_key(input, cx)? {
            if is_first {
                let change = self.results.first.read_change(input.payload)?;
                self.emit([change.before(), change.after()], [None; 2], out, cx)?;
            }
            return Ok(false);
        }
        let mut rows = FirstRows::open(0, cx)?;
        self.shape.check(std::mem::replace(&mut rows.tree.header.shape, self.shape.0))?;
        if is_first {
            self.change_first(&mut rows, &self.results.first.read_change(input.payload)?, out, cx)?;
            return Ok(false);
        }
        if input.stream == self.second_stream {
            self.change_second(&mut rows, &self.second.read_change(input.payload)?, out, cx)?;
        } else {
            self.catch_up(&mut rows, out, cx)?;
        }
        Ok(false)
    }
}

impl Joiner {
    #[inline]
    fn emit(
        &self,
        first: [Option<&[u8]>; 2],
        second: [Option<&Bytes>; 2],
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let pair = |half: usize| {
            let second = second[half].map(|row| (self.second_stream, &**row));
            Some((first[half]?, second)).filter(|_| second.is_some() || self.keeps_unmatched)
        };
        self.results.emit([pair(0), pair(1)], out, cx)
    }

    fn change_first(
        &self,
        rows: &mut FirstRows<'_>,
        change: &Halves,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let head = &mut rows.tree.header;
        let was_recent = change.before().is_some_and(|row| head.recent.remove(row));
        let is_recent =
            head.stale.is_empty() && change.after().is_some_and(|row| head.recent.push(row));
        let paged_before = change.before().filter(|_| !was_recent);
        let paged_after = change.after().filter(|_| !is_recent);

        let halves = [change.before(), change.after()];
        if let Some(row) = paged_before.or(paged_after) {
            let key = primary_key(&self.results.first, row)?;
            let second = [was_recent, is_recent].map(|is_recent| match is_recent {
                true => head.second.latest(),
                false => head.joined_with(&key),
            });
            self.emit(halves, second, out, cx)?;
            change_paged(rows, key, paged_before, paged_after)?;
        } else {
            self.emit(halves, [head.second.latest(); 2], out, cx)?;
        }
        // Nothing is stale then, so the rows that move stay joined with the latest.
        if is_recent {
            for row in rows.tree.header.recent.take_overflow().iter() {
                change_paged(rows, primary_key(&self.results.first, row)?, None, Some(row))?;
            }
        }
        Ok(())
    }

    fn change_second(
        &self,
        rows: &mut FirstRows<'_>,
        change: &Halves,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let head = &mut rows.tree.header;
        let old = head.second.latest().cloned();
        head.second.apply(change.before(), change.after())?;
        if head.second.latest() == old.as_ref() {
            return self.catch_up(rows, out, cx);
        }
        head.stale.insert(0, Stale { from: Bytes::default(), second: old.clone() });
        self.catch_up(rows, out, cx)?;
        let head = &rows.tree.header;
        for row in head.recent.iter() {
            self.emit([Some(row); 2], [old.as_ref(), head.second.latest()], out, cx)?;
        }
        Ok(())
    }

    /// Joins a share of the stale first rows with the latest second one.
    fn catch_up(&self, rows: &mut FirstRows<'_>, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let head = &rows.tree.header;
        let Some(Stale { from, .. }) = head.stale.first() else { return Ok(()) };
        let full = out.size() + SHARE_BYTES;
        let mut next = None;
        for (count, entry) in rows.iter_from(|key| key < from).enumerate() {
            let (key, versions) = entry?;
            if count == deliveries::MOST || out.size() > full {
                next = Some(key.clone());
                out.set_timer(Timer(0), cx.now());
                break;
            }
            for row in versions.iter() {
                self.emit([Some(row); 2], [head.joined_with(key), head.second.latest()], out, cx)?;
            }
        }
        rows.tree.header.advance_to(next);
        Ok(())
    }
}

fn change_paged(
    rows: &mut FirstRows<'_>,
    key: Bytes,
    before: Option<&[u8]>,
    after: Option<&[u8]>,
) -> Result {
    let versions = rows.get_or_insert_with(key.clone(), Versions::default)?;
    versions.apply(before, after)?;
    if versions.latest().is_none() {
        rows.remove(&key)?;
    }
    Ok(())
}
