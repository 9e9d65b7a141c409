//! Messages that wait for the watermark, as ordering and joins keep them.

use smallvec::SmallVec;

use super::columns::{Columns, untyped_inputs};
use super::{Head, Lane, Timeline};
use crate::collections::Untyped;
use crate::function::Context;
use crate::operators::inputs::{Inputs, schema_of};
use crate::operators::micros::{Micros, SECOND};
use crate::operators::readable::instant;
use crate::operators::{Late, Site, shape};
use crate::schema::ReadableRow;
use crate::seam::{Delivered, Input, MessageId};
use crate::yson::{self, Map, Yson};
use crate::{Result, varint};

pub(in crate::operators) fn readable(stored: Untyped) -> Result<Map> {
    let head: Head = stored.header.parse()?;
    let inputs = untyped_inputs(head.columns.text(&[])?)?;
    let mut waiting = Vec::new();
    for (place, value) in stored.entries {
        let (_, time, _): (Lane, Micros, u64) = place.parse()?;
        let mut entry = Map::from_iter([("time", instant(time))]);
        // A timer of `in_order` has no value.
        if let Yson::String(value) = value
            && !value.is_empty()
        {
            let (place, _, payload) = split_parts(&value)?;
            let (stream, schema) = inputs.get(place).ok_or("a waiting row is of no input")?;
            let row = yson::to_binary(&ReadableRow(schema, payload).for_yson())?;
            entry.insert("stream", stream.as_str());
            entry.insert("row", yson::from_slice::<Yson>(&row)?);
        }
        waiting.push(entry);
    }
    Ok(Map::from_iter([
        ("operator", Yson::from(head.shape.as_str())),
        ("waiting", waiting.into_iter().collect()),
    ]))
}

/// How one job keeps them.
pub struct Waiting {
    pub inputs: Inputs,
    shape: String,
    columns: Columns,
}

/// A message that arrives or has waited.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// Its index in the contract.
    pub stream: u32,
    pub payload: &'a [u8],
    /// Its id and its system time, if those were kept.
    header: &'a [u8],
}

/// A stored row is its input's place, the length of its header, the header and the payload.
fn join_parts(place: usize, header: &[u8], payload: &[u8]) -> Vec<u8> {
    let mut value = Vec::with_capacity(header.len() + payload.len() + 2);
    varint::write(&mut value, place as u64);
    varint::write(&mut value, header.len() as u64);
    value.extend_from_slice(header);
    value.extend_from_slice(payload);
    value
}

fn split_parts(mut value: &[u8]) -> Result<(usize, &[u8], &[u8])> {
    let mut split = || {
        let place = varint::read(&mut value)? as usize;
        let length = varint::read(&mut value)? as usize;
        Some((place, value.split_off(..length)?, value))
    };
    Ok(split().ok_or("a waiting row is damaged")?)
}

const NUMBER_ID: u8 = 0;
const TEXT_ID: u8 = 1;

impl<'a> Row<'a> {
    #[inline]
    pub fn new(stream: u32, payload: &'a [u8]) -> Self {
        Self { stream, payload, header: &[] }
    }

    pub fn of(input: &Input<'a>) -> Self {
        Self { stream: input.stream, payload: input.payload, header: &[] }
    }

    /// What a dead letter needs of it.
    pub fn describe(&self, time: Micros, cx: &Context<'_>) -> Result<Delivered> {
        Ok(Delivered {
            stream: self.stream,
            id: self.as_input(0, time).ok().map(|input| input.id.to_string()),
            event_time: (time / SECOND) as u64,
            row: ReadableRow(schema_of(self.stream, cx)?, self.payload).to_string(),
        })
    }

    /// A header that [`as_input`](Self::as_input) reads.
    pub fn header_of(input: &Input<'_>) -> SmallVec<[u8; 32]> {
        let mut header = SmallVec::from_slice(&input.system_time.to_le_bytes());
        match input.id {
            MessageId::Number(halves) => {
                header.push(NUMBER_ID);
                header.extend_from_slice(halves.map(u64::to_le_bytes).as_flattened());
            }
            MessageId::Text(text) => {
                header.push(TEXT_ID);
                header.extend_from_slice(text);
            }
        }
        header
    }

    /// The message as it arrived, if it was kept with a header.
    pub fn as_input(&self, key: u32, time: Micros) -> Result<Input<'a>> {
        const DAMAGED: &str = "a waiting row's id is damaged";
        let (system_time, id) = self.header.split_first_chunk().ok_or(DAMAGED)?;
        let id = match id.split_first() {
            Some((&TEXT_ID, text)) => MessageId::Text(text),
            Some((&NUMBER_ID, number)) => match number.as_chunks() {
                (&[root, path], []) => MessageId::Number([root, path].map(u64::from_le_bytes)),
                _ => return Err(DAMAGED.into()),
            },
            _ => return Err(DAMAGED.into()),
        };
        Ok(Input {
            stream: self.stream,
            key,
            id,
            event_time: (time / SECOND) as u64,
            system_time: u64::from_le_bytes(*system_time),
            trigger: 0,
            payload: self.payload,
        })
    }
}

impl Waiting {
    pub fn new(site: &Site<'_>, shape: String, late: &[Late]) -> Result<Self> {
        let columns = Columns::of(site.contract)?;
        Ok(Self { inputs: Inputs::new(site, late), shape, columns })
    }

    /// Checks that the code can go on from a stored value.
    pub fn check_state(&self, stored: &[u8]) -> Result {
        shape::check_root(stored, &self.shape)?;
        let head: Head = yson::from_slice(shape::first_item(stored)?)?;
        let columns = head.columns.text(&[])?;
        if columns != self.columns.text {
            self.columns.conversions_from(columns)?;
        }
        Ok(())
    }

    /// The current key's state, with its rows in the present columns.
    pub(in crate::operators) fn open<'cx>(&self, cx: &Context<'cx>) -> Result<Timeline<'cx>> {
        let mut timeline = Timeline::open(0, cx)?;
        let kept = cx.scope.batch.state.input_descriptions(cx.scope.bindings.states[0]);
        let head = timeline.head();
        if head.shape.is_empty() {
            head.shape.clone_from(&self.shape);
            head.columns = self.columns.description(kept);
        }
        shape::check(&head.shape, &self.shape)?;
        if head.columns.text(kept)? != self.columns.text {
            self.convert(&mut timeline, kept)?;
        }
        Ok(timeline)
    }

    /// Keeps the current message.
    pub(in crate::operators) fn keep(
        &self,
        timeline: &mut Timeline<'_>,
        (lane, time): (Lane, Micros),
        header: &[u8],
        cx: &Context<'_>,
    ) -> Result {
        let (_, input) = cx.input()?;
        let value = join_parts(self.columns.place_of(input.stream)?, header, input.payload);
        timeline.push(lane, time, value)
    }

    pub fn row<'a>(&self, value: &'a [u8]) -> Result<Row<'a>> {
        let (place, header, payload) = split_parts(value)?;
        Ok(Row { stream: self.columns.stream_at(place)?, payload, header })
    }

    #[cold]
    fn convert(&self, timeline: &mut Timeline<'_>, kept: &[String]) -> Result {
        let conversions = self.columns.conversions_from(timeline.head().columns.text(kept)?)?;
        for (at, mut value) in timeline.take_all()? {
            if !value.is_empty() {
                let (place, header, old) = split_parts(&value)?;
                let conversion = conversions.get(place).ok_or("a waiting row is of no input")?;
                let mut payload = Vec::new();
                conversion.projection.apply(old, &mut payload)?;
                value = join_parts(conversion.place, header, &payload).into();
            }
            timeline.insert(at, value)?;
        }
        timeline.head().columns = self.columns.description(kept);
        Ok(())
    }
}
