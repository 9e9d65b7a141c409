//! JSON and YSON values to cells, led by the column's type.

use std::fmt;

use flow_core::decimal::Number;
use flow_core::error::Place;
use flow_core::record::{Encoder, FlowType};
use flow_core::row::Cell;
use flow_core::schema::{Column, Hints, Notation, TimeScale, Type, Wire};
use flow_core::yson::{self, Yson};
use flow_core::{Result, bail};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer as _, Error as _, IgnoredAny};
use serde_json::value::RawValue;

use super::any::parse_json;
use super::decimals::{from_double, is_encoded, is_too_long_for_double, write_decimal};
use super::paths::has_paths;
use super::spelling::{write_integer, write_spelled};
use super::syntax::{Syntax, json_message};
use super::time_numbers::write_bare;
use super::times::write_time;

/// Reads one value and writes it as `ty` holds it.
pub(super) struct Value<'v, 'o> {
    pub ty: &'v Type,
    pub hints: &'v Hints,
    pub out: &'v mut Encoder<'o>,
    pub syntax: Syntax,
}

/// Writes a value that is given as text. `decimal_comma` says that the file may write `1,5`.
#[inline]
pub(super) fn write_text(
    bytes: &[u8],
    ty: &Type,
    hints: &Hints,
    decimal_comma: bool,
    out: &mut Encoder<'_>,
) -> Result {
    let time_notation = hints.notation.as_ref().filter(|_| ty.can_hold_time());
    if time_notation.is_none() && matches!(ty.required(), Type::String | Type::Utf8 | Type::Json) {
        return out.scalar(Cell::String(bytes), ty);
    }

    let text =
        str::from_utf8(bytes).map_err(|_| "the value is not UTF-8; save the file as UTF-8")?;
    if let Some(notation) = time_notation {
        return write_time(text, ty, notation, hints.zone.as_ref(), decimal_comma, out);
    }

    let text = text.trim();
    match ty.wire() {
        Wire::Any if serde_json::from_str::<IgnoredAny>(text).is_err() => text.encode(ty, out),
        Wire::Any | Wire::Composite => {
            let value = Value { ty, hints, out, syntax: Syntax::Json };
            value.read(text.as_bytes()).at(|| format!("expected {} as JSON", ty.required()))
        }
        _ => write_spelled(text, ty, hints.zone.as_ref(), decimal_comma, out),
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.ty.required() {
            _ if self.needs_digits() => {
                let raw = <&RawValue>::deserialize(deserializer)?;
                self.keep_digits(raw).map_err(D::Error::custom)
            }
            Type::Struct(members) if has_paths(members) => match self.syntax {
                Syntax::Json => {
                    let raw = <&RawValue>::deserialize(deserializer)?;
                    self.members_by_path(raw.get().as_bytes(), members).map_err(D::Error::custom)
                }
                Syntax::Yson => {
                    let raw = yson::to_binary(&Yson::deserialize(deserializer)?);
                    self.members_by_path(&raw.map_err(D::Error::custom)?, members)
                        .map_err(D::Error::custom)
                }
            },
            Type::Any | Type::Opaque(_) => {
                let value = match self.syntax {
                    Syntax::Json => {
                        let raw = <&RawValue>::deserialize(deserializer)?;
                        parse_json(raw.get()).map_err(D::Error::custom)?
                    }
                    Syntax::Yson => Yson::deserialize(deserializer)?,
                };
                value.encode(self.ty, self.out).map_err(D::Error::custom)
            }
            Type::Optional(_) => deserializer.deserialize_option(self),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'v, 'o> Value<'v, 'o> {
    #[inline]
    pub fn of(column: &'v Column, out: &'v mut Encoder<'o>, syntax: Syntax) -> Self {
        Self { ty: &column.ty, hints: &column.hints, out, syntax }
    }

    /// Reads text that is one whole value.
    pub fn read(self, raw: &[u8]) -> Result {
        match self.syntax {
            Syntax::Json => {
                let mut json = serde_json::Deserializer::from_slice(raw);
                self.deserialize(&mut json).map_err(|error| json_message(&error))?;
                Ok(json.end().map_err(|error| json_message(&error))?)
            }
            Syntax::Yson => {
                yson::from_slice_seed(raw, self).map_err(|error| error.message().into())
            }
        }
    }

    /// Whether it is a time whose field says how files write it.
    #[inline]
    fn has_time_notation(&self) -> bool {
        self.hints.notation.is_some() && self.ty.can_hold_time()
    }

    /// Whether a JSON number must not pass through floating point.
    #[inline]
    fn needs_digits(&self) -> bool {
        self.syntax == Syntax::Json
            && match (self.ty.required(), &self.hints.notation) {
                (Type::Decimal { .. }, _) | (Type::Any, Some(Notation::Digits)) => true,
                (_, Some(Notation::Unit(_))) => self.ty.can_hold_time(),
                _ => false,
            }
    }

    fn keep_digits(self, raw: &RawValue) -> Result {
        let json = raw.get();
        match self.ty.required() {
            Type::Any if is_too_long_for_double(json) => json.encode(self.ty, self.out),
            Type::Any => Self { hints: Hints::none(), ..self }.read(json.as_bytes()),
            _ if json.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => {
                write_text(json.as_bytes(), self.ty, self.hints, false, self.out)
            }
            _ => Ok(raw.deserialize_any(self).map_err(|error| json_message(&error))?),
        }
    }

    fn scalar(self, cell: Cell<'_>) -> Result {
        const EXACT: f64 = (1u64 << 53) as f64;
        let ty = self.ty;
        match (cell, cell.integer(), ty.wire()) {
            (Cell::Null, ..)
            | (Cell::Bool(_), _, Wire::Bool)
            | (Cell::Double(_), _, Wire::Double) => self.out.scalar(cell, ty),
            (_, Some(number), _) if self.has_time_notation() => self.spelled(number),
            (Cell::Double(number), ..) if self.has_time_notation() => self.spelled(number),
            (_, Some(number), _) if matches!(ty.required(), Type::Decimal { .. }) => {
                write_decimal(Number::new(number, 0), ty, self.out)
            }
            (Cell::Double(number), ..) if let Type::Decimal { scale, .. } = *ty.required() => {
                write_decimal(from_double(number, scale)?, ty, self.out)
            }
            (Cell::Double(number), ..)
                if matches!(ty.time_scale(), Some(TimeScale::Seconds | TimeScale::Micros))
                    && number.abs() < EXACT
                    && let Some(number) = Number::parse(&number.to_string()) =>
            {
                write_bare(number, ty, self.out)
            }
            (_, Some(number), Wire::Int | Wire::Uint) if self.syntax == Syntax::Yson => {
                self.out.integer(number, true, ty)
            }
            (_, Some(number), Wire::Int | Wire::Uint) => write_integer(number, ty, self.out),
            (_, Some(number), Wire::Double) => self.out.scalar(Cell::Double(number as f64), ty),
            (_, Some(flag @ (0 | 1)), Wire::Bool) => self.out.scalar(Cell::Bool(flag == 1), ty),
            (Cell::Double(number), _, Wire::Int | Wire::Uint)
                if number.fract() == 0.0 && number.abs() < EXACT =>
            {
                write_integer(number as i128, ty, self.out)
            }
            (Cell::Double(number), _, Wire::Int | Wire::Uint) if number.abs() >= EXACT => {
                bail!(
                    "{number:e} is not exact, or is out of range for {}; write all its digits",
                    ty.required()
                )
            }
            _ => bail!("expected {}, found {cell}", ty.required()),
        }
    }

    fn spelled(self, number: impl fmt::Display) -> Result {
        write_text(number.to_string().as_bytes(), self.ty, self.hints, false, self.out)
    }

    fn items<'de, 't, A: de::SeqAccess<'de>>(
        self,
        mut items: A,
        types: impl IntoIterator<Item = (&'t Type, &'t Hints)>,
    ) -> Result<(), A::Error> {
        let syntax = self.syntax;
        self.out.list(self.ty, |list| {
            for (ty, hints) in types {
                if list
                    .item(|out| items.next_element_seed(Value { ty, hints, out, syntax }))?
                    .is_none()
                {
                    break;
                }
            }
            Ok(())
        })
    }

    /// A dictionary is a list of pairs.
    fn pairs<'de, A: de::MapAccess<'de>>(
        self,
        mut entries: A,
        key_type: &Type,
        ty: &Type,
    ) -> Result<(), A::Error> {
        let Self { hints, syntax, .. } = self;
        let write_pair = |pair: &mut Encoder<'_>, key: &str, entries: &mut A| {
            pair.item(|out| write_text(key.as_bytes(), key_type, Hints::none(), false, out))
                .map_err(A::Error::custom)?;
            pair.item(|out| entries.next_value_seed(Value { ty, hints, out, syntax }))
        };

        self.out.list(self.ty, |list| {
            while let Some(key) = entries.next_key::<String>()? {
                list.item(|out| out.list(ty, |pair| write_pair(pair, &key, &mut entries)))?;
            }
            Ok(())
        })
    }
}

macro_rules! scalars {
    ($($method:ident: $from:ty => $cell:ident),*) => {$(
        #[inline]
        fn $method<E: de::Error>(self, value: $from) -> Result<(), E> {
            self.scalar(Cell::$cell(value)).map_err(E::custom)
        }
    )*};
}

impl<'de> de::Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty.required())
    }

    scalars!(visit_bool: bool => Bool, visit_i64: i64 => Int, visit_u64: u64 => Uint, visit_f64: f64 => Double);

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(Cell::Null).map_err(E::custom)
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.visit_unit()
    }

    /// An option of an option is a list of one.
    fn visit_some<D: de::Deserializer<'de>>(self, inner: D) -> Result<(), D::Error> {
        let ty = self.ty.required();
        let Self { hints, syntax, .. } = self;
        self.out.list(self.ty, |list| {
            list.item(|out| Value { ty, hints, out, syntax }.deserialize(inner))
        })
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.visit_bytes(text.as_bytes())
    }

    #[inline]
    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<(), E> {
        match self.ty.required() {
            Type::String | Type::Utf8 if self.hints.notation.is_none() => {
                self.out.scalar(Cell::String(bytes), self.ty)
            }
            &Type::Decimal { precision, .. }
                if self.syntax == Syntax::Yson && is_encoded(bytes, precision) =>
            {
                self.out.scalar(Cell::String(bytes), self.ty)
            }
            Type::Uuid if bytes.len() == 16 => self.out.scalar(Cell::String(bytes), self.ty),
            ty if ty.wire() == Wire::Composite => self.scalar(Cell::String(bytes)),
            _ => write_text(bytes, self.ty, self.hints, false, self.out),
        }
        .map_err(E::custom)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        let hints = self.hints;
        match self.ty.required() {
            Type::List(item) => self.items(items, std::iter::repeat((&**item, hints))),
            // Only the pair of a dict has hints, which are for its value.
            Type::Tuple(types) => {
                let hints = std::iter::once(Hints::none()).chain(std::iter::repeat(hints));
                self.items(items, types.iter().zip(hints))
            }
            Type::Struct(members) => {
                let types = members.iter().map(|member| (&member.ty, &member.hints));
                self.items(items, types)
            }
            Type::Dict(key, value) => {
                let pair = Type::Tuple(vec![(**key).clone(), (**value).clone()]);
                self.items(items, std::iter::repeat((&pair, hints)))
            }
            // How JSON holds bytes that are not text.
            Type::String | Type::Decimal { .. } => {
                let bytes = Vec::<u8>::deserialize(de::value::SeqAccessDeserializer::new(items))?;
                self.out.scalar(Cell::String(&bytes), self.ty).map_err(A::Error::custom)
            }
            ty => Err(A::Error::custom(format_args!("expected {ty}, found a list"))),
        }
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<(), A::Error> {
        match self.ty.required() {
            Type::Struct(members) => self.members(entries, members),
            Type::Dict(key, value) => self.pairs(entries, key, value),
            ty => Err(A::Error::custom(format_args!("expected {ty}, found a map"))),
        }
    }
}
