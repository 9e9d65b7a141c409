//! Values by time, in a form whose cost per batch does not follow its size.
//!
//! A state is read and written whole, so one list of a million rows would be copied for each batch.
//! Here new values go to a short run in the operator's own state. A run that is full is merged into
//! the next, far longer one, which is a state of its own. Values are removed by raising a floor.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::run::{Entries, Run};
use crate::Result;
use crate::function::{Context, Peeked};
use crate::operators::micros::{END_OF_TIME, Micros};
use crate::operators::names::PAGES;
use crate::operators::time_operator::state;

/// The pages follow the operator's own state among the declared ones.
const FIRST_PAGE: usize = 1;
const RECENT_BYTES: usize = 2 << 10;
const PAGE_BYTES: [usize; PAGES.len()] = [64 << 10, 2 << 20, usize::MAX];
/// A key is the lane above the time.
const TIME_BITS: u32 = 56;

/// Which of a timeline's two lists: 0 or 1.
pub type Lane = usize;

/// Two lists of values by time. Values of one time stay in the order of insertion.
#[derive(Default, Serialize, Deserialize)]
pub struct Timeline {
    /// By lane, the time before which values count as removed.
    floors: [Micros; 2],
    /// Bit `n` is set if page `n` has entries.
    pages: u8,
    recent: Run,
}

/// A timeline with its pages at hand.
pub struct Reader<'a> {
    timeline: &'a Timeline,
    pages: [Option<Peeked<'a, Run>>; PAGES.len()],
}

fn key(lane: Lane, time: Micros) -> u64 {
    (lane as u64) << TIME_BITS | time.clamp(0, END_OF_TIME) as u64
}

fn timed((key, value): (u64, &[u8])) -> (Micros, &[u8]) {
    (time_of(key), value)
}

fn time_of(key: u64) -> Micros {
    (key & ((1 << TIME_BITS) - 1)) as Micros
}

fn entries<'a>(page: &'a Option<Peeked<'_, Run>>) -> Result<Entries<'a>> {
    match page {
        Some(Peeked::Stored(Some(stored))) => Entries::of_stored(stored),
        Some(Peeked::Decoded(run)) => run.as_ref().map_or(Ok(Entries::default()), Run::entries),
        Some(Peeked::Stored(None)) | None => Ok(Entries::default()),
    }
}

impl Timeline {
    pub fn is_empty(&self) -> bool {
        self.pages == 0 && self.recent.size() == 0
    }

    /// Values before this time count as removed.
    pub fn floor(&self, lane: Lane) -> Micros {
        self.floors[lane]
    }

    /// The values that are in no page yet, by lane and then by time.
    pub fn recent(&self) -> Result<impl Iterator<Item = Result<(Micros, &[u8])>>> {
        Ok(Entries::merged([self.recent.entries()?]).map(|entry| entry.map(timed)))
    }

    /// The states that have the other values.
    pub fn pages(&self) -> impl Iterator<Item = &'static str> {
        (0..PAGES.len()).filter(|page| self.pages & 1 << page != 0).map(|page| PAGES[page])
    }

    pub fn read<'a>(&'a self, cx: &Context<'a>) -> Result<Reader<'a>> {
        let pages = [self.page(0, cx)?, self.page(1, cx)?, self.page(2, cx)?];
        Ok(Reader { timeline: self, pages })
    }

    /// `time` must not be before the lane's floor.
    pub fn insert(&mut self, lane: Lane, time: Micros, value: &[u8], cx: &Context<'_>) -> Result {
        self.recent.insert(key(lane, time), value)?;
        if self.recent.size() <= RECENT_BYTES {
            return Ok(());
        }

        let mut newer = std::mem::take(&mut self.recent);
        for (page, most) in PAGE_BYTES.into_iter().enumerate() {
            newer = self.merge(entries(&self.page(page, cx)?)?, newer.entries()?)?;
            if newer.size() <= most {
                return self.set_page(page, newer, cx);
            }
            self.set_page(page, Run::default(), cx)?;
        }
        Ok(())
    }

    /// Removes each lane's values before a time. A page is written anew when half of it is gone.
    pub fn remove_before(&mut self, times: [Micros; 2], cx: &Context<'_>) -> Result {
        self.floors = [0, 1].map(|lane| self.floors[lane].max(times[lane]));
        let recent = self.recent.entries()?;
        if self.live_count(recent) < recent.len() {
            self.recent = self.merge(recent, Entries::default())?;
        }

        for page in 0..PAGES.len() {
            let peeked = self.page(page, cx)?;
            let stored = entries(&peeked)?;
            if self.live_count(stored) * 2 < stored.len() {
                let live = self.merge(stored, Entries::default())?;
                drop(peeked);
                self.set_page(page, live, cx)?;
            }
        }
        Ok(())
    }

    /// Removes all, and lowers the floors.
    pub fn clear(&mut self, cx: &Context<'_>) -> Result {
        for page in 0..PAGES.len() {
            self.set_page(page, Run::default(), cx)?;
        }
        *self = Self::default();
        Ok(())
    }

    /// Puts what `change` makes of each value in its place.
    pub fn rewrite(
        &mut self,
        change: impl Fn(&[u8]) -> Result<Vec<u8>>,
        cx: &Context<'_>,
    ) -> Result {
        let mut changed = Vec::new();
        for lane in [0, 1] {
            for entry in self.read(cx)?.range(lane, 0..END_OF_TIME)? {
                let (time, value) = entry?;
                changed.push((lane, time, change(value)?));
            }
        }

        let floors = self.floors;
        self.clear(cx)?;
        self.floors = floors;
        for (lane, time, value) in changed {
            self.insert(lane, time, &value, cx)?;
        }
        Ok(())
    }

    fn keys(&self, lane: Lane, times: Range<Micros>) -> Range<u64> {
        key(lane, times.start.max(self.floors[lane]))..key(lane, times.end)
    }

    fn live_count(&self, entries: Entries<'_>) -> usize {
        [0, 1].map(|lane| entries.within(&self.keys(lane, 0..END_OF_TIME)).len()).iter().sum()
    }

    /// The entries of both that are not removed.
    fn merge(&self, older: Entries<'_>, newer: Entries<'_>) -> Result<Run> {
        let live = [0, 1].into_iter().flat_map(|lane| {
            let keys = self.keys(lane, 0..END_OF_TIME);
            Entries::merged([older.within(&keys), newer.within(&keys)])
        });
        Run::collect(live, older.size() + newer.size())
    }

    fn page<'a>(&self, page: usize, cx: &Context<'a>) -> Result<Option<Peeked<'a, Run>>> {
        (self.pages & 1 << page != 0).then(|| Peeked::of(FIRST_PAGE + page, cx)).transpose()
    }

    fn set_page(&mut self, page: usize, run: Run, cx: &Context<'_>) -> Result {
        let has_entries = run.size() > 0;
        if self.pages & 1 << page != 0 {
            // This spares decoding what is replaced.
            cx.scope.slots[FIRST_PAGE + page].clear(cx.input()?.1.key as usize)?;
        }
        if has_entries {
            *state(FIRST_PAGE + page, cx)? = Some(run);
        }
        self.pages = self.pages & !(1 << page) | u8::from(has_entries) << page;
        Ok(())
    }
}

impl Reader<'_> {
    /// From the oldest run to the newest.
    fn runs(&self, lane: Lane, times: Range<Micros>) -> Result<[Entries<'_>; PAGES.len() + 1]> {
        let keys = self.timeline.keys(lane, times);
        let [newest, older, oldest] = &self.pages;
        let recent = self.timeline.recent.entries()?;
        let runs = [entries(oldest)?, entries(older)?, entries(newest)?, recent];
        Ok(runs.map(|run| run.within(&keys)))
    }

    pub fn range(
        &self,
        lane: Lane,
        times: Range<Micros>,
    ) -> Result<impl Iterator<Item = Result<(Micros, &[u8])>>> {
        Ok(Entries::merged(self.runs(lane, times)?).map(|entry| entry.map(timed)))
    }

    /// The time of the first value at or after `from`.
    pub fn first(&self, lane: Lane, from: Micros) -> Result<Option<Micros>> {
        self.nth_of_a_run(lane, from, 0)
    }

    /// The last value within `times`.
    pub fn last(&self, lane: Lane, times: Range<Micros>) -> Result<Option<(Micros, &[u8])>> {
        let run = self.runs(lane, times)?.into_iter().max_by_key(|run| run.last_key());
        Ok(run.and_then(Entries::last).transpose()?.map(timed))
    }

    /// An end for a range that starts at `from` and has few enough values for one call.
    pub fn end_of_share(&self, lane: Lane, from: Micros) -> Result<Micros> {
        const SHARE: usize = 4096;
        Ok(self.nth_of_a_run(lane, from, SHARE)?.map_or(END_OF_TIME, |time| time + 1))
    }

    fn nth_of_a_run(&self, lane: Lane, from: Micros, n: usize) -> Result<Option<Micros>> {
        let runs = self.runs(lane, from..END_OF_TIME)?;
        Ok(runs.iter().filter_map(|run| run.key(n)).min().map(time_of))
    }
}
