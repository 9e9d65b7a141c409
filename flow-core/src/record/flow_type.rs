//! The types that a column can hold.

use std::borrow::Cow;

use super::Encoder;
use crate::Result;
use crate::row::Cell;
use crate::schema::{TimeScale, Type};

/// A type that a column can hold. `'a` is the lifetime of the row that it may borrow from.
///
/// Derive it for nested structs, newtypes, unit enums and the rows of tables and sources.
///
/// | Rust | Column |
/// |---|---|
/// | `i8` to `i64`, `u8` to `u64`, `isize`, `usize` | `int8` to `int64`, `uint8` to `uint64` |
/// | `f32`, `f64`, `bool` | `float`, `double`, `boolean` |
/// | `Decimal`, under `#[column(decimal(18, 2))]` | `decimal(18, 2)` |
/// | `String`, `&str`, `Cow<str>`, a unit enum | `utf8` |
/// | `Vec<u8>`, `&[u8]` | `string` |
/// | `jiff::civil::Date` | `date32` |
/// | Flow's `Timestamp` | `datetime` |
/// | `jiff::Timestamp`, `SystemTime` | `timestamp`; under `#[column(wide)]`, `timestamp64` |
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

    /// Whether it is a `Decimal`, or a container of them, whose field must say `decimal(..)`.
    #[doc(hidden)]
    const NEEDS_SCALE: bool = false;

    /// What it counts, if it is a time or a container of them.
    #[doc(hidden)]
    const TIME_SCALE: Option<TimeScale> = None;

    /// Tells plain column types apart at compile time. `None` leaves that to start-up.
    #[doc(hidden)]
    const KIND: Option<&'static str> = None;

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
    pub(super) from: fn(Cow<'_, [u8]>) -> Vec<T>,
    pub(super) to: fn(&[T]) -> &[u8],
}
