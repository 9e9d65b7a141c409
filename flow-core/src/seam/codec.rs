//! How the value of a state turns into bytes.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::collections::{Collection, PageReader, PageWriter};
use crate::record::{Binding, Record, RecordType};
use crate::row::{Cell, Cells};
use crate::{Result, yson};

/// A cluster takes an empty value for none, so these stand for one. The first is a protobuf field
/// that no message has.
const EMPTY_PROTOBUF: &[u8] = b"\xf8\xff\xff\xff\x0f\x00";
const EMPTY_BYTES: &[u8] = b"\xffflow:no-bytes\xfe\x00";

/// How a state is stored.
#[derive(Clone, Copy)]
pub enum StateFormat {
    /// Binary YSON.
    Yson,
    /// A collection, in pages of binary YSON.
    Collection,
    /// A protobuf message.
    Protobuf,
    /// Bytes.
    Raw,
    /// A table's row.
    Row(&'static RecordType),
}

/// What a codec is told besides the value: the table's columns, and the bytes that it came from.
#[derive(Clone, Copy, Default)]
pub struct Stored<'a> {
    pub(crate) binding: Option<&'a Binding>,
    pub(crate) bytes: Option<&'a [u8]>,
    pub(crate) pages: PageReader<'a>,
}

/// Finds the fields of a stored value that its type skips.
type UnreadFields = fn(&[u8]) -> Result<Vec<String>>;

/// How a state's type turns into bytes. Decoding may find it absent, and encoding may say so.
pub struct StateCodec<T> {
    /// Which one it is.
    pub format: StateFormat,
    pub(super) decode: fn(&[u8], Option<&Binding>) -> Result<Option<T>>,
    pub(super) encode: fn(&mut T, Stored<'_>, &mut PageWriter<'_>) -> Result<bool>,
    /// Present where the bytes name their fields.
    pub(super) unread_fields: Option<UnreadFields>,
    pub(super) collection: Option<CollectionKind<T>>,
}

/// What a codec knows of a type that is a collection.
pub(super) struct CollectionKind<T> {
    pub empty: fn() -> T,
    pub open: fn(&mut T) -> &mut dyn Collection,
    pub check_page: UnreadFields,
}

impl<T> Clone for CollectionKind<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for CollectionKind<T> {}

impl<T> Clone for StateCodec<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for StateCodec<T> {}

/// A serde type that internal state can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept as state",
    label = "state is stored through serde",
    note = "add `#[derive(Serialize, Deserialize)]` to it"
)]
pub trait SerdeState: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> SerdeState for T {}

fn is_all_null(row: &[u8]) -> Result<bool> {
    Cells::new(row)?.try_fold(true, |all, cell| Ok(all && cell?.1 == Cell::Null))
}

impl<T> StateCodec<T> {
    /// Binary YSON, through serde.
    pub const fn yson() -> Self
    where
        T: SerdeState,
    {
        Self {
            format: StateFormat::Yson,
            unread_fields: Some(|bytes| yson::unread_fields::<T>(bytes)),
            collection: None,
            decode: |bytes, _| {
                yson::from_slice(bytes).map(Some).map_err(|error| error.message().into())
            },
            encode: |value, _, out| {
                yson::append_exactly(out.bytes, value)?;
                Ok(true)
            },
        }
    }

    /// Protobuf, through prost.
    pub const fn protobuf() -> Self
    where
        T: prost::Message + Default,
    {
        Self {
            format: StateFormat::Protobuf,
            unread_fields: None,
            collection: None,
            decode: |bytes, _| Ok(Some(T::decode(bytes)?)),
            encode: |value, _, out| {
                match value.encoded_len() {
                    0 => out.bytes.extend_from_slice(EMPTY_PROTOBUF),
                    _ => value.encode(out.bytes)?,
                }
                Ok(true)
            },
        }
    }

    /// A table's row. One that is all nulls is absent.
    pub const fn row() -> Self
    where
        T: for<'a> Record<At<'a> = T>,
    {
        const NO_SCHEMA: &str = "the table's schema did not come with the batch";
        Self {
            format: StateFormat::Row(T::TYPE),
            unread_fields: None,
            collection: None,
            decode: |row, binding| {
                if is_all_null(row)? {
                    Ok(None)
                } else {
                    binding.ok_or(NO_SCHEMA)?.decode::<T>(row).map(Some)
                }
            },
            encode: |value, stored, out| {
                let start = out.bytes.len();
                stored.binding.ok_or(NO_SCHEMA)?.encode(value, stored.bytes, out.bytes)?;
                Ok(!is_all_null(&out.bytes[start..])?)
            },
        }
    }

    /// A collection's root, and through that its pages.
    pub const fn collection() -> Self
    where
        T: Collection + Default + DeserializeOwned,
    {
        Self {
            format: StateFormat::Collection,
            unread_fields: Some(|bytes| yson::unread_fields::<T>(bytes)),
            collection: Some(CollectionKind {
                empty: T::default,
                open: |value| value,
                check_page: T::check_page,
            }),
            decode: |bytes, _| {
                let mut root: T =
                    yson::from_slice(bytes).map_err(|error| error.message().to_owned())?;
                root.note_size(bytes.len());
                Ok(Some(root))
            },
            encode: |value, _, out| value.encode(out),
        }
    }
}

/// A type that raw state can hold.
#[diagnostic::on_unimplemented(
    message = "raw state is bytes, not `{Self}`",
    label = "make this `Vec<u8>`, or take `raw` out"
)]
pub trait RawState: From<Vec<u8>> + AsRef<[u8]> {}

impl RawState for Vec<u8> {}

impl<T> StateCodec<T> {
    /// The bytes as they are.
    pub const fn raw() -> Self
    where
        T: RawState,
    {
        Self {
            format: StateFormat::Raw,
            unread_fields: None,
            collection: None,
            decode: |bytes, _| {
                let bytes = if bytes == EMPTY_BYTES { &[] } else { bytes };
                Ok(Some(bytes.to_vec().into()))
            },
            encode: |value, _, out| {
                let bytes = value.as_ref();
                out.bytes.extend_from_slice(if bytes.is_empty() { EMPTY_BYTES } else { bytes });
                Ok(true)
            },
        }
    }
}
