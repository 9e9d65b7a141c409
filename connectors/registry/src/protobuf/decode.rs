//! Protobuf's wire format to values, which borrow from it.

use flow_core::error::Place;
use flow_core::{Result, bail};
use flow_formats::typed::{Input, Value};
use prost_types::field_descriptor_proto::Type as Declared;

use super::schema::{Field, Kind, Message, ProtoSchema};

pub(super) const VARINT: u64 = 0;
pub(super) const EIGHT_BYTES: u64 = 1;
pub(super) const SIZED: u64 = 2;
pub(super) const FOUR_BYTES: u64 = 5;

impl ProtoSchema {
    /// Reads the path that chooses a message, and then that. `spare` is an empty list to take over.
    pub fn decode<'a>(&'a self, body: &'a [u8], spare: Vec<Value<'a>>) -> Result<Value<'a>> {
        let mut input = Input::new(body);
        let message = self.chosen(&mut input)?;
        let mut values = spare;
        self.fill(message, &mut values, &mut input)?;
        Ok(self.finish(message, values))
    }

    /// A path of no steps stands for the first message.
    fn chosen(&self, input: &mut Input<'_>) -> Result<&Message> {
        let step = |among: &[usize], index: i64| -> Result<&Message> {
            let index = usize::try_from(index).ok().and_then(|index| among.get(index));
            Ok(&self.messages
                [*index.ok_or("it is damaged: it names a message that its schema lacks")?])
        };
        let steps = input.zigzag()?;
        let mut message = step(&self.top, if steps == 0 { 0 } else { input.zigzag()? })?;
        for _ in 1..steps.unsigned_abs() {
            message = step(&message.nested, input.zigzag()?)?;
        }
        Ok(message)
    }

    /// A message that comes twice is merged, so `values` may have an earlier part of it.
    fn fill<'a>(
        &'a self,
        message: &'a Message,
        values: &mut Vec<Value<'a>>,
        input: &mut Input<'a>,
    ) -> Result {
        if values.is_empty() {
            input.spend(message.fields.len() + 1)?;
            values.extend(message.fields.iter().map(Field::unset));
        }
        while !input.rest.is_empty() {
            let tag = input.varint()?;
            let number @ 1.. = u32::try_from(tag >> 3).unwrap_or(0) else {
                bail!("it is damaged: a field has no number")
            };
            let Ok(place) = message.numbers.binary_search_by_key(&number, |&(own, _)| own) else {
                skip(tag & 7, input)?;
                continue;
            };
            let index = message.numbers[place].1;
            let field = &message.fields[index];
            self.read_field(field, tag & 7, &mut values[index], input)
                .at(|| format!("field `{}`", field.names[0]))?;
            if field.oneof.is_some() {
                let rivals = message
                    .fields
                    .iter()
                    .zip(&mut *values)
                    .filter(|(own, _)| own.oneof == field.oneof && own.number != number);
                rivals.for_each(|(_, value)| *value = Value::Null);
            }
        }
        Ok(())
    }

    fn read_field<'a>(
        &'a self,
        field: &'a Field,
        wire: u64,
        value: &mut Value<'a>,
        input: &mut Input<'a>,
    ) -> Result {
        let is_packed = field.is_repeated && wire == SIZED && field.kind.wire() != SIZED;
        if wire != field.kind.wire() && !is_packed {
            bail!("it is damaged, or of another schema: it is not of the type that is declared");
        }
        match (&field.kind, value) {
            (_, Value::List(items)) if is_packed => within_sized(input, |input| {
                while !input.rest.is_empty() {
                    input.spend(1)?;
                    items.push(field.kind.single(input)?);
                }
                Ok(())
            }),
            (&Kind::Message(index), value) => {
                let message = &self.messages[index];
                let mut values = if let Value::Struct(_, earlier) = value {
                    std::mem::take(earlier)
                } else {
                    Vec::new()
                };
                within_sized(input, |input| self.fill(message, &mut values, input))?;
                match value {
                    Value::List(items) => items.push(self.finish(message, values)),
                    value => *value = Value::Struct(message, values),
                }
                Ok(())
            }
            (kind, Value::List(items)) => {
                input.spend(1).and_then(|()| kind.single(input)).map(|item| items.push(item))
            }
            (kind, value) => kind.single(input).map(|own| *value = own),
        }
    }

    /// Once no more of a message can come, it may turn out to be a single value, and a list a map.
    fn finish<'a>(&'a self, message: &'a Message, mut values: Vec<Value<'a>>) -> Value<'a> {
        for (field, value) in message.fields.iter().zip(&mut values) {
            let Kind::Message(index) = field.kind else { continue };
            let inner = &self.messages[index];
            *value = match std::mem::replace(value, Value::Null) {
                Value::Struct(_, values) => self.finish(inner, values),
                Value::List(entries) if inner.is_map_entry => Value::Map(entries),
                other => other,
            };
        }
        match message.well_known {
            Some(known) => known.value_of(values),
            None => Value::Struct(message, values),
        }
    }
}

fn sized<'a>(input: &mut Input<'a>) -> Result<&'a [u8]> {
    let length = input.varint()?;
    input.take(length)
}

fn within_sized<'a>(input: &mut Input<'a>, read: impl FnOnce(&mut Input<'a>) -> Result) -> Result {
    let bytes = sized(input)?;
    input.within(bytes, read)
}

fn skip(wire: u64, input: &mut Input<'_>) -> Result {
    match wire {
        VARINT => input.varint().map(drop),
        EIGHT_BYTES => input.take(8).map(drop),
        SIZED => sized(input).map(drop),
        FOUR_BYTES => input.take(4).map(drop),
        _ => bail!("it is damaged, or has a group, which is not read"),
    }
}

impl Field {
    fn unset(&self) -> Value<'_> {
        use Declared::*;
        let default = self.default.as_deref();
        let parsed = |value: Option<Value<'static>>| {
            value.unwrap_or(Value::Unreadable("its default is no number"))
        };
        let number = default.unwrap_or("0");
        match &self.kind {
            _ if self.is_repeated => Value::List(Vec::new()),
            _ if self.has_presence => Value::Null,
            Kind::Message(_) => Value::Null,
            Kind::Enum(values) => Value::Bytes(
                default.or(values.first().map(|(_, name)| &**name)).unwrap_or_default().as_bytes(),
            ),
            Kind::Scalar(Bytes) if number.contains('\\') => {
                Value::Unreadable("a default of bytes that has escapes is not read")
            }
            Kind::Scalar(String | Bytes) => Value::Bytes(default.unwrap_or_default().as_bytes()),
            Kind::Scalar(Bool) => Value::Bool(default == Some("true")),
            Kind::Scalar(Float) => parsed(number.parse().ok().map(Value::Float)),
            Kind::Scalar(Double) => parsed(number.parse().ok().map(Value::Double)),
            Kind::Scalar(Uint64 | Fixed64) => parsed(number.parse().ok().map(Value::Unsigned)),
            Kind::Scalar(_) => parsed(number.parse().ok().map(Value::Integer)),
        }
    }
}

impl Kind {
    fn wire(&self) -> u64 {
        use Declared::*;
        match self {
            Self::Message(_) | Self::Scalar(String | Bytes) => SIZED,
            Self::Scalar(Double | Fixed64 | Sfixed64) => EIGHT_BYTES,
            Self::Scalar(Float | Fixed32 | Sfixed32) => FOUR_BYTES,
            Self::Scalar(_) | Self::Enum(_) => VARINT,
        }
    }

    /// A value of an enum that has no name is its number.
    fn single<'a>(&'a self, input: &mut Input<'a>) -> Result<Value<'a>> {
        use Declared::*;
        Ok(match self {
            Self::Enum(values) => {
                let number = input.varint()? as i32;
                let named = values.iter().find(|(own, _)| *own == number);
                named.map_or(Value::Integer(number.into()), |(_, name)| {
                    Value::Bytes(name.as_bytes())
                })
            }
            Self::Message(_) | Self::Scalar(String | Bytes) => Value::Bytes(sized(input)?),
            Self::Scalar(Double) => Value::Double(f64::from_le_bytes(input.array()?)),
            Self::Scalar(Float) => Value::Float(f32::from_le_bytes(input.array()?)),
            Self::Scalar(Fixed64) => Value::Unsigned(u64::from_le_bytes(input.array()?)),
            Self::Scalar(Sfixed64) => Value::Integer(i64::from_le_bytes(input.array()?)),
            Self::Scalar(Fixed32) => Value::Integer(u32::from_le_bytes(input.array()?).into()),
            Self::Scalar(Sfixed32) => Value::Integer(i32::from_le_bytes(input.array()?).into()),
            Self::Scalar(Bool) => Value::Bool(input.varint()? != 0),
            Self::Scalar(Uint64) => Value::Unsigned(input.varint()?),
            Self::Scalar(Uint32) => Value::Integer((input.varint()? as u32).into()),
            Self::Scalar(Int32) => Value::Integer((input.varint()? as i32).into()),
            Self::Scalar(Sint32 | Sint64) => Value::Integer(input.zigzag()?),
            Self::Scalar(_) => Value::Integer(input.varint()? as i64),
        })
    }
}
