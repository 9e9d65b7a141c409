//! JSON and YSON values to cells, led by the column's type.

use std::fmt;

use flow_core::record::{Encoder, FlowType};
use flow_core::row::Cell;
use flow_core::schema::{Column, Type, Wire};
use flow_core::yson::{Map, Yson};
use flow_core::{Result, bail};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Error as _, IgnoredAny};

use super::names::Name;
use super::spelling::{write_integer, write_spelled};

/// Reads one value and writes it as `ty` holds it.
pub(super) struct Value<'v, 'o> {
    pub ty: &'v Type,
    pub out: &'v mut Encoder<'o>,
    pub syntax: Syntax,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    /// Its integers have a sign of their own, and its times are integers.
    Yson,
}

/// A null in YSON.
const ENTITY: &[u8] = b"#";

/// Writes a value that is given as text. `decimal_comma` says that the file may write `1,5`.
#[inline]
pub(super) fn write_text(
    bytes: &[u8],
    ty: &Type,
    decimal_comma: bool,
    out: &mut Encoder<'_>,
) -> Result {
    if matches!(ty.required(), Type::String | Type::Utf8 | Type::Json) {
        return out.scalar(Cell::String(bytes), ty);
    }

    let text =
        str::from_utf8(bytes).map_err(|_| "the value is not UTF-8; save the file as UTF-8")?;
    let text = text.trim();
    match ty.wire() {
        Wire::Any if serde_json::from_str::<IgnoredAny>(text).is_err() => text.encode(ty, out),
        Wire::Any | Wire::Composite => write_json(text, ty, out).map_err(|error| {
            format!("expected {} as JSON: {}", ty.required(), json_message(&error)).into()
        }),
        _ => write_spelled(text, ty, decimal_comma, out),
    }
}

fn write_json(text: &str, ty: &Type, out: &mut Encoder<'_>) -> serde_json::Result<()> {
    let mut json = serde_json::Deserializer::from_str(text);
    Value { ty, out, syntax: Syntax::Json }.deserialize(&mut json)?;
    json.end()
}

/// The message without its position, which counts lines within the record.
pub(super) fn json_message(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message).to_owned()
}

/// JSON as YTsaurus reads it: integers are signed where they fit, and `$attributes` are attributes.
fn from_json(value: Yson) -> Yson {
    match value {
        Yson::Uint(number) => i64::try_from(number).map_or(value, Yson::Int),
        Yson::List(items) => items.into_iter().map(from_json).collect(),
        Yson::Map(map) => match as_attributed(&map) {
            Some((attributes, inner)) => {
                Yson::Attributed(map_from_json(attributes), Box::new(from_json(inner.clone())))
            }
            None => Yson::Map(map_from_json(&map)),
        },
        other => other,
    }
}

fn map_from_json(map: &Map) -> Map {
    Map::from_iter(map.iter().map(|(key, value)| (key, from_json(value.clone()))))
}

/// The attributes and the value, if the map holds just those.
fn as_attributed(map: &Map) -> Option<(&Map, &Yson)> {
    let attributes = map.get("$attributes")?.as_map()?;
    let value = map.get("$value")?;
    (map.iter().len() == 2).then_some((attributes, value))
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.ty.required() {
            Type::Any => {
                let value = Yson::deserialize(deserializer)?;
                let value = match self.syntax {
                    Syntax::Json => from_json(value),
                    Syntax::Yson => value,
                };
                value.encode(self.ty, self.out).map_err(D::Error::custom)
            }
            Type::Optional(_) => deserializer.deserialize_option(self),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'v, 'o> Value<'v, 'o> {
    fn scalar(self, cell: Cell<'_>) -> Result {
        const EXACT: f64 = (1u64 << 53) as f64;
        let ty = self.ty;
        match (cell, cell.integer(), ty.wire()) {
            (Cell::Null, ..)
            | (Cell::Bool(_), _, Wire::Bool)
            | (Cell::Double(_), _, Wire::Double) => self.out.scalar(cell, ty),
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

    fn items<'de, 't, A: de::SeqAccess<'de>>(
        self,
        mut items: A,
        types: impl IntoIterator<Item = &'t Type>,
    ) -> Result<(), A::Error> {
        let syntax = self.syntax;
        self.out.list(self.ty, |list| {
            for ty in types {
                if list.item(|out| items.next_element_seed(Value { ty, out, syntax }))?.is_none() {
                    break;
                }
            }
            Ok(())
        })
    }

    fn members<'de, A: de::MapAccess<'de>>(
        self,
        mut entries: A,
        members: &[Column],
    ) -> Result<(), A::Error> {
        let mut values = vec![ENTITY.to_vec(); members.len()];
        while let Some(found) = entries.next_key_seed(Name { columns: members, likely: 0 })? {
            let Some(index) = found else {
                entries.next_value::<IgnoredAny>()?;
                continue;
            };
            values[index].clear();
            entries.next_value_seed(Value {
                ty: &members[index].ty,
                out: &mut Encoder::nested(&mut values[index]),
                syntax: self.syntax,
            })?;
        }

        for (member, value) in members.iter().zip(&values) {
            if value == ENTITY && !member.ty.is_optional() {
                let problem = format!("its member `{}` needs a value", member.name);
                return Err(A::Error::custom(problem));
            }
        }

        self.out.list(self.ty, |list| {
            for value in &values {
                list.item(|out| out.scalar(Cell::Any(value), &Type::Any))
                    .map_err(A::Error::custom)?;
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
        let syntax = self.syntax;
        let write_pair = |pair: &mut Encoder<'_>, key: &str, entries: &mut A| {
            pair.item(|out| write_text(key.as_bytes(), key_type, false, out))
                .map_err(A::Error::custom)?;
            pair.item(|out| entries.next_value_seed(Value { ty, out, syntax }))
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
        let syntax = self.syntax;
        self.out.list(self.ty, |list| list.item(|out| Value { ty, out, syntax }.deserialize(inner)))
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.visit_bytes(text.as_bytes())
    }

    #[inline]
    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<(), E> {
        match self.ty.required() {
            Type::String | Type::Utf8 => self.out.scalar(Cell::String(bytes), self.ty),
            Type::Uuid if bytes.len() == 16 => self.out.scalar(Cell::String(bytes), self.ty),
            ty if ty.wire() == Wire::Composite => self.scalar(Cell::String(bytes)),
            _ => write_text(bytes, self.ty, false, self.out),
        }
        .map_err(E::custom)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        match self.ty.required() {
            Type::List(item) => self.items(items, std::iter::repeat(&**item)),
            Type::Tuple(types) => self.items(items, types),
            Type::Struct(members) => self.items(items, members.iter().map(|member| &member.ty)),
            Type::Dict(key, value) => {
                let pair = Type::Tuple(vec![(**key).clone(), (**value).clone()]);
                self.items(items, std::iter::repeat(&pair))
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
