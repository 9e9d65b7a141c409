//! What time operators need to know of their inputs.

use super::micros::{self, Micros};
use super::{FineTime, Late, Site};
use crate::function::{Context, EachFn, Output};
use crate::record::Binding;
use crate::row::{Cell, Cells};
use crate::schema::{Projection, Schema};
use crate::seam::{Input, LateRow, Role};
use crate::{Error, ErrorKind, Result};

/// By stream of the contract.
pub(super) struct Inputs(Vec<Option<InputStream>>);

pub(super) struct InputStream {
    /// Which of the declared input types reads it.
    pub declared: usize,
    pub handler: Option<EachFn>,
    check: fn(&Binding, &[u8]) -> Result,
    fine_time: FineTime,
    /// The column that tells a window's final results from its early ones.
    is_final: Option<usize>,
    late: LateRoute,
}

/// Where a stream's late rows go.
#[derive(Clone, Copy)]
enum LateRoute {
    /// The declared output with this index.
    Output(usize),
    Nowhere,
    Host,
}

impl Inputs {
    pub fn new(site: &Site<'_>, late: &[Late]) -> Self {
        let streams = site.contract.streams.iter().map(|stream| {
            let schema = stream.schema.as_ref().filter(|_| stream.role == Role::Input)?;
            let mut types = site.inputs.iter().enumerate();
            let (declared, input) = types.find(|(_, ty)| ty.streams.contains(&&*stream.id))?;
            Some(InputStream {
                declared,
                handler: input.handler,
                check: input.check,
                fine_time: FineTime::of(input.record, schema),
                is_final: input.record.final_column.and_then(|name| schema.position(name)),
                late: match late.get(declared) {
                    Some(Late::Stream) => LateRoute::Output(Late::streams_among(&late[..declared])),
                    Some(Late::Drop) => LateRoute::Nowhere,
                    None => LateRoute::Host,
                },
            })
        });
        Self(streams.collect())
    }

    /// `None` for a timer or a visitor.
    #[inline]
    pub fn get(&self, stream: u32) -> Option<&InputStream> {
        self.0.get(stream as usize)?.as_ref()
    }

    /// The least watermark of the streams that a declared input type reads.
    pub fn watermark_of(&self, declared: usize, cx: &Context<'_>) -> Micros {
        let streams = self.0.iter().zip(cx.scope.batch.watermarks);
        let own =
            streams.filter(|(stream, _)| stream.as_ref().is_some_and(|it| it.declared == declared));
        micros::from_secs(own.map(|(_, &time)| time).min().unwrap_or(0))
    }
}

impl InputStream {
    /// The message's event time, with the fraction of a second that its column has.
    #[inline]
    pub fn time_of(&self, input: &Input<'_>) -> Result<Micros> {
        self.fine_time.read(input.payload, input.event_time)
    }

    /// Whether the message is a window's result so far, which its final one will repeat.
    #[inline]
    pub fn is_early_result(&self, input: &Input<'_>) -> Result<bool> {
        let Some(position) = self.is_final else { return Ok(false) };
        Ok(matches!(Cells::at(input.payload, position)?, Cell::Bool(false)))
    }

    /// Fails a message that does not fit its type now, and not the timer that would release it.
    pub fn check(&self, input: &Input<'_>, cx: &Context<'_>) -> Result {
        let binding = cx.scope.bindings.inputs[input.stream as usize].as_ref();
        (self.check)(binding.ok_or("the stream has no schema")?, input.payload)
            .map_err(|error| Error::new(ErrorKind::Permanent, error))
    }

    pub fn drops_late_rows(&self) -> bool {
        matches!(self.late, LateRoute::Nowhere)
    }

    /// Sends a late message where the computation says.
    #[cold]
    pub fn set_aside(&self, input: &Input<'_>, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        match self.late {
            LateRoute::Nowhere => out.count_dropped(),
            LateRoute::Host => out.hand_back(LateRow {
                input: cx.input()?.0,
                stream: input.stream,
                id: input.id.to_string(),
                payload: input.payload.to_vec(),
                event_time: input.event_time,
                watermark: cx.watermark().as_secs(),
            }),
            LateRoute::Output(index) => {
                self.check(input, cx)?;
                let late = cx.scope.bindings.outputs[index].0;
                let projection =
                    Projection::new(schema_of(input.stream, cx)?, schema_of(late, cx)?);
                out.emit_row(late, |row| projection.apply(input.payload, row))?;
            }
        }
        Ok(())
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
