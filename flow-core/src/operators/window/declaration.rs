//! What `window = ...` declares.

use super::reviser::Reviser;
use super::sliding::Sliding;
use super::view::{ResultView, open_windows};
use super::windower::{Assigner, Windower};
use super::{Accumulate, Layout};
use crate::Result;
use crate::accumulators::Merge;
use crate::error::Place;
use crate::function::{Interceptor, KeyRow};
use crate::operators::inputs::Inputs;
use crate::operators::micros::Micros;
use crate::operators::{Late, Site, StoredKey, TimeOperator, View, shape};
use crate::spec::TimeKind;

/// How a computation gathers rows in accumulators of type `A`.
pub struct Windowing<A> {
    /// Where windows begin and end.
    pub layout: Layout,
    /// The time that they follow.
    pub clock: TimeKind,
    /// How often a window that has changed gives a result before it closes.
    pub early: Option<Micros>,
    /// For how long after its end a window takes late rows, and gives its result again.
    pub revise: Option<Micros>,
    /// Present where the layout needs it.
    pub merge: Option<fn(&mut A, &A)>,
    /// Present if the accumulator is the result.
    pub result: Option<ResultView>,
    /// See [`TimeOperator::late`].
    pub late: &'static [Late],
}

impl<A> Windowing<A> {
    /// The merge of `A`. Asking for it here gives one compile error where there is none.
    pub const fn merge() -> Option<fn(&mut A, &A)>
    where
        A: Merge,
    {
        Some(A::merge)
    }
}

impl<A: Accumulate> TimeOperator for Windowing<A> {
    fn describe(&self) -> String {
        self.layout.show(match self.clock {
            TimeKind::EventTime if self.revise.is_some() => ", revise",
            TimeKind::EventTime => "",
            _ => ", current_time",
        })
    }

    fn late(&self) -> Option<&'static [Late]> {
        (self.clock == TimeKind::EventTime).then_some(self.late)
    }

    fn revises(&self) -> bool {
        self.revise.is_some()
    }

    fn gives_early_results(&self) -> bool {
        self.early.is_some()
    }

    fn had_pages(&self) -> bool {
        matches!(self.layout, Layout::Sliding { .. })
    }

    fn check_state(&self, _: &Site<'_>, stored: &[u8]) -> Result {
        shape::check_root(stored, &self.describe())
    }

    fn view(&self, site: &Site<'_>, stored: &StoredKey<'_>) -> Result<Option<View>> {
        let sliding = match (self.layout, self.merge) {
            (Layout::Sliding { size, every, offset }, Some(merge)) => {
                Some(Sliding::new(size, every, offset, merge))
            }
            _ => None,
        };
        let key = KeyRow { schema: &site.contract.key, encoded: stored.key };
        open_windows(stored, key, sliding.as_ref(), self.result).map(Some)
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        let merge = || self.merge.ok_or("this kind of window needs an accumulator that merges");
        let assigner = match self.layout {
            Layout::Tumbling { size, offset } => Assigner::Tumbling { size, offset },
            Layout::Sliding { size, every, offset } => {
                Assigner::Sliding(Sliding::new(size, every, offset, merge()?))
            }
            Layout::Calendar { unit, zone } => {
                Assigner::Calendar(unit, jiff::tz::TimeZone::get(zone).at(|| "`window`")?)
            }
            Layout::Session { gap } => Assigner::Session { gap, merge: merge()? },
        };
        let windower = Windower {
            assigner,
            shape: self.describe(),
            follows_clock: self.clock != TimeKind::EventTime,
            early: self.early,
            inputs: Inputs::new(site, self.late),
            on_timer: site.on_timer,
        };
        Ok(match self.revise {
            Some(kept_for) => Box::new(Reviser { windower, kept_for }),
            None => Box::new(windower),
        })
    }
}
