//! Options, lists, maps, and values kept as YSON.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

use serde::{Deserialize, Serialize};

use super::scalars::{bytes_of, mismatch, scalar_of};
use super::{Encoder, FlowType};
use crate::row::Cell;
use crate::schema::{TimeScale, Type, Wire};
use crate::yson::{self, Format, Scalar, Yson};
use crate::{Result, bail};

pub(super) fn yson_of<'a>(cell: Cell<'a>, expected: &str) -> Result<&'a [u8]> {
    cell.yson().filter(|_| !cell.is_null()).ok_or_else(|| mismatch(expected, cell))
}

impl<'a, T: FlowType<'a>> FlowType<'a> for Option<T> {
    const NEEDS_SCALE: bool = T::NEEDS_SCALE;
    const TIME_SCALE: Option<TimeScale> = T::TIME_SCALE;
    const KIND: Option<&'static str> = T::KIND;

    fn column_type() -> Type {
        Type::Optional(Box::new(T::column_type()))
    }

    #[inline]
    fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self> {
        let ty = ty.required();
        if cell.is_null() {
            return Ok(None);
        }
        if !ty.is_optional() {
            return T::decode(cell, ty).map(Some);
        }
        // An option of an option is a list of one, so that the two nulls differ.
        let mut value = None;
        yson::for_each_item(yson_of(cell, "a list")?, |item| {
            T::decode(Cell::Any(item), ty).map(|item| value = Some(item))
        })?;
        Ok(value)
    }

    #[inline]
    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
        match (self, ty.required()) {
            (None, _) => out.scalar(Cell::Null, ty),
            (Some(value), inner @ Type::Optional(_)) => {
                out.list(ty, |list| list.item(|out| value.encode(inner, out)))
            }
            (Some(value), inner) => value.encode(inner, out),
        }
    }
}

fn item_type(ty: &Type) -> &Type {
    match ty.required() {
        Type::List(item) => item,
        _ => &Type::Any,
    }
}

impl<'a, T: FlowType<'a>> FlowType<'a> for Vec<T> {
    const NEEDS_SCALE: bool = T::NEEDS_SCALE;
    const TIME_SCALE: Option<TimeScale> = T::TIME_SCALE;

    fn column_type() -> Type {
        if T::BYTES.is_some() { Type::String } else { Type::List(Box::new(T::column_type())) }
    }

    fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self> {
        if let Some(bytes) = T::BYTES {
            return bytes_of(cell).map(bytes.from);
        }
        let mut items = Vec::new();
        yson::for_each_item(yson_of(cell, "a list")?, |item| {
            T::decode(Cell::Any(item), item_type(ty)).map(|item| items.push(item))
        })?;
        Ok(items)
    }

    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
        if let Some(bytes) = T::BYTES {
            return out.scalar(Cell::String((bytes.to)(self)), ty);
        }
        out.list(ty, |list| {
            for item in self {
                list.item(|out| item.encode(item_type(ty), out))?;
            }
            Ok(())
        })
    }
}

/// A dict is a list of pairs. Under `any`, text keys make a map, as other SDKs write it.
fn entry_types<'a, 't, K: FlowType<'a>>(ty: &'t Type) -> (&'t Type, &'t Type, bool) {
    match ty.required() {
        Type::Dict(key, value) => (key, value, false),
        _ => (&Type::Any, &Type::Any, matches!(K::column_type(), Type::Utf8 | Type::String)),
    }
}

fn decode_entries<'a, K: FlowType<'a>, V: FlowType<'a>, M: Default + Extend<(K, V)>>(
    cell: Cell<'a>,
    ty: &Type,
) -> Result<M> {
    let raw = yson_of(cell, "a map")?;
    let (key_type, value_type, as_map) = entry_types::<K>(ty);
    let mut entries = M::default();
    let mut add = |key, value| {
        entries.extend([(
            K::decode(Cell::Any(key), key_type)?,
            V::decode(Cell::Any(value), value_type)?,
        )]);
        Ok(())
    };
    if as_map {
        yson::for_each_entry(raw, add)?;
        return Ok(entries);
    }

    yson::for_each_item(raw, |pair| {
        let mut parts = smallvec::SmallVec::<[_; 2]>::new();
        yson::for_each_item(pair, |part| {
            parts.push(part);
            Ok(())
        })?;
        let [key, value] = parts[..] else { bail!("an entry of a dict must be a key and a value") };
        add(key, value)
    })?;
    Ok(entries)
}

fn encode_entries<'a, 'v, K: FlowType<'a> + 'v, V: FlowType<'a> + 'v>(
    entries: impl Iterator<Item = (&'v K, &'v V)>,
    ty: &Type,
    out: &mut Encoder<'_>,
) -> Result {
    let (key_type, value_type, as_map) = entry_types::<K>(ty);
    let mut encoded = Vec::new();
    for (key, value) in entries {
        let mut bytes = Vec::new();
        key.encode(key_type, &mut Encoder::nested(&mut bytes))?;
        encoded.push((bytes, value));
    }

    // A hash map's order would make equal messages differ, which Swift computations forbid.
    encoded.sort_by(|a, b| match (yson::scalar(&a.0), yson::scalar(&b.0)) {
        (Ok(Some(Scalar::String(a))), Ok(Some(Scalar::String(b)))) => a.cmp(&b),
        (Ok(Some(Scalar::Int(a))), Ok(Some(Scalar::Int(b)))) => a.cmp(&b),
        (Ok(Some(Scalar::Uint(a))), Ok(Some(Scalar::Uint(b)))) => a.cmp(&b),
        _ => a.0.cmp(&b.0),
    });
    let write = |out: &mut Encoder<'_>| {
        for (key, value) in &encoded {
            let entry = |out: &mut Encoder<'_>| {
                out.buffer().extend_from_slice(key);
                out.buffer().push(if as_map { b'=' } else { b';' });
                out.item(|out| value.encode(value_type, out))
            };
            if as_map {
                entry(out)?;
            } else {
                out.item(|out| out.list(ty, entry))?;
            }
        }
        Ok(())
    };
    if as_map { out.map(ty, write) } else { out.list(ty, write) }
}

macro_rules! maps {
    ($([$($bounds:tt)*] $map:ty),*) => {$(
        impl<'a, V: FlowType<'a>, $($bounds)*> FlowType<'a> for $map {
            const NEEDS_SCALE: bool = K::NEEDS_SCALE || V::NEEDS_SCALE;
            const TIME_SCALE: Option<TimeScale> = V::TIME_SCALE;

            fn column_type() -> Type {
                Type::Dict(Box::new(K::column_type()), Box::new(V::column_type()))
            }

            fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self> {
                decode_entries(cell, ty)
            }

            fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
                encode_entries(self.iter(), ty, out)
            }
        }
    )*};
}

maps! {
    [K: FlowType<'a> + Ord] BTreeMap<K, V>,
    [K: FlowType<'a> + Eq + Hash, S: BuildHasher + Default] HashMap<K, V, S>
}

impl<'a> FlowType<'a> for Yson {
    fn column_type() -> Type {
        Type::Any
    }

    fn decode(cell: Cell<'a>, _: &Type) -> Result<Self> {
        if let Some(raw) = cell.yson() {
            return Ok(yson::from_slice(raw)?);
        }
        Ok(match scalar_of(cell)? {
            Scalar::Entity => Self::Entity,
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::Int(value) => Self::Int(value),
            Scalar::Uint(value) => Self::Uint(value),
            Scalar::Double(value) => Self::Double(value),
            Scalar::String(bytes) => Self::String(bytes.into_owned()),
        })
    }

    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
        match (self, ty.wire()) {
            (Self::Entity, _) => out.scalar(Cell::Null, ty),
            (Self::Bool(value), _) => value.encode(ty, out),
            (Self::Int(value), _) => value.encode(ty, out),
            (Self::Uint(value), _) => value.encode(ty, out),
            (Self::Double(value), _) => value.encode(ty, out),
            (Self::String(bytes), _) => bytes.encode(ty, out),
            (_, Wire::Any | Wire::Composite) => {
                out.yson(ty, |inner| Ok(yson::append(inner.buffer(), self, Format::Binary)?))
            }
            _ => bail!("expected {}, found a list or a map", ty.required()),
        }
    }
}

/// Reads a `#[column(yson)]` field.
pub fn decode_serde<'a, T: Deserialize<'a>>(cell: Cell<'a>, ty: &Type) -> Result<T> {
    let Some(raw) = cell.yson().or(cell.is_null().then_some(b"#")) else {
        bail!("expected YSON, found {cell} in a column of type {ty}");
    };
    yson::from_slice(raw).map_err(|error| error.message().into())
}

/// Writes a `#[column(yson)]` field.
pub fn encode_serde<T: Serialize>(value: &T, ty: &Type, out: &mut Encoder<'_>) -> Result {
    match yson::to_binary(value)?.as_slice() {
        b"#" => out.scalar(Cell::Null, ty),
        raw => out.yson(ty, |inner| {
            inner.buffer().extend_from_slice(raw);
            Ok(())
        }),
    }
}
