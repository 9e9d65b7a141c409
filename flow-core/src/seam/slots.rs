//! The typed values of one state during one batch: decoded on first use, encoded once at the end.

use std::any::Any;

use atomic_refcell::{AtomicRef, AtomicRefCell, AtomicRefMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::record::{Binding, Record, RecordType};
use crate::row::{Cell, Cells};
use crate::yson::{self, Format};
use crate::{Result, bail};

const MISFIT: &str = "the stored value does not fit its type";

/// How a state is stored.
#[derive(Clone, Copy)]
pub enum StateFormat {
    /// Binary YSON.
    Yson,
    /// A protobuf message.
    Protobuf,
    /// Bytes.
    Raw,
    /// A table's row.
    Row(&'static RecordType),
}

/// What a codec is told besides the value: the table's columns, and the bytes that it came from.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub(crate) binding: Option<&'a Binding>,
    pub(crate) bytes: Option<&'a [u8]>,
}

/// Finds the fields of a stored value that its type passes over.
type UnreadFields = fn(&[u8]) -> Result<Vec<String>>;

/// How a state's type turns into bytes. Decoding may find it absent, and encoding may say so.
pub struct StateCodec<T> {
    /// Which one it is.
    pub format: StateFormat,
    decode: fn(&[u8], Option<&Binding>) -> Result<Option<T>>,
    encode: fn(&T, Stored<'_>, &mut Vec<u8>) -> Result<bool>,
    /// Present where the bytes name their fields.
    unread_fields: Option<UnreadFields>,
}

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
            decode: |bytes, _| {
                yson::from_slice(bytes).map(Some).map_err(|error| error.message().into())
            },
            encode: |value, _, out| {
                yson::append(out, value, Format::Binary)?;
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
            decode: |bytes, _| Ok(Some(T::decode(bytes)?)),
            encode: |value, _, out| {
                value.encode(out)?;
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
            decode: |row, binding| {
                if is_all_null(row)? {
                    Ok(None)
                } else {
                    binding.ok_or(NO_SCHEMA)?.decode::<T>(row).map(Some)
                }
            },
            encode: |value, stored, out| {
                let start = out.len();
                stored.binding.ok_or(NO_SCHEMA)?.encode(value, stored.bytes, out)?;
                Ok(!is_all_null(&out[start..])?)
            },
        }
    }

    /// Empty slots for `count` keys.
    pub fn slots(self, count: usize) -> Box<dyn AnySlots>
    where
        T: Send + Sync + 'static,
    {
        let slots = std::iter::repeat_with(|| AtomicRefCell::new(Slot::EMPTY));
        Box::new(Slots { codec: self, slots: slots.take(count).collect() })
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
            decode: |bytes, _| Ok(Some(bytes.to_vec().into())),
            encode: |value, _, out| {
                out.extend_from_slice(value.as_ref());
                Ok(true)
            },
        }
    }
}

pub(crate) struct Slot<T> {
    pub value: Option<T>,
    loaded: bool,
    pub changed: bool,
    /// It has a change that was noted and is not saved yet.
    noted: bool,
}

impl<T> Slot<T> {
    const EMPTY: Self = Self { value: None, loaded: false, changed: false, noted: false };
}

pub(crate) struct Slots<T> {
    codec: StateCodec<T>,
    /// Unlike a `RefCell`'s or a mutex's, this cell's guard may be held across an `await`.
    slots: Vec<AtomicRefCell<Slot<T>>>,
}

impl<T> Slots<T> {
    #[inline]
    pub fn write(&self, index: usize, stored: Stored<'_>) -> Result<AtomicRefMut<'_, Slot<T>>> {
        let Ok(mut slot) = self.slots[index].try_borrow_mut() else {
            bail!("it is already held for this key; drop the first guard, or use that one");
        };
        if !slot.loaded {
            let value =
                stored.bytes.map(|bytes| (self.codec.decode)(bytes, stored.binding)).transpose();
            slot.value = value.map_err(|error| error.context(MISFIT))?.flatten();
            slot.loaded = true;
        }
        Ok(slot)
    }

    /// The value at `index`, if it has been decoded or set.
    pub fn loaded(&self, index: usize) -> Result<Option<AtomicRef<'_, Option<T>>>> {
        let slot = self.slots[index].try_borrow().map_err(|_| "it is already held for this key")?;
        Ok(slot.loaded.then(|| AtomicRef::map(slot, |slot| &slot.value)))
    }

    pub fn read(&self, index: usize, stored: Stored<'_>) -> Result<AtomicRef<'_, Slot<T>>> {
        if !self.slots[index].try_borrow().is_ok_and(|slot| slot.loaded) {
            self.write(index, stored)?;
        }
        self.slots[index].try_borrow().map_err(|_| "it is already held for this key".into())
    }
}

/// What became of a key's state.
pub enum Outcome {
    /// No handler changed it.
    Untouched,
    /// It has no value now.
    Cleared,
    /// Its new value was appended.
    Written,
}

/// The slots of a state whose type the caller does not know.
pub trait AnySlots: Any + Send + Sync {
    /// Encodes the value at `index` if it changed, and counts it as unchanged from then on.
    fn save(&self, index: usize, stored: Stored<'_>, out: &mut Vec<u8>) -> Result<Outcome>;

    /// Whether the value at `index` has changed since it was last saved, or this was last asked.
    fn note_change(&self, index: usize) -> Result<bool>;

    /// Whether there is a value at `index`. It is not decoded for that.
    fn is_present(&self, index: usize, stored: Stored<'_>) -> Result<bool>;

    /// Deletes the value at `index`, as a handler would. It is not decoded for that.
    fn clear(&self, index: usize) -> Result;

    /// Drops the value at `index`, so that its next use decodes it anew.
    fn unload(&self, index: usize) -> Result;

    /// Drops the value at `index` and decodes `stored` in its place.
    fn reset(&self, index: usize, stored: Stored<'_>) -> Result;

    /// Decodes `stored`, and names its fields that the type passes over.
    fn check(&self, stored: Stored<'_>) -> Result<Vec<String>>;
}

impl<T: Send + Sync + 'static> AnySlots for Slots<T> {
    fn save(&self, index: usize, stored: Stored<'_>, out: &mut Vec<u8>) -> Result<Outcome> {
        let mut slot = self.slots[index].try_borrow_mut().map_err(|_| "its guard was leaked")?;
        if !slot.changed && !slot.noted {
            return Ok(Outcome::Untouched);
        }
        slot.changed = false;
        slot.noted = false;

        let present = slot
            .value
            .as_ref()
            .map_or(Ok(false), |value| (self.codec.encode)(value, stored, out))?;
        Ok(if present { Outcome::Written } else { Outcome::Cleared })
    }

    fn note_change(&self, index: usize) -> Result<bool> {
        let mut slot = self.slots[index].try_borrow_mut().map_err(|_| "its guard was leaked")?;
        let changed = std::mem::take(&mut slot.changed);
        slot.noted |= changed;
        Ok(changed)
    }

    fn is_present(&self, index: usize, stored: Stored<'_>) -> Result<bool> {
        Ok(self.loaded(index)?.map_or(stored.bytes.is_some(), |value| value.is_some()))
    }

    fn clear(&self, index: usize) -> Result {
        let cleared = Slot { loaded: true, changed: true, ..Slot::EMPTY };
        *self.slots[index].try_borrow_mut().map_err(|_| "its guard was leaked")? = cleared;
        Ok(())
    }

    fn unload(&self, index: usize) -> Result {
        *self.slots[index].try_borrow_mut().map_err(|_| "its guard was leaked")? = Slot::EMPTY;
        Ok(())
    }

    fn reset(&self, index: usize, stored: Stored<'_>) -> Result {
        self.unload(index)?;
        self.write(index, stored).map(drop)
    }

    fn check(&self, stored: Stored<'_>) -> Result<Vec<String>> {
        match self.codec.unread_fields.zip(stored.bytes) {
            Some((unread_fields, bytes)) => {
                unread_fields(bytes).map_err(|error| error.context(MISFIT))
            }
            None => self.reset(0, stored).map(|()| Vec::new()),
        }
    }
}
