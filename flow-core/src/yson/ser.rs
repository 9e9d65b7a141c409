//! Serde types straight to bytes.

use serde::ser::{self, Serialize};

use super::marker::ATTRIBUTED;
use super::{Error, Format, Scalar, Writer};

type Result<T = ()> = std::result::Result<T, Error>;

/// Writes a value as binary YSON.
pub fn to_binary<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    append(&mut out, value, Format::Binary)?;
    Ok(out)
}

/// Writes a value as indented text YSON.
pub fn to_text<T: Serialize + ?Sized>(value: &T) -> Result<String> {
    let mut out = Vec::new();
    append(&mut out, value, Format::Pretty)?;
    String::from_utf8(out).map_err(Error::new)
}

/// Writes a value at the end of `out`.
pub fn append<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T, format: Format) -> Result {
    value.serialize(&mut Serializer::new(out, format, None))
}

/// The same for state, which must read back as it was: a `Some` around a null is marked.
pub(crate) fn append_exactly<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) -> Result {
    value.serialize(&mut Serializer::new(out, Format::Binary, Some((0, 0))))
}

struct Serializer<'o> {
    writer: Writer<'o>,
    map_is_attributes: bool,
    /// If they are to be marked: where the last `Some` began, and how many began there.
    somes: Option<(usize, u8)>,
}

impl<'o> Serializer<'o> {
    #[inline]
    fn new(out: &'o mut Vec<u8>, format: Format, somes: Option<(usize, u8)>) -> Self {
        Self { writer: Writer::new(out, format), map_is_attributes: false, somes }
    }

    #[inline]
    fn open<'s>(&'s mut self, opener: u8, variant: Option<&str>) -> Result<Compound<'s, 'o>> {
        if let Some(variant) = variant {
            self.writer.open(b'{')?;
            self.writer.key(variant.as_bytes());
        }
        self.writer.open(opener)?;
        Ok(Compound { to: self, closer: Some(opener + 2), in_variant: variant.is_some() })
    }
}

macro_rules! scalars {
    ($($method:ident: $from:ty => $write:ident),*) => {$(
        #[inline]
        fn $method(self, value: $from) -> Result {
            self.writer.$write(value.into());
            Ok(())
        }
    )*};
}

impl<'s, 'o> ser::Serializer for &'s mut Serializer<'o> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'s, 'o>;
    type SerializeTuple = Compound<'s, 'o>;
    type SerializeTupleStruct = Compound<'s, 'o>;
    type SerializeTupleVariant = Compound<'s, 'o>;
    type SerializeMap = Compound<'s, 'o>;
    type SerializeStruct = Compound<'s, 'o>;
    type SerializeStructVariant = Compound<'s, 'o>;

    scalars! {
        serialize_bool: bool => bool, serialize_bytes: &[u8] => string,
        serialize_i8: i8 => int, serialize_i16: i16 => int, serialize_i32: i32 => int, serialize_i64: i64 => int,
        serialize_u8: u8 => uint, serialize_u16: u16 => uint, serialize_u32: u32 => uint, serialize_u64: u64 => uint,
        serialize_f32: f32 => double, serialize_f64: f64 => double
    }

    fn serialize_i128(self, value: i128) -> Result {
        self.collect_str(&value)
    }

    fn serialize_u128(self, value: u128) -> Result {
        self.collect_str(&value)
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.serialize_bytes(value.as_bytes())
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        if let Some((start, count)) = &mut self.somes {
            let is_nested = std::mem::replace(start, self.writer.position()) == *start;
            *count = if is_nested { count.saturating_add(1) } else { 1 };
        }
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        match self.somes {
            Some((start, count @ 1..)) if start == self.writer.position() => {
                self.writer.some_entity(count);
            }
            _ => self.writer.entity(),
        }
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        let mut map = self.open(b'{', None)?;
        map.field(variant, value)?;
        map.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'s, 'o>> {
        self.open(b'[', None)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Compound<'s, 'o>> {
        self.open(b'[', None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Compound<'s, 'o>> {
        self.open(b'[', None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'s, 'o>> {
        self.open(b'[', Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'s, 'o>> {
        let opener = if std::mem::take(&mut self.map_is_attributes) { b'<' } else { b'{' };
        self.open(opener, None)
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Compound<'s, 'o>> {
        if name == ATTRIBUTED {
            self.map_is_attributes = true;
            return Ok(Compound { to: self, closer: None, in_variant: false });
        }
        self.open(b'{', None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'s, 'o>> {
        self.open(b'{', Some(variant))
    }
}

struct Compound<'s, 'o> {
    to: &'s mut Serializer<'o>,
    /// `None` for attributes and their value, which stand side by side with no brackets.
    closer: Option<u8>,
    in_variant: bool,
}

impl Compound<'_, '_> {
    #[inline]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        value.serialize(&mut *self.to)?;
        self.to.writer.end_item();
        Ok(())
    }

    #[inline(always)]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.to.writer.begin_item();
        self.value(value)
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, key: &str, value: &T) -> Result {
        if self.closer.is_none() {
            return value.serialize(&mut *self.to);
        }
        self.to.writer.key(key.as_bytes());
        self.value(value)
    }

    #[inline]
    fn close(self) -> Result {
        if let Some(closer) = self.closer {
            self.to.writer.close(closer);
        }
        if self.in_variant {
            self.to.writer.end_item();
            self.to.writer.close(b'}');
        }
        Ok(())
    }
}

macro_rules! compounds {
    ($($kind:ident::$method:ident($($key:ident)?) => $write:ident),*) => {$(
        impl ser::$kind for Compound<'_, '_> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result {
                self.$write($($key,)? value)
            }

            #[inline]
            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() => item,
    SerializeTuple::serialize_element() => item,
    SerializeTupleStruct::serialize_field() => item,
    SerializeTupleVariant::serialize_field() => item,
    SerializeStruct::serialize_field(key) => field,
    SerializeStructVariant::serialize_field(key) => field
}

impl ser::SerializeMap for Compound<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        let writer = &mut self.to.writer;
        match super::scalar(&to_binary(key)?)? {
            Some(Scalar::String(bytes)) => writer.key(&bytes),
            Some(Scalar::Int(number)) => writer.key(number.to_string().as_bytes()),
            Some(Scalar::Uint(number)) => writer.key(number.to_string().as_bytes()),
            Some(Scalar::Bool(flag)) => writer.key(flag.to_string().as_bytes()),
            _ => {
                return Err(Error::new(
                    "a map's key must be a string or an integer; use a list of pairs",
                ));
            }
        }
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.value(value)
    }

    fn end(self) -> Result {
        self.close()
    }
}
