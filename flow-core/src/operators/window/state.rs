//! One key's open windows. They are stored as lists, so the order of the fields is a stored format.

use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};
use smallvec::SmallVec;

use super::{Accumulate, Window};
use crate::Result;
use crate::collections::{Header, Paged, Tree, Untyped};
use crate::operators::alarm::Alarm;
use crate::operators::micros::Micros;
use crate::operators::readable::instant;
use crate::yson::{Map, Yson};

/// What a key has gathered in windows that have not closed. Each slice is under its end, and no two
/// overlap.
pub type Windows<A> = Tree<Micros, Slice<A>, Head<A>>;
pub(super) type OpenWindows<'cx, A> = Paged<'cx, Micros, Slice<A>, Head<A>>;

#[derive(Default, Deserialize)]
#[serde(bound = "")]
pub struct Head<A> {
    /// Empty while the key has nothing to keep.
    pub(in crate::operators) shape: Box<str>,
    pub(in crate::operators) alarm: Alarm,
    /// Where windows slide, the end of the next one that has a row.
    pub(in crate::operators) next: Option<Micros>,
    /// The end of the last session that has closed. A row that would have joined it is late.
    pub(in crate::operators) closed: Option<Micros>,
    /// The end of the slice that the message which is being handled falls in.
    #[serde(skip)]
    pub(super) current: Micros,
    #[serde(skip)]
    pub(super) closing: Option<Box<Closing<A>>>,
}

/// A window, a session, or the part of a sliding window that no other begins or ends in.
#[derive(Deserialize)]
pub struct Slice<A> {
    pub(in crate::operators) start: Micros,
    /// When an early result is due, if it has had a row since the last.
    pub(in crate::operators) early: Option<Micros>,
    pub(in crate::operators) value: A,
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
    /// It stays in the open slice with this end.
    SoFar(Micros),
    /// The same for a window that has closed, and may be revised.
    Kept(Micros),
}

/// The fields' names would take more time and room than most accumulators.
impl<A> Serialize for Head<A> {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        (&self.shape, self.alarm, self.next, self.closed).serialize(to)
    }
}

impl<A: Serialize> Serialize for Slice<A> {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        (self.start, self.early, &self.value).serialize(to)
    }
}

impl<A: Accumulate> Header<Micros, Slice<A>> for Head<A> {
    fn is_vacant(&self) -> bool {
        self.shape.is_empty()
    }
}

impl<A: Default> Slice<A> {
    fn new(start: Micros) -> Self {
        Self { start, early: None, value: A::default() }
    }
}

impl<A> Closing<A> {
    pub fn new(span: Range<Micros>, gathered: Gathered<A>, time: Micros) -> Result<Self> {
        let window = Window {
            start: jiff::Timestamp::from_microsecond(span.start)?,
            end: jiff::Timestamp::from_microsecond(span.end)?,
            is_final: !matches!(gathered, Gathered::SoFar(_)),
        };
        Ok(Self { window, gathered, time })
    }
}

pub(in crate::operators) fn readable(stored: Untyped) -> Result<Map> {
    let head: Head<Yson> = stored.header.parse()?;
    let open = stored.entries.into_iter().map(|(end, slice)| {
        let Slice::<Yson> { start, value, .. } = slice.parse()?;
        let span = [("start", instant(start)), ("end", instant(end.parse()?))];
        Ok(Map::from_iter(span.into_iter().chain([("value", value)])))
    });
    let open = open.collect::<Result<Yson>>()?;
    Ok(Map::from_iter([("window", Yson::from(&*head.shape)), ("open", open)]))
}

impl<A: Accumulate> OpenWindows<'_, A> {
    #[inline]
    pub(super) fn first_slice(&self) -> Result<Option<(Micros, &Slice<A>)>> {
        Ok(self.first_from(|_| false)?.map(|(&end, slice)| (end, slice)))
    }

    /// The window that is closing, with what it has gathered.
    pub(super) fn closing(&mut self) -> Result<(Window, &mut A)> {
        const NONE: &str = "no window is closing";
        let closing = self.tree.header.closing.as_ref().ok_or(NONE)?;
        let window = closing.window;
        let gathered = match closing.gathered {
            Gathered::SoFar(end) | Gathered::Kept(end) => {
                self.get_mut(&end)?.map(|slice| &mut slice.value)
            }
            Gathered::Final(_) => match self.tree.header.closing.as_deref_mut() {
                Some(Closing { gathered: Gathered::Final(value), .. }) => Some(value),
                _ => None,
            },
        };
        Ok((window, gathered.ok_or(NONE)?))
    }

    /// The span of the open slice that has `time`, if there is one.
    #[inline]
    pub(super) fn span_at(&self, time: Micros) -> Result<Option<Range<Micros>>> {
        let first = self.first_from(|&end| end <= time)?;
        Ok(first.map(|(&end, slice)| slice.start..end).filter(|span| span.start <= time))
    }

    /// Makes the slice of this span the current one.
    #[inline]
    pub(super) fn enter(&mut self, span: Range<Micros>) -> Result<&mut Slice<A>> {
        self.tree.header.current = span.end;
        self.get_or_insert_with(span.end, || Slice::new(span.start))
    }

    /// The spans of the sessions that a row at `time` is at most `gap` from.
    fn sessions_near(&self, time: Micros, gap: Micros) -> Result<SmallVec<[Range<Micros>; 2]>> {
        let mut near = SmallVec::new();
        for entry in self.iter_from(|&end| end < time) {
            let (&end, session) = entry?;
            if session.start > time + gap {
                break;
            }
            near.push(session.start..end);
        }
        Ok(near)
    }

    /// The end of the session that a row would be in; `None` if that may be one that has closed.
    ///
    /// A closed session is remembered for a gap, so an older row must lie within an open one.
    pub(super) fn session_end(
        &self,
        time: Micros,
        gap: Micros,
        reached: Micros,
    ) -> Result<Option<Micros>> {
        let near = self.sessions_near(time, gap)?;
        let is_within = near.first().is_some_and(|session| session.start <= time);
        let closed = self.tree.header.closed;
        let is_clear = time + gap >= reached && closed.is_none_or(|closed| closed < time);
        let last = near.last().map_or(0, |session| session.end);
        Ok((is_within || is_clear).then(|| last.max(time + gap)))
    }

    /// Makes one session of a row and those that end from `span.start` to `span.end`, and makes that
    /// the current one.
    pub(super) fn enter_session(
        &mut self,
        span: Range<Micros>,
        merge: fn(&mut A, &A),
    ) -> Result<&mut Slice<A>> {
        let mut pop_near = || self.pop_from(|&end| end < span.start, |&end| end <= span.end);
        let mut session = pop_near()?.map_or_else(|| Slice::new(span.start), |(_, first)| first);
        while let Some((_, later)) = pop_near()? {
            merge(&mut session.value, &later.value);
            session.early = session.early.into_iter().chain(later.early).min();
        }
        session.start = session.start.min(span.start);
        self.tree.header.current = span.end;
        self.get_or_insert_with(span.end, || session)
    }
}
