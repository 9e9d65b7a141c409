//! A declared state, and its values outside a batch.

use std::any::Any;

use crate::Result;
use crate::error::Place;
use crate::record::Binding;
use crate::schema::Schema;
use crate::seam::slots::{AnySlots, Outcome, Slots, StateFormat, Stored};
use crate::seam::{StateKind, catch_panic};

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

    /// Reads a stored value as the state's own type, which `T` must be.
    pub fn decode<T: 'static>(
        &self,
        schema: Option<&Schema>,
        bytes: Option<&[u8]>,
    ) -> Result<Option<T>> {
        self.with_slot(schema, bytes, |slots: &Slots<T>, _, stored| {
            Ok(slots.write(0, stored)?.value.take())
        })
    }

    /// The bytes that `value` is stored as; `None` if that makes it absent.
    pub fn encode<T: 'static>(&self, schema: Option<&Schema>, value: T) -> Result<Option<Vec<u8>>> {
        self.with_slot(schema, None, |slots: &Slots<T>, untyped, stored| {
            let mut slot = slots.write(0, stored)?;
            slot.value = Some(value);
            slot.changed = true;
            drop(slot);
            let mut bytes = Vec::new();
            Ok(matches!(untyped.save(0, stored, &mut bytes)?, Outcome::Written).then_some(bytes))
        })
    }

    fn with_slot<T: 'static, R>(
        &self,
        schema: Option<&Schema>,
        bytes: Option<&[u8]>,
        open: impl FnOnce(&Slots<T>, &dyn AnySlots, Stored<'_>) -> Result<R>,
    ) -> Result<R> {
        let binding = schema.map_or(Ok(None), |schema| self.bind(schema))?;
        let slots = (self.slots)(1);
        let typed = (&*slots as &dyn Any).downcast_ref().ok_or_else(|| {
            format!("state `{}` is not a `{}`", self.name, std::any::type_name::<T>())
        })?;
        open(typed, &*slots, Stored { binding: binding.as_ref(), bytes })
    }

    /// A check that stored values still fit the state's type. It names the fields that the type drops.
    pub fn checker(
        &self,
        schema: Option<&Schema>,
    ) -> Result<impl Fn(&[u8]) -> Result<Vec<String>> + use<>> {
        let binding = schema.map_or(Ok(None), |schema| self.bind(schema))?;
        let slots = (self.slots)(1);
        Ok(move |bytes: &[u8]| {
            catch_panic(|| slots.check(Stored { binding: binding.as_ref(), bytes: Some(bytes) }))
        })
    }
}
