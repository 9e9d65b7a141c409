//! What time operators need to know of their inputs.

use super::Site;
use super::micros::{self, Micros, SECOND};
use crate::function::{Context, EachFn, Output};
use crate::record::Binding;
use crate::row::{Cell, Cells};
use crate::schema::{Projection, Schema, TimeScale, Wire};
use crate::seam::{Input, Role};
use crate::time::parse_instant;
use crate::{Error, ErrorKind, Result};

/// By stream of the contract.
pub(super) struct Inputs(Vec<Option<InputStream>>);

pub(super) struct InputStream {
    /// Which of the declared input types reads it.
    pub declared: usize,
    pub handler: Option<EachFn>,
    check: fn(&Binding, &[u8]) -> Result,
    /// The column of event time, if that can be finer than seconds.
    fine_time: Option<usize>,
    has_late_output: bool,
}

impl Inputs {
    pub fn new(site: &Site<'_>, late_outputs: usize) -> Self {
        let streams = site.contract.streams.iter().map(|stream| {
            let schema = stream.schema.as_ref().filter(|_| stream.role == Role::Input)?;
            let mut types = site.inputs.iter().enumerate();
            let (declared, input) = types.find(|(_, ty)| ty.streams.contains(&&*stream.id))?;
            let fine_time = input.record.event_time.as_ref().and_then(|time| {
                let position = schema.position(time.column)?;
                let ty = &schema.columns[position].ty;
                let is_millis = time.millis && ty.time_scale() != Some(TimeScale::Seconds);
                (is_millis || ty.wire() == Wire::String).then_some(position)
            });
            Some(InputStream {
                declared,
                handler: input.handler,
                check: input.check,
                fine_time,
                has_late_output: declared < late_outputs,
            })
        });
        Self(streams.collect())
    }

    /// `None` for a timer or a visitor.
    #[inline]
    pub fn get(&self, stream: u32) -> Option<&InputStream> {
        self.0.get(stream as usize)?.as_ref()
    }
}

impl InputStream {
    /// The message's event time, with the fraction of a second that its column has.
    #[inline]
    pub fn time_of(&self, input: &Input<'_>) -> Result<Micros> {
        let whole = micros::from_secs(input.event_time);
        let Some(position) = self.fine_time else { return Ok(whole) };
        let fine = match Cells::at(input.payload, position)? {
            Cell::String(text) => {
                str::from_utf8(text).ok().and_then(parse_instant).map(|time| time.as_microsecond())
            }
            cell => cell.integer().and_then(|millis| Micros::try_from(millis * 1000).ok()),
        };
        // A config may take event time from another column, and watermarks then follow that one.
        Ok(fine.filter(|fine| (whole..whole + SECOND).contains(fine)).unwrap_or(whole))
    }

    /// Fails a message that does not fit its type now, and not the timer that would release it.
    pub fn check(&self, input: &Input<'_>, cx: &Context<'_>) -> Result {
        let binding = cx.scope.bindings.inputs[input.stream as usize].as_ref();
        (self.check)(binding.ok_or("the stream has no schema")?, input.payload)
            .map_err(|error| Error::new(ErrorKind::Permanent, error))
    }

    pub fn has_late_output(&self) -> bool {
        self.has_late_output
    }

    /// Sends the message to its stream for late rows, or else counts it as dropped.
    pub fn set_aside(&self, input: &Input<'_>, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        if !self.has_late_output {
            out.count_dropped();
            return Ok(());
        }
        self.check(input, cx)?;
        let late = cx.scope.bindings.outputs[self.declared].0;
        let projection = Projection::new(schema_of(input.stream, cx)?, schema_of(late, cx)?);
        out.emit_row(late, |row| projection.apply(input.payload, row))
    }
}

pub(super) fn schema_of<'a>(stream: u32, cx: &Context<'a>) -> Result<&'a Schema> {
    let schema = &cx.scope.bindings.contract.streams[stream as usize].schema;
    Ok(schema.as_ref().ok_or("the stream has no schema")?)
}

/// The least watermark of the inputs.
#[inline]
pub(super) fn watermark(cx: &Context<'_>) -> Micros {
    micros::from_secs(cx.watermark().as_secs())
}

/// Whether a column of the message's key is null. Such a key equals no other.
pub(super) fn has_null_key(input: &Input<'_>, cx: &Context<'_>) -> Result<bool> {
    let mut cells = Cells::new(cx.scope.batch.keys[input.key as usize])?;
    cells.try_fold(false, |any, cell| Ok(any || cell?.1.is_null()))
}
