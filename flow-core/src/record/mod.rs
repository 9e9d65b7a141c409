//! Rust values to cells and rows, and back.

mod binding;
mod containers;
mod decimals;
mod encoder;
mod fields;
mod flow_type;
mod nested;
mod record_type;
mod scalars;
mod times;
mod untyped;
mod whole_row;

pub use binding::Binding;
pub use containers::{decode_serde, encode_serde};
pub use decimals::with_decimal;
pub use encoder::Encoder;
pub use fields::Fields;
pub use flow_type::{Bytes, FlowType};
pub use nested::{decode_struct, encode_struct, struct_type};
pub use record_type::{EventTime, Field, Form, RecordType, is_among};
pub use scalars::{decode_variant, scalar_of};
pub use times::widened;
pub use untyped::Row;
pub use whole_row::Record;

use crate::Result;
use crate::row::Cell;
use crate::schema::{TimeScale, Type};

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
    /// See [`FlowType::NEEDS_SCALE`].
    pub needs_scale: bool,
    /// See [`FlowType::TIME_SCALE`].
    pub time_scale: Option<TimeScale>,
    /// See [`FlowType::KIND`].
    pub kind: Option<&'static str>,
}

impl<'a, T> FieldCodec<'a, T> {
    /// For a column type.
    #[inline(always)]
    pub const fn column() -> Self
    where
        T: FlowType<'a>,
    {
        Self {
            ty: T::column_type,
            decode: T::decode,
            encode: T::encode,
            holds_time: T::HOLDS_TIME,
            needs_scale: T::NEEDS_SCALE,
            time_scale: T::TIME_SCALE,
            kind: T::KIND,
        }
    }

    /// For a serde type, kept as YSON.
    #[inline(always)]
    pub const fn yson() -> Self
    where
        T: serde::Serialize + serde::Deserialize<'a>,
    {
        Self {
            ty: || Type::Any,
            decode: decode_serde,
            encode: encode_serde,
            holds_time: false,
            needs_scale: false,
            time_scale: None,
            kind: None,
        }
    }

    /// Whether it holds dates or instants, and not lengths of time.
    pub const fn is_on_calendar(&self) -> bool {
        !matches!(self.time_scale, None | Some(TimeScale::Interval))
    }
}

impl<'a> Fields<'a, '_> {
    /// Reads one field.
    #[inline(always)]
    pub fn get<T>(&self, field: usize, codec: FieldCodec<'a, T>) -> Result<T> {
        self.decode(field, codec.decode)
    }
}
