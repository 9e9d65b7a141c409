//! One key's open windows. They are stored as lists, so the order of the fields is a stored format.

use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};
use smallvec::SmallVec;

use super::Window;
use crate::Result;
use crate::operators::alarm::Alarm;
use crate::operators::micros::Micros;
use crate::operators::readable::instant;
use crate::yson::{Map, Yson};

/// What a key has gathered in windows that have not closed.
#[derive(Deserialize)]
pub struct Windows<A> {
    pub(super) shape: Box<str>,
    pub(super) alarm: Alarm,
    /// Where windows slide, the end of the next one that has a row.
    pub(super) next: Option<Micros>,
    /// The end of the last session that has closed. A row that would have joined it is late.
    pub(super) closed: Option<Micros>,
    /// In order of time, and not overlapping.
    pub(super) open: SmallVec<[Slice<A>; 1]>,
    /// Which of them the message that is being handled falls in.
    #[serde(skip)]
    pub(super) current: usize,
    #[serde(skip, default = "Option::default")]
    pub(super) closing: Option<Box<Closing<A>>>,
}

/// A window, a session, or the part of a sliding window that no other begins or ends in.
#[derive(Deserialize)]
pub(super) struct Slice<A> {
    pub start: Micros,
    pub end: Micros,
    /// When an early result is due, if it has had a row since the last.
    pub early: Option<Micros>,
    pub value: A,
}

/// The window that a timer's call is for.
pub(super) struct Closing<A> {
    window: Window,
    gathered: Gathered<A>,
    /// The event time of its result.
    pub time: Micros,
}

pub(super) enum Gathered<A> {
    Final(A),
    /// It stays in the open slice with this index.
    SoFar(usize),
}

/// The fields' names would take more time and room than most accumulators.
impl<A: Serialize> Serialize for Windows<A> {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        (&self.shape, self.alarm, self.next, self.closed, &self.open).serialize(to)
    }
}

impl<A: Serialize> Serialize for Slice<A> {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        (self.start, self.end, self.early, &self.value).serialize(to)
    }
}

impl<A: Default> Slice<A> {
    pub fn new(span: Range<Micros>) -> Self {
        Self { start: span.start, end: span.end, early: None, value: A::default() }
    }
}

impl<A> Closing<A> {
    pub fn new(span: Range<Micros>, gathered: Gathered<A>, time: Micros) -> Result<Self> {
        let window = Window {
            start: jiff::Timestamp::from_microsecond(span.start)?,
            end: jiff::Timestamp::from_microsecond(span.end)?,
            is_final: matches!(gathered, Gathered::Final(_)),
        };
        Ok(Self { window, gathered, time })
    }
}

impl Windows<Yson> {
    pub(in crate::operators) fn readable(self) -> Map {
        let open = self.open.into_iter().map(|Slice { start, end, value, .. }| {
            Map::from_iter([("start", instant(start)), ("end", instant(end)), ("value", value)])
        });
        Map::from_iter([("window", Yson::from(&*self.shape)), ("open", open.collect())])
    }
}

impl<A> Windows<A> {
    pub(super) fn new(shape: &str) -> Self {
        Self {
            shape: shape.into(),
            alarm: Alarm::default(),
            next: None,
            closed: None,
            open: SmallVec::new(),
            current: 0,
            closing: None,
        }
    }

    #[inline]
    pub(super) fn current(&mut self) -> Option<&mut A> {
        self.open.get_mut(self.current).map(|slice| &mut slice.value)
    }

    pub(super) fn closing(&mut self) -> Option<(Window, &mut A)> {
        let closing = self.closing.as_mut()?;
        let gathered = match &mut closing.gathered {
            Gathered::Final(value) => value,
            Gathered::SoFar(index) => &mut self.open.get_mut(*index)?.value,
        };
        Some((closing.window, gathered))
    }

    /// The span of the open slice that has `time`, if there is one.
    #[inline]
    pub(super) fn span_at(&self, time: Micros) -> Option<Range<Micros>> {
        let slice = self.open.get(self.open.partition_point(|slice| slice.end <= time))?;
        (slice.start <= time).then_some(slice.start..slice.end)
    }

    /// Makes the slice of this span the current one.
    #[inline]
    pub(super) fn enter(&mut self, span: Range<Micros>)
    where
        A: Default,
    {
        self.current = self.open.partition_point(|slice| slice.end <= span.start);
        if self.open.get(self.current).is_none_or(|slice| slice.start >= span.end) {
            self.open.insert(self.current, Slice::new(span));
        }
    }

    /// The sessions that a row at `time` is at most `gap` from.
    fn sessions_near(&self, time: Micros, gap: Micros) -> Range<usize> {
        let first = self.open.partition_point(|session| session.end < time);
        first..self.open.partition_point(|session| session.start <= time + gap)
    }

    /// The end of the session that a row would be in; `None` if that may be one that has closed.
    ///
    /// A closed session is remembered for a gap, so an older row must lie within an open one.
    pub(super) fn session_end(&self, time: Micros, gap: Micros, reached: Micros) -> Option<Micros> {
        let near = &self.open[self.sessions_near(time, gap)];
        let is_within = near.first().is_some_and(|session| session.start <= time);
        let is_clear = time + gap >= reached && self.closed.is_none_or(|closed| closed < time);
        let last = near.last().map_or(0, |session| session.end);
        (is_within || is_clear).then(|| last.max(time + gap))
    }

    /// Makes one session of a row and those near it, and makes that the current one.
    pub(super) fn enter_session(&mut self, time: Micros, gap: Micros, merge: fn(&mut A, &A))
    where
        A: Default,
    {
        let near = self.sessions_near(time, gap);
        self.current = near.start;
        if near.is_empty() {
            return self.open.insert(near.start, Slice::new(time..time + gap));
        }

        let (session, bridged) = self.open[near.clone()].split_at_mut(1);
        let session = &mut session[0];
        for later in bridged {
            merge(&mut session.value, &later.value);
            session.end = later.end;
            session.early = session.early.into_iter().chain(later.early).min();
        }
        session.start = session.start.min(time);
        session.end = session.end.max(time + gap);
        self.open.drain(near.start + 1..near.end);
    }
}
