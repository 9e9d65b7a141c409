//! Rust values to cells and rows, and back.

mod binding;
mod containers;
mod encoder;
mod scalars;
mod times;
mod untyped;

use std::borrow::Cow;

pub use binding::{Binding, Fields, decode_struct, encode_struct, struct_type};
pub use containers::{decode_serde, encode_serde};
pub use encoder::Encoder;
pub use scalars::{decode_variant, scalar_of};
pub use untyped::Row;

use crate::Result;
use crate::row::Cell;
use crate::schema::{Column, Schema, Type};

/// A type that a column can hold. `'a` is the lifetime of the row that it may borrow from.
///
/// Derive it for nested structs, newtypes, unit enums and the rows of tables and sources.
///
/// | Rust | Column |
/// |---|---|
/// | `i8` to `i64`, `u8` to `u64`, `isize`, `usize` | `int8` to `int64`, `uint8` to `uint64` |
/// | `f32`, `f64`, `bool` | `float`, `double`, `boolean` |
/// | `String`, `&str`, `Cow<str>`, a unit enum | `utf8` |
/// | `Vec<u8>`, `&[u8]` | `string` |
/// | `jiff::civil::Date` | `date32` |
/// | Flow's `Timestamp` | `datetime` |
/// | `jiff::Timestamp`, `SystemTime` | `timestamp` |
/// | `Duration`, `jiff::SignedDuration` | `interval` |
/// | `uuid::Uuid` | `uuid` |
/// | `Option<T>` | a nullable `T` |
/// | `Vec<T>`; `HashMap<K, V>`, `BTreeMap<K, V>`; a struct | `list`; `dict`; `struct` |
/// | `Yson`, or a serde type under `#[column(yson)]` | `any` |
#[diagnostic::on_unimplemented(
    message = "a column cannot hold `{Self}`",
    label = "not a column type",
    note = "add `#[derive(FlowType)]` to it, or mark the field `#[column(yson)]` to store it through serde"
)]
pub trait FlowType<'a>: Sized {
    /// Whether `#[event_time]` can read it.
    #[doc(hidden)]
    const HOLDS_TIME: bool = false;

    #[doc(hidden)]
    fn column_type() -> Type;

    /// Reads a value of a column whose type is `ty`.
    #[doc(hidden)]
    fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self>;

    /// Writes the value as a column whose type is `ty` holds it.
    #[doc(hidden)]
    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result;

    /// How `Vec<Self>` is a string, which it is only for `u8`.
    #[doc(hidden)]
    const BYTES: Option<Bytes<Self>> = None;
}

/// The conversions that make `Vec<u8>` a string and not a list.
pub struct Bytes<T> {
    from: fn(Cow<'_, [u8]>) -> Vec<T>,
    to: fn(&[T]) -> &[u8],
}

/// A type that is a whole row: a message, a source's row, or external or joined state.
///
/// `#[flow_message]` and `#[derive(FlowType)]` implement it for structs with named fields.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a row type",
    label = "Flow does not know this type's columns",
    note = "put `#[flow_message(streams = [\"...\"])]` on a message, or `#[derive(FlowType)]` on the row of a table or a source"
)]
pub trait Record: Sized {
    /// The same type, borrowing for `'a`.
    type At<'a>: Record;

    #[doc(hidden)]
    const TYPE: &'static RecordType;

    #[doc(hidden)]
    fn from_fields<'a>(fields: &Fields<'a, '_>) -> Result<Self::At<'a>>;

    /// Writes the field with this index in [`RecordType::fields`].
    #[doc(hidden)]
    fn encode_field(&self, field: usize, column: &Column, out: &mut Encoder<'_>) -> Result;

    /// Refuses a value that `schema` would lose part of, where the type alone cannot tell.
    #[doc(hidden)]
    fn check_columns(&self, _schema: &Schema) -> Result {
        Ok(())
    }
}

/// What the compiler knows of a [`Record`].
#[derive(Debug)]
pub struct RecordType {
    /// The Rust name, for messages.
    pub name: &'static str,
    /// The file and line of the declaration, which also tell two types apart.
    pub location: &'static str,
    /// The streams that it claims.
    pub streams: &'static [&'static str],
    /// Its columns; `None` for [`Row`], which takes any.
    pub fields: Option<&'static [Field]>,
    /// The field that holds event time.
    pub event_time: Option<EventTime>,
}

/// One field of a [`RecordType`].
#[derive(Debug)]
pub struct Field {
    /// The column's name.
    pub name: &'static str,
    /// The inferred type.
    pub ty: fn() -> Type,
    /// Null reads as the field's default.
    pub has_default: bool,
}

/// A field marked `#[event_time]`.
#[derive(Debug)]
pub struct EventTime {
    /// The column's name.
    pub column: &'static str,
    /// An integer counts milliseconds, not seconds.
    pub millis: bool,
    /// How far out of order a source may deliver it, as a spec writes durations.
    pub out_of_orderness: &'static str,
    /// After how long a silent partition stops holding the watermark back.
    pub idle_after: Option<&'static str>,
}

impl Field {
    fn column(&self) -> Column {
        let ty = (self.ty)();
        // YTsaurus has no required `any`.
        let nullable = self.has_default || ty == Type::Any;
        Column::new(self.name, if nullable { ty.nullable() } else { ty })
    }
}

impl RecordType {
    /// The columns as the fields' own types have them.
    pub fn field_schema(&self) -> Option<Schema> {
        Some(self.fields?.iter().map(Field::column).collect())
    }

    /// The schema that the type infers for a stream.
    pub fn schema(&self) -> Option<Schema> {
        let mut schema = self.field_schema()?;
        for column in &mut schema.columns {
            // A cluster reads event time from seconds, milliseconds or text, never microseconds.
            let is_event_time =
                self.event_time.as_ref().is_some_and(|time| time.column == column.name);
            if is_event_time && *column.ty.required() == Type::Timestamp {
                column.ty =
                    if column.ty.is_optional() { Type::Utf8.nullable() } else { Type::Utf8 };
            }
        }
        Some(schema)
    }

    /// Whether both describe one Rust type.
    pub fn is(&self, other: &RecordType) -> bool {
        (self.name, self.location) == (other.name, other.location)
    }

    /// Whether the type has, or may have, the column.
    pub const fn has_column(&self, name: &str) -> bool {
        let Some(mut fields) = self.fields else {
            return true;
        };
        while let [field, rest @ ..] = fields {
            if same_text(field.name, name) {
                return true;
            }
            fields = rest;
        }
        false
    }

    /// Whether the type may travel on the stream: it claims that one, or none.
    pub const fn allows_stream(&self, name: &str) -> bool {
        let mut streams = self.streams;
        while let [stream, rest @ ..] = streams {
            if same_text(stream, name) {
                return true;
            }
            streams = rest;
        }
        self.streams.is_empty()
    }
}

const fn same_text(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let ([x, rest_a @ ..], [y, rest_b @ ..]) = (a, b) {
        if *x != *y {
            return false;
        }
        (a, b) = (rest_a, rest_b);
    }
    a.is_empty() && b.is_empty()
}

/// Everything that generated code does with one field's type.
///
/// Naming the type's traits in one place gives one compile error for an unsupported type.
pub struct FieldCodec<'a, T> {
    /// See [`FlowType::column_type`].
    pub ty: fn() -> Type,
    /// See [`FlowType::decode`].
    pub decode: fn(Cell<'a>, &Type) -> Result<T>,
    /// See [`FlowType::encode`].
    pub encode: fn(&T, &Type, &mut Encoder<'_>) -> Result,
    /// See [`FlowType::HOLDS_TIME`].
    pub holds_time: bool,
}

impl<'a, T> FieldCodec<'a, T> {
    /// For a column type.
    #[inline(always)]
    pub const fn column() -> Self
    where
        T: FlowType<'a>,
    {
        Self { ty: T::column_type, decode: T::decode, encode: T::encode, holds_time: T::HOLDS_TIME }
    }

    /// For a serde type, kept as YSON.
    #[inline(always)]
    pub const fn yson() -> Self
    where
        T: serde::Serialize + serde::Deserialize<'a>,
    {
        Self { ty: || Type::Any, decode: decode_serde, encode: encode_serde, holds_time: false }
    }
}
