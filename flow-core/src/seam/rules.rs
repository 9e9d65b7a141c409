//! The checks that a worker makes on effects, some of which would abort it.

use super::{
    Batch, Contract, Effects, Emitted, Failure, IdSuffix, Inherited, Lineage, NewTimer, Role,
    StateChange, StateKind,
};
use crate::error::Place;
use crate::row::{Cell, Cells};
use crate::spec::{Assigner, Family, TimeFormat};
use crate::time::{MAX_EVENT_TIME, parse_instant};
use crate::wording::excerpt;
use crate::{Result, bail};

/// The parents that were looked at last: a batch function gives all its outputs the same ones.
type LastParents = Option<(Lineage, u32, Inherited)>;

impl Contract {
    /// Holds `effects` to the worker's rules, and works out each output's parent and event time.
    pub fn validate(&self, batch: &Batch<'_>, effects: &mut Effects) -> Result<(), Failure> {
        let only = |lineage| if let Lineage::One(parent) = lineage { Some(parent) } else { None };
        let mut last = None;
        for index in 0..effects.messages.len() {
            let message = &effects.messages[index];
            effects.messages[index].inherited = self
                .validate_message(batch, effects, message, &mut last)
                .at(|| format!("output to `{}`", self.streams[message.stream as usize].id))
                .map_err(|error| self.blame(batch, only(message.lineage), error))?;
        }

        for index in 0..effects.timers.len() {
            let timer = &effects.timers[index];
            effects.timers[index].inherited = self
                .validate_timer(batch, effects, timer, &mut last)
                .at(|| format!("setting timer `{}`", self.streams[timer.stream as usize].id))
                .map_err(|error| self.blame(batch, only(timer.lineage), error))?;
        }

        for (index, suffix) in &effects.suffixes {
            let lineage = effects.messages[*index].lineage;
            self.check_suffix(suffix).map_err(|error| self.blame(batch, only(lineage), error))?;
        }

        for change in &effects.states {
            self.check_change(batch, effects, change)
                .at(|| format!("state `{}`", self.states[change.state as usize].name))
                .map_err(|error| self.blame(batch, None, error))?;
        }
        Ok(())
    }

    /// To a worker, an event time of 0 means none. `effects` must have been validated.
    pub fn refuse_time_zero(&self, batch: &Batch<'_>, effects: &Effects) -> Result<(), Failure> {
        let Some(assigner) = &self.assigner else { return Ok(()) };
        let Some(message) = effects.messages.iter().find(|it| it.inherited.event_time == 0) else {
            return Ok(());
        };
        let problem = format!(
            "column `{}`: a cluster takes no event time of 0; give the row its real time",
            assigner.column
        );
        Err(self.blame(batch, Some(message.inherited.parent), problem.into()))
    }

    #[inline]
    fn validate_message(
        &self,
        batch: &Batch<'_>,
        effects: &Effects,
        message: &Emitted,
        last: &mut LastParents,
    ) -> Result<Inherited> {
        let stream = &self.streams[message.stream as usize];
        let (Role::Output, Some(schema)) = (stream.role, &stream.schema) else {
            bail!("it is not an output of this computation");
        };
        let payload = &effects.bytes[message.payload.clone()];
        if message.fits {
            debug_assert!(schema.check_row(payload).is_ok());
        } else {
            schema.check_row(payload)?;
        }
        if !self.merges_parents && effects.parents_of(&message.lineage).len() > 1 {
            bail!(
                "a Swift output has one parent; emit through `out.caused_by([&message])`, or accept \
                 duplicates with the parameter `allow_batching_with_relaxed_guarantees`"
            );
        }

        let mut inherited = self.inherit(
            batch,
            effects,
            message.stream,
            message.lineage,
            message.event_time,
            last,
        )?;
        if let Some(assigner) = &self.assigner {
            let column = schema.position(&assigner.column).ok_or_else(|| {
                format!("it has no column `{}` to take event time from", assigner.column)
            })?;
            inherited.event_time = assigner
                .read(Cells::at(payload, column)?, batch.now)
                .at(|| format!("column `{}`", assigner.column))?;
        }
        Ok(inherited)
    }

    fn validate_timer(
        &self,
        batch: &Batch<'_>,
        effects: &Effects,
        timer: &NewTimer,
        last: &mut LastParents,
    ) -> Result<Inherited> {
        if self.streams[timer.stream as usize].role != Role::Timer {
            bail!("it is not a timer stream of this computation");
        }

        if timer.trigger == 0 {
            bail!("its trigger time is 0; pass a time such as `cx.now() + delay`");
        }

        let mut keys = effects
            .parents_of(&timer.lineage)
            .iter()
            .map(|&parent| batch.inputs[parent as usize].key);
        if keys.next().is_some_and(|first| keys.any(|key| key != first)) {
            bail!("its parents have different keys; set it through `out.caused_by([&message])`");
        }
        self.inherit(batch, effects, timer.stream, timer.lineage, timer.event_time, last)
    }

    #[inline(always)]
    fn inherit(
        &self,
        batch: &Batch<'_>,
        effects: &Effects,
        stream: u32,
        lineage: Lineage,
        event_time: u64,
        last: &mut LastParents,
    ) -> Result<Inherited> {
        let caused_by = &self.streams[stream as usize].caused_by;
        let mut inherited = match (lineage, &*last) {
            (Lineage::One(parent), _)
                if let input = &batch.inputs[parent as usize]
                    && caused_by[input.stream as usize] =>
            {
                Inherited { parent, event_time: input.event_time }
            }
            (_, &Some((seen, seen_stream, inherited)))
                if (seen, seen_stream) == (lineage, stream) =>
            {
                inherited
            }
            _ => {
                let inherited =
                    self.allowed_parents(batch, effects.parents_of(&lineage), stream)?;
                *last = Some((lineage, stream, inherited));
                inherited
            }
        };
        if event_time != 0 {
            inherited.event_time = checked_event_time(event_time.into())?;
        }
        Ok(inherited)
    }

    fn allowed_parents(
        &self,
        batch: &Batch<'_>,
        parents: &[u32],
        stream: u32,
    ) -> Result<Inherited> {
        let caused_by = &self.streams[stream as usize].caused_by;
        let allowed = parents.iter().filter_map(|&parent| {
            let input = &batch.inputs[parent as usize];
            caused_by[input.stream as usize]
                .then_some(Inherited { parent, event_time: input.event_time })
        });
        let inherited = allowed.reduce(|a, b| Inherited {
            parent: a.parent.min(b.parent),
            event_time: a.event_time.min(b.event_time),
        });
        match (inherited, parents.first().map(|&parent| batch.inputs[parent as usize].stream)) {
            (Some(inherited), _) => Ok(inherited),
            (None, None) => bail!("it has no parent"),
            (None, Some(cause)) if cause == stream => {
                bail!(
                    "a timer may set itself again only if it says so; add `rearms` to its attribute"
                )
            }
            (None, Some(cause)) => {
                let cause = &self.streams[cause as usize].id;
                bail!(
                    "`{cause}` may not cause it; add \"{cause}\" to its `from = [...]`, or to `streams_dependency` in the config"
                )
            }
        }
    }

    fn check_suffix(&self, suffix: &IdSuffix) -> Result {
        if !matches!(self.family, Family::SwiftMap | Family::SwiftSource) {
            bail!("only a `swift` computation may give an output an id suffix");
        }
        if *suffix == IdSuffix::Custom(Vec::new()) {
            bail!("an output's id suffix must not be empty");
        }
        Ok(())
    }

    #[inline]
    fn check_change(&self, batch: &Batch<'_>, effects: &Effects, change: &StateChange) -> Result {
        let value = change.value.clone().map(|range| &effects.bytes[range]);
        match (
            self.states[change.state as usize].kind,
            value,
            batch.state.columns(change.state as usize),
        ) {
            (StateKind::Joined, ..) => bail!("joined state is read-only"),
            (StateKind::Internal, Some([]), _) => bail!("a value must not be empty"),
            (StateKind::External, Some(row), Some(schema)) => schema.check_row(row),
            _ => Ok(()),
        }
    }
}

fn checked_event_time(seconds: i128) -> Result<u64> {
    match u64::try_from(seconds) {
        Ok(seconds @ ..=MAX_EVENT_TIME) => Ok(seconds),
        _ => bail!(
            "the event time {seconds} is not between 1970 and 2100 in Unix seconds; if it counts milliseconds, use `#[event_time(millis)]`"
        ),
    }
}

impl Assigner {
    /// The event time that a cell of the assigner's column gives.
    #[inline]
    pub fn read(&self, cell: Cell<'_>, now: u64) -> Result<u64> {
        let seconds = match (self.format, cell, cell.integer()) {
            (TimeFormat::Seconds, _, Some(number)) => number,
            (TimeFormat::Millis, _, Some(number)) => number / 1000,
            (TimeFormat::Iso8601, Cell::String(text), _) => match parse_instant(text) {
                Some(instant) => instant.as_second().into(),
                None => bail!("{} is not an ISO 8601 date and time", excerpt(text)),
            },
            _ => bail!("expected an event time, found {cell}"),
        };
        checked_event_time(if self.limit_by_system_time {
            seconds.min(now.into())
        } else {
            seconds
        })
    }
}

impl Contract {
    /// Fails a batch that has a late row, for a host that has nowhere to keep one.
    pub fn refuse_late_rows(&self, batch: &Batch<'_>, effects: &Effects) -> Result<(), Failure> {
        match effects.late.first() {
            Some(row) => Err(self.blame(batch, Some(row.input), row.refusal())),
            None => Ok(()),
        }
    }
}
