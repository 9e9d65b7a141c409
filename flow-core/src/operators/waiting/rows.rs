//! Messages that wait for the watermark, as ordering and joins keep them.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::columns::{Columns, untyped_inputs};
use super::{Lane, Timeline};
use crate::function::{Context, StateMut};
use crate::operators::alarm::Alarm;
use crate::operators::inputs::Inputs;
use crate::operators::micros::{Micros, SECOND};
use crate::operators::readable::instant;
use crate::operators::time_operator::state;
use crate::operators::{Late, Site, shape};
use crate::schema::ReadableRow;
use crate::seam::{Input, MessageId};
use crate::yson::{self, Map, Yson};
use crate::{Result, varint};

/// One key's waiting messages.
#[derive(Serialize, Deserialize)]
pub struct WaitingRows {
    shape: String,
    columns: String,
    pub(in crate::operators) alarm: Alarm,
    /// By lane, the time before which rows have had all their results, though they may be kept.
    pub(in crate::operators) settled: [Micros; 2],
    /// No more input will come.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::operators) has_ended: bool,
    pub(in crate::operators) rows: Timeline,
}

impl WaitingRows {
    pub(in crate::operators) fn readable(&self) -> Result<Map> {
        let inputs = untyped_inputs(&self.columns)?;
        let mut waiting = Vec::new();
        for entry in self.rows.recent()? {
            let (time, value) = entry?;
            let (place, _, payload) = split_parts(value)?;
            let (stream, schema) = inputs.get(place).ok_or("a waiting row is of no input")?;
            let row =
                yson::from_slice(&yson::to_binary(&ReadableRow(schema, payload).for_yson())?)?;
            let stream = Yson::from(stream.as_str());
            waiting.push(Map::from_iter([
                ("stream", stream),
                ("time", instant(time)),
                ("row", row),
            ]));
        }
        Ok(Map::from_iter([
            ("operator", Yson::from(self.shape.as_str())),
            ("waiting", waiting.into_iter().collect()),
            ("more_in", self.rows.pages().collect()),
        ]))
    }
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
    pub fn of(input: &Input<'a>) -> Self {
        Self { stream: input.stream, payload: input.payload, header: &[] }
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
        shape::check_stored(stored, &self.shape)?;
        let stored: WaitingRows = yson::from_slice(stored)?;
        if stored.columns != self.columns.text {
            self.columns.conversions_from(&stored.columns)?;
        }
        Ok(())
    }

    /// The current key's state, with its rows in the present columns.
    pub fn open<'cx>(&self, cx: &Context<'cx>) -> Result<StateMut<'cx, WaitingRows>> {
        let mut state = state::<WaitingRows>(0, cx)?;
        if let Some(waiting) = &mut *state {
            shape::check(&waiting.shape, &self.shape)?;
            if waiting.columns != self.columns.text {
                self.convert(waiting, cx)?;
            }
        }
        Ok(state)
    }

    pub fn empty(&self) -> WaitingRows {
        WaitingRows {
            shape: self.shape.clone(),
            columns: self.columns.text.clone(),
            alarm: Alarm::default(),
            settled: [0; 2],
            has_ended: false,
            rows: Timeline::default(),
        }
    }

    /// Keeps the current message.
    pub fn keep(
        &self,
        rows: &mut Timeline,
        (lane, time): (Lane, Micros),
        header: &[u8],
        cx: &Context<'_>,
    ) -> Result {
        let (_, input) = cx.input()?;
        let value = join_parts(self.columns.place_of(input.stream)?, header, input.payload);
        rows.insert(lane, time, &value, cx)
    }

    pub fn row<'a>(&self, value: &'a [u8]) -> Result<Row<'a>> {
        let (place, header, payload) = split_parts(value)?;
        Ok(Row { stream: self.columns.stream_at(place)?, payload, header })
    }

    #[cold]
    fn convert(&self, waiting: &mut WaitingRows, cx: &Context<'_>) -> Result {
        let conversions = self.columns.conversions_from(&waiting.columns)?;
        let convert = |value: &[u8]| {
            let (place, header, old) = split_parts(value)?;
            let conversion = conversions.get(place).ok_or("a waiting row is of no input")?;
            let mut payload = Vec::new();
            conversion.projection.apply(old, &mut payload)?;
            Ok(join_parts(conversion.place, header, &payload))
        };
        waiting.rows.rewrite(convert, cx)?;
        waiting.columns.clone_from(&self.columns.text);
        Ok(())
    }
}
