//! A declared state, and its values outside a batch.

use crate::collections::PageWriter;
use crate::error::Place;
use crate::record::Binding;
use crate::schema::Schema;
use crate::seam::codec::{StateFormat, Stored};
use crate::seam::slots::{AnySlots, Outcome};
use crate::seam::{StateKind, catch_panic};
use crate::{Result, bail};

/// A state.
#[derive(Clone, Copy)]
pub struct StateDefinition {
    /// Its name in the spec.
    pub name: &'static str,
    /// The name that a data folder may have it under.
    pub was: Option<&'static str>,
    /// Who owns it.
    pub kind: StateKind,
    /// How it is stored.
    pub format: StateFormat,
    /// For joined state, the message's columns to look up by; empty for the computation's key.
    pub key: &'static [&'static str],
    /// Whether it is joined state with one row for all keys.
    pub has_global_key: bool,
    /// Makes its slots for one batch.
    pub slots: fn(usize) -> Box<dyn AnySlots>,
}

impl StateDefinition {
    /// Binds a row's type to its table.
    pub fn bind(&self, schema: &Schema) -> Result<Option<Binding>> {
        let StateFormat::Row(record) = self.format else {
            return Ok(None);
        };
        let bind = if self.kind == StateKind::Joined { Binding::reader } else { Binding::writer };
        bind(record, schema).map(Some).at(|| format!("state `{}`", self.name))
    }

    /// Reads a whole stored value as the state's own type, which `T` must be. For a collection that
    /// is a `BTreeMap`, a `BTreeSet` or a `Vec`.
    pub fn decode<T: 'static>(
        &self,
        schema: Option<&Schema>,
        bytes: Option<&[u8]>,
    ) -> Result<Option<T>> {
        let binding = schema.map_or(Ok(None), |schema| self.bind(schema))?;
        let stored = Stored { binding: binding.as_ref(), bytes, ..Stored::default() };
        let slots = (self.slots)(1);
        self.check_plain::<T>(&*slots)?;
        Ok(slots.take_plain(stored)?.and_then(|value| value.downcast().ok()).map(|value| *value))
    }

    /// The bytes that such a value is stored as; `None` if that makes it absent.
    pub fn encode<T: 'static>(&self, schema: Option<&Schema>, value: T) -> Result<Option<Vec<u8>>> {
        let binding = schema.map_or(Ok(None), |schema| self.bind(schema))?;
        let slots = (self.slots)(1);
        self.check_plain::<T>(&*slots)?;
        slots.put_plain(Box::new(value))?;
        let mut bytes = Vec::new();
        let stored = Stored { binding: binding.as_ref(), ..Stored::default() };
        Ok(match slots.save(0, stored, &mut PageWriter::whole(&mut bytes))? {
            Outcome::Written(range) => Some(bytes[range].to_vec()),
            Outcome::Cleared | Outcome::Untouched => None,
        })
    }

    fn check_plain<T: 'static>(&self, slots: &dyn AnySlots) -> Result {
        if slots.plain_type()? != std::any::TypeId::of::<T>() {
            bail!("state `{}` is not a `{}`", self.name, std::any::type_name::<T>());
        }
        Ok(())
    }

    /// As [`checker`](Self::checker) does for a value, for a page of a collection.
    pub fn check_page(&self, page: &[u8]) -> Result<Vec<String>> {
        catch_panic(|| (self.slots)(0).check_page(page))
    }

    /// A check that stored values still fit the state's type. It names the fields that the type drops.
    pub fn checker(
        &self,
        schema: Option<&Schema>,
    ) -> Result<impl Fn(&[u8]) -> Result<Vec<String>> + use<>> {
        let binding = schema.map_or(Ok(None), |schema| self.bind(schema))?;
        let slots = (self.slots)(1);
        Ok(move |bytes: &[u8]| {
            catch_panic(|| {
                slots.check(Stored {
                    binding: binding.as_ref(),
                    bytes: Some(bytes),
                    ..Stored::default()
                })
            })
        })
    }
}
