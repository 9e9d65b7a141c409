//! The typed values of one state during one batch: decoded on first use, encoded once at the end.

use std::any::{Any, TypeId};

use atomic_refcell::{AtomicRef, AtomicRefCell, AtomicRefMut};

use super::codec::{StateCodec, Stored};
use crate::collections::{Collection, PageWriter};
use crate::{Result, bail};

const MISFIT: &str = "the stored value does not fit its type";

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
    pub fn new(codec: StateCodec<T>, count: usize) -> Self {
        let slots = std::iter::repeat_with(|| AtomicRefCell::new(Slot::EMPTY));
        Self { codec, slots: slots.take(count).collect() }
    }

    fn as_collection<'s>(&self, slot: &'s mut Slot<T>) -> Option<&'s mut dyn Collection> {
        Some((self.codec.collection?.open)(slot.value.as_mut()?))
    }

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

    pub fn read(&self, index: usize, stored: Stored<'_>) -> Result<AtomicRef<'_, Slot<T>>> {
        if !self.slots[index].try_borrow().is_ok_and(|slot| slot.loaded) {
            self.write(index, stored)?;
        }
        self.slots[index].try_borrow().map_err(|_| "it is already held for this key".into())
    }
}

impl<T> StateCodec<T> {
    /// Empty slots for `count` keys.
    pub fn slots(self, count: usize) -> Box<dyn AnySlots>
    where
        T: Send + Sync + 'static,
    {
        Box::new(Slots::new(self, count))
    }
}

/// What became of a key's state.
pub enum Outcome {
    /// No handler changed it.
    Untouched,
    /// It has no value now.
    Cleared,
    /// Its new value is at this place in the buffer.
    Written(std::ops::Range<usize>),
}

/// The slots of a state whose type the caller does not know.
pub trait AnySlots: Any + Send + Sync {
    /// Encodes the value at `index` if it changed, and counts it as unchanged from then on.
    fn save(&self, index: usize, stored: Stored<'_>, out: &mut PageWriter<'_>) -> Result<Outcome>;

    /// Whether the value at `index` has changed since it was last saved, or this was last asked.
    fn note_change(&self, index: usize) -> Result<bool>;

    /// Whether there is a value at `index`.
    fn is_present(&self, index: usize, stored: Stored<'_>) -> Result<bool>;

    /// Deletes the value at `index`, as a handler would. Only a collection is decoded for that.
    fn clear(&self, index: usize, stored: Stored<'_>) -> Result;

    /// Drops the value at `index`, so that its next use decodes it anew.
    fn unload(&self, index: usize) -> Result;

    /// Drops the value at `index` and decodes `stored` in its place.
    fn reset(&self, index: usize, stored: Stored<'_>) -> Result;

    /// Decodes `stored`, and names its fields that the type skips.
    fn check(&self, stored: Stored<'_>) -> Result<Vec<String>>;

    /// Decodes `stored`, and gives it in the type that tests see: a collection as one of `std`.
    fn take_plain(&self, stored: Stored<'_>) -> Result<Option<Box<dyn Any>>>;

    /// Sets the first slot to a value of that type.
    fn put_plain(&self, value: Box<dyn Any>) -> Result;

    /// The type that those two take and put.
    fn plain_type(&self) -> Result<TypeId>;

    /// As [`check`](Self::check), for a page of a collection.
    fn check_page(&self, page: &[u8]) -> Result<Vec<String>>;
}

impl<T: Send + Sync + 'static> AnySlots for Slots<T> {
    fn save(&self, index: usize, stored: Stored<'_>, out: &mut PageWriter<'_>) -> Result<Outcome> {
        let mut slot = self.slots[index].try_borrow_mut().map_err(|_| "its guard was leaked")?;
        if !slot.changed && !slot.noted {
            return Ok(Outcome::Untouched);
        }
        slot.changed = false;
        slot.noted = false;

        let Some(value) = &mut slot.value else { return Ok(Outcome::Cleared) };
        out.start = out.bytes.len();
        let is_present = (self.codec.encode)(value, stored, out)?;
        Ok(if is_present { Outcome::Written(out.start..out.bytes.len()) } else { Outcome::Cleared })
    }

    fn note_change(&self, index: usize) -> Result<bool> {
        let mut slot = self.slots[index].try_borrow_mut().map_err(|_| "its guard was leaked")?;
        let changed = std::mem::take(&mut slot.changed);
        slot.noted |= changed;
        Ok(changed)
    }

    fn is_present(&self, index: usize, stored: Stored<'_>) -> Result<bool> {
        let mut slot = self.slots[index].try_borrow_mut().map_err(|_| "its guard was leaked")?;
        if let Some(collection) = self.as_collection(&mut slot) {
            return Ok(!collection.is_vacant());
        }
        Ok(if slot.loaded { slot.value.is_some() } else { stored.bytes.is_some() })
    }

    fn clear(&self, index: usize, stored: Stored<'_>) -> Result {
        if self.codec.collection.is_some() {
            let mut slot = self.write(index, stored)?;
            slot.changed = true;
            return self.as_collection(&mut slot).map_or(Ok(()), |all| all.clear(stored.pages));
        }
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

    fn take_plain(&self, stored: Stored<'_>) -> Result<Option<Box<dyn Any>>> {
        let mut slot = self.write(0, stored)?;
        match self.as_collection(&mut slot) {
            Some(collection) => collection.take_plain(stored.pages).map(Some),
            None => Ok(slot.value.take().map(|value| Box::new(value) as _)),
        }
    }

    fn put_plain(&self, value: Box<dyn Any>) -> Result {
        let mut slot = self.write(0, Stored::default())?;
        slot.changed = true;
        let Some(kind) = self.codec.collection else {
            slot.value = value.downcast().ok().map(|value| *value);
            return Ok(());
        };
        (kind.open)(slot.value.insert((kind.empty)())).put_plain(value)
    }

    fn plain_type(&self) -> Result<TypeId> {
        let Some(kind) = self.codec.collection else { return Ok(TypeId::of::<T>()) };
        let empty = (kind.open)(&mut (kind.empty)()).take_plain(Default::default())?;
        Ok(empty.as_ref().type_id())
    }

    fn check_page(&self, page: &[u8]) -> Result<Vec<String>> {
        let kind = self.codec.collection.ok_or("it has pages, and is no collection")?;
        (kind.check_page)(page).map_err(|error| error.context(MISFIT))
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
