//! Avro's binary encoding to values, which borrow from it.

use flow_core::error::Place;
use flow_core::wording::counted;
use flow_core::{Result, bail};

use super::schema::{AvroSchema, Node, Record};
use crate::typed::{Input, Meaning, Value};

impl AvroSchema {
    /// Reads bytes that are one value. `spare` is an empty list, whose memory a record takes over.
    #[inline]
    pub fn decode<'a>(&'a self, mut bytes: &'a [u8], spare: Vec<Value<'a>>) -> Result<Value<'a>> {
        let value = self.decode_next(&mut bytes, spare)?;
        if !bytes.is_empty() {
            bail!(
                "it is damaged, or of another schema: it has {} too many",
                counted(bytes.len(), "byte")
            );
        }
        Ok(value)
    }

    /// The same for the value that they begin with.
    #[inline]
    pub(super) fn decode_next<'a>(
        &'a self,
        bytes: &mut &'a [u8],
        spare: Vec<Value<'a>>,
    ) -> Result<Value<'a>> {
        let mut input = Input::new(bytes);
        let value = match &self.nodes[self.root] {
            Node::Record(record) => self.record(record, &mut input, spare),
            _ => self.value(self.root, &mut input),
        };
        *bytes = input.rest;
        value
    }

    #[inline]
    fn record<'a>(
        &'a self,
        record: &'a Record,
        input: &mut Input<'a>,
        mut values: Vec<Value<'a>>,
    ) -> Result<Value<'a>> {
        input.spend(record.fields.len())?;
        values.reserve_exact(record.fields.len());
        for field in &record.fields {
            let value = match &field.absent {
                None => self.value(field.node, input),
                Some((later, default)) => {
                    input.within(default, |input| later.value(field.node, input))
                }
            };
            values.push(value.at(|| format!("field `{}`", field.names[0]))?);
        }
        Ok(Value::Struct(record, values))
    }

    fn value<'a>(&'a self, node: usize, input: &mut Input<'a>) -> Result<Value<'a>> {
        let decimal =
            |digits, scale: i64| Ok(Meaning::Decimal { scale: scale.try_into()? }.of_bytes(digits));
        match &self.nodes[node] {
            Node::Null => Ok(Value::Null),
            Node::Int(meaning) | Node::Long(meaning) => Ok(meaning.of_int64(input.zigzag()?)),
            Node::Double => Ok(Value::Double(f64::from_le_bytes(input.array()?))),
            Node::Text(Meaning::Json) => Ok(Value::Json(sized(input)?)),
            Node::Text(_) => Ok(Value::Bytes(sized(input)?)),
            Node::Boolean => match input.array()? {
                [flag @ (0 | 1)] => Ok(Value::Bool(flag == 1)),
                _ => bail!("it is damaged: a boolean is neither true nor false"),
            },
            Node::Float => Ok(Value::Float(f32::from_le_bytes(input.array()?))),
            Node::Bytes { size: Some(size), meaning, .. } => {
                Ok(meaning.of_bytes(input.take(*size as u64)?))
            }
            Node::Bytes { meaning, .. } => Ok(meaning.of_bytes(sized(input)?)),
            Node::BigDecimal => {
                let mut inner = Input::new(sized(input)?);
                decimal(sized(&mut inner)?, inner.zigzag()?)
            }
            Node::ScaledDecimal => {
                let scale = input.zigzag()?;
                decimal(sized(input)?, scale)
            }
            Node::Enum(symbols) => Ok(Value::Bytes(chosen(symbols, input)?.as_bytes())),
            Node::Union(branches) => {
                input.nested(|input| self.value(*chosen(branches, input)?, input))
            }
            Node::Array(item) => blocks(input, |input| self.value(*item, input)).map(Value::List),
            Node::Map(item) => blocks(input, |input| {
                Ok(Value::entry(Value::Bytes(sized(input)?), self.value(*item, input)?))
            })
            .map(Value::Map),
            Node::Record(record) => input.nested(|input| self.record(record, input, Vec::new())),
        }
    }
}

#[inline]
pub(super) fn sized<'a>(input: &mut Input<'a>) -> Result<&'a [u8]> {
    let length = input.zigzag()?;
    input.take(length as u64)
}

#[inline]
fn chosen<'c, T>(choices: &'c [T], input: &mut Input<'_>) -> Result<&'c T> {
    let index = input.zigzag()?;
    let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
    Ok(chosen.ok_or_else(|| {
        format!("it is damaged: there is no choice {index} among {}", choices.len())
    })?)
}

/// The items of an array or a map. A count may lie, so nothing is reserved by it.
pub(super) fn blocks<'a, T>(
    input: &mut Input<'a>,
    mut item: impl FnMut(&mut Input<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    input.nested(|input| {
        let mut items = Vec::new();
        loop {
            let count = input.zigzag()?;
            match count {
                0 => return Ok(items),
                // The size of the block, in bytes.
                ..0 => _ = input.zigzag()?,
                _ => {}
            }
            input.spend(count.unsigned_abs().try_into()?)?;
            for _ in 0..count.unsigned_abs() {
                items.push(item(input)?);
            }
        }
    })
}
