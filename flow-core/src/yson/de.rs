//! Serde types straight from bytes, with no tree in between.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeSeed, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::Error;
use super::marker::{self, ATTRIBUTED};
use super::reader::{Items, Reader, Scalar};
use crate::time::parse_duration;
use crate::varint;

type Result<T> = std::result::Result<T, Error>;

/// Reads one value from text or binary YSON.
///
/// Attributes are kept in a [`Yson`](super::Yson) and skipped for other types.
pub fn from_slice<'de, T: Deserialize<'de>>(input: &'de [u8]) -> Result<T> {
    from_slice_seed(input, PhantomData)
}

/// Like [`from_slice`], for a reader with state of its own.
pub fn from_slice_seed<'de, S: DeserializeSeed<'de>>(
    input: &'de [u8],
    seed: S,
) -> Result<S::Value> {
    read(input, seed).map(|(value, _)| value)
}

/// Also gives the values that the type has skipped, in order.
#[inline]
pub(super) fn read<'de, S: DeserializeSeed<'de>>(
    input: &'de [u8],
    seed: S,
) -> Result<(S::Value, Vec<&'de [u8]>)> {
    let mut deserializer = Deserializer(Reader::new(input), Vec::new(), 0);
    let value = deserializer.placed(|inner| seed.deserialize(inner))?;
    deserializer.0.finish()?;
    Ok((value, deserializer.1))
}

/// With the values that were skipped, and how many `Some`s the null that comes next is inside.
struct Deserializer<'de>(Reader<'de>, Vec<&'de [u8]>, u8);

impl<'de> Deserializer<'de> {
    /// Gives an error that has no place yet the start of the value that `read` reads.
    #[inline(always)]
    fn placed<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.0.peek();
        let before = self.0.consumed();
        read(self).map_err(|error| error.after(before))
    }

    #[inline(always)]
    fn peek_bare(&mut self) -> Result<Option<u8>> {
        self.0.skip_attributes()?;
        Ok(self.0.peek())
    }

    #[inline]
    fn items<T>(
        &mut self,
        opener: u8,
        visit: impl FnOnce(&mut Access<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        let items = self.0.open(opener)?;
        let mut access = Access { from: self, items };
        let value = visit(&mut access)?;
        if access.advance()? {
            return Err(self.0.error("more items than expected"));
        }
        Ok(value)
    }

    /// Reads a list or a map as usual, and leaves a scalar to `scalar`.
    #[inline(always)]
    fn with_scalar<V: Visitor<'de>>(
        &mut self,
        visitor: V,
        scalar: impl FnOnce(Scalar<'de>, V) -> Result<V::Value>,
    ) -> Result<V::Value> {
        match self.peek_bare()? {
            Some(b'[') => self.items(b'[', |items| visitor.visit_seq(items)),
            Some(b'{') => self.items(b'{', |entries| visitor.visit_map(entries)),
            _ => scalar(self.0.scalar()?, visitor),
        }
    }
}

#[inline(always)]
fn visit_scalar<'de, V: Visitor<'de>>(scalar: Scalar<'de>, visitor: V) -> Result<V::Value> {
    match scalar {
        Scalar::Entity => visitor.visit_unit(),
        Scalar::Bool(value) => visitor.visit_bool(value),
        Scalar::Int(value) => visitor.visit_i64(value),
        Scalar::Uint(value) => visitor.visit_u64(value),
        Scalar::Double(value) => visitor.visit_f64(value),
        Scalar::String(Cow::Borrowed(bytes)) => match str::from_utf8(bytes) {
            Ok(text) => visitor.visit_borrowed_str(text),
            Err(_) => visitor.visit_borrowed_bytes(bytes),
        },
        Scalar::String(Cow::Owned(bytes)) => match String::from_utf8(bytes) {
            Ok(text) => visitor.visit_string(text),
            Err(error) => visitor.visit_byte_buf(error.into_bytes()),
        },
    }
}

fn visit_duration<'de, V: Visitor<'de>>(scalar: Scalar<'de>, visitor: V) -> Result<V::Value> {
    let duration = match &scalar {
        Scalar::String(text) => str::from_utf8(text).ok().and_then(parse_duration),
        Scalar::Int(millis) => u64::try_from(*millis).ok().map(Duration::from_millis),
        Scalar::Uint(millis) => Some(Duration::from_millis(*millis)),
        Scalar::Double(millis) => Duration::try_from_secs_f64(millis / 1e3).ok(),
        _ => None,
    };
    let duration = duration
        .ok_or_else(|| Error::new(r#"expected a duration such as "10s", or milliseconds"#))?;
    let parts = [duration.as_secs(), duration.subsec_nanos().into()];
    visitor.visit_seq(SeqDeserializer::new(parts.into_iter()))
}

/// Types that YSON holds as text: wide integers, and anything used as a key.
macro_rules! from_text {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match str::from_utf8(&self.0).ok().and_then(|text| text.parse().ok()) {
                Some(value) => visitor.$visit(value),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Deserializer<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // What state mostly holds, with no look for white space or attributes.
        match self.0.next_byte() {
            Some(marker::STRING) => {
                return visit_scalar(Scalar::String(self.0.binary_string()?.into()), visitor);
            }
            Some(marker::INT64) => {
                return visitor.visit_i64(self.0.binary_number(varint::read_signed)?);
            }
            Some(marker::UINT64) => return visitor.visit_u64(self.0.binary_number(varint::read)?),
            _ => {}
        }
        self.with_scalar(visitor, visit_scalar)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.with_scalar(visitor, |scalar, visitor| match scalar {
            Scalar::Int(0) | Scalar::Uint(0) => visitor.visit_bool(false),
            Scalar::Int(1) | Scalar::Uint(1) => visitor.visit_bool(true),
            Scalar::String(text) if matches!(&*text, b"false" | b"0") => visitor.visit_bool(false),
            Scalar::String(text) if matches!(&*text, b"true" | b"1") => visitor.visit_bool(true),
            other => visit_scalar(other, visitor),
        })
    }

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.with_scalar(visitor, |scalar, visitor| match scalar {
            Scalar::String(text) => Text(text).deserialize_i128(visitor),
            other => visit_scalar(other, visitor),
        })
    }

    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.with_scalar(visitor, |scalar, visitor| match scalar {
            Scalar::String(text) => Text(text).deserialize_u128(visitor),
            other => visit_scalar(other, visitor),
        })
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if let Some(left) = self.0.somes().unwrap_or(self.2).checked_sub(1) {
            self.2 = left;
            let value = visitor.visit_some(&mut *self);
            self.2 = 0;
            return value;
        }
        if self.0.eat(b'#') { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.with_scalar(visitor, |scalar, visitor| match scalar {
            // Other SDKs write bytes as a string where serde's `Vec<u8>` asks for a list.
            Scalar::String(bytes) => visitor
                .visit_seq(SeqDeserializer::<_, Error>::new(bytes.iter().copied()))
                .map_err(|_| Error::new("expected a list, found a string")),
            other => visit_scalar(other, visitor),
        })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        if name == ATTRIBUTED && self.0.peek() == Some(b'<') {
            return visitor.visit_enum(Attributed(self));
        }
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if name == "Duration" && fields == ["secs", "nanos"] {
            return self.with_scalar(visitor, visit_duration);
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.peek_bare()? == Some(b'{') {
            return self.items(b'{', |entry| {
                visitor.visit_enum(de::value::MapAccessDeserializer::new(entry))
            });
        }
        self.with_scalar(visitor, |scalar, visitor| match scalar {
            Scalar::String(text) => Text(text).deserialize_enum(name, variants, visitor),
            other => visit_scalar(other, visitor),
        })
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.1.push(self.0.raw_value()?);
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        tuple tuple_struct map identifier
    }
}

struct Access<'r, 'de> {
    from: &'r mut Deserializer<'de>,
    items: Items,
}

impl Access<'_, '_> {
    #[inline(always)]
    fn advance(&mut self) -> Result<bool> {
        self.from.0.next(&mut self.items)
    }
}

impl<'de> de::SeqAccess<'de> for Access<'_, 'de> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.advance()?.then(|| self.from.placed(|from| seed.deserialize(from))).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Access<'_, 'de> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.advance()?
            .then(|| self.from.placed(|from| seed.deserialize(Text(from.0.key()?))))
            .transpose()
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        self.from.placed(|from| seed.deserialize(from))
    }
}

struct Text<'de>(Cow<'de, [u8]>);

impl<'de> de::Deserializer<'de> for Text<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visit_scalar(Scalar::String(self.0), visitor)
    }

    /// Field names match as bytes, which spares checking that they are UTF-8.
    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bytes(&self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(de::value::CowStrDeserializer::new(String::from_utf8_lossy(&self.0)))
    }

    from_text! {
        deserialize_bool => visit_bool,
        deserialize_i8 => visit_i8, deserialize_i16 => visit_i16, deserialize_i32 => visit_i32,
        deserialize_i64 => visit_i64, deserialize_i128 => visit_i128,
        deserialize_u8 => visit_u8, deserialize_u16 => visit_u16, deserialize_u32 => visit_u32,
        deserialize_u64 => visit_u64, deserialize_u128 => visit_u128
    }

    forward_to_deserialize_any! {
        f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct map
        struct ignored_any
    }
}

/// A value with attributes, presented to [`Yson`](super::Yson) as an enum tagged by them.
struct Attributed<'r, 'de>(&'r mut Deserializer<'de>);

impl<'de> de::EnumAccess<'de> for Attributed<'_, 'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        let attributes = self.0.items(b'<', |entries| {
            seed.deserialize(de::value::MapAccessDeserializer::new(entries))
        })?;
        if self.0.0.peek() == Some(b'<') {
            return Err(self.0.0.error("a value has one set of attributes at most"));
        }
        Ok((attributes, self))
    }
}

impl<'de> de::VariantAccess<'de> for Attributed<'_, 'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        Deserialize::deserialize(self.0)
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self.0)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.0.with_scalar(visitor, visit_scalar)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.0.with_scalar(visitor, visit_scalar)
    }
}
