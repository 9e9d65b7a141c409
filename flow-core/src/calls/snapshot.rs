//! One key's states as bytes, to go back to when a call fails.

use std::time::{Duration, Instant};

use crate::Result;
use crate::collections::PageWriter;
use crate::function::Scope;
use crate::seam::catch_panic;
use crate::seam::codec::Stored;
use crate::seam::slots::Outcome;

/// Values smaller than this, together, are encoded after every call.
const LARGE: usize = 4096;
/// A cautious guess at the time that encoding takes, for values that have not been timed yet.
const NANOS_PER_BYTE: u64 = 10;

pub(super) struct Snapshot<'a> {
    scope: &'a Scope<'a>,
    key: usize,
    /// By declared state.
    values: Vec<Value>,
    last_update: Duration,
}

#[derive(Clone)]
enum Value {
    /// What the batch brought.
    Stored,
    Changed(Option<Vec<u8>>),
}

impl<'a> Snapshot<'a> {
    pub fn new(scope: &'a Scope<'a>, key: u32) -> Self {
        Self {
            scope,
            key: key as usize,
            values: vec![Value::Stored; scope.slots.len()],
            last_update: Duration::ZERO,
        }
    }

    /// The bytes of the values that differ from the batch's.
    pub fn changed_size(&self) -> usize {
        let size = |value: &Value| match value {
            Value::Changed(Some(bytes)) => bytes.len(),
            Value::Changed(None) | Value::Stored => 0,
        };
        self.values.iter().map(size).sum()
    }

    /// About how long an update would take, if the values are large enough for that to matter.
    pub fn update_cost(&self) -> Option<Duration> {
        let unchanged =
            self.scope.bindings.own_states().filter_map(|state| match self.values[state] {
                Value::Stored => self.scope.stored(state, self.key).bytes,
                Value::Changed(_) => None,
            });
        let size = self.changed_size() + unchanged.map(<[u8]>::len).sum::<usize>();
        let guess = Duration::from_nanos(size as u64 * NANOS_PER_BYTE);
        (size >= LARGE).then(|| guess.max(self.last_update))
    }

    /// Whether the call that has just ended changed a value.
    pub fn note_changes(&self) -> Result<bool> {
        let mut changed = false;
        for state in self.scope.bindings.own_states() {
            changed |= self.scope.slots[state].note_change(self.key)?;
        }
        Ok(changed)
    }

    /// Encodes the values that have changed. After an error the snapshot is as it was.
    pub fn update(&mut self) -> Result {
        let started = Instant::now();
        let mut changes = Vec::new();
        for state in self.scope.bindings.own_states() {
            let mut bytes = Vec::new();
            let mut out = PageWriter::whole(&mut bytes);
            match catch_panic(|| self.scope.encode(state, self.key, &mut out))? {
                Outcome::Untouched => {}
                Outcome::Cleared => changes.push((state, None)),
                Outcome::Written(_) => changes.push((state, Some(bytes))),
            }
        }
        for (state, bytes) in changes {
            self.values[state] = Value::Changed(bytes);
        }
        self.last_update = started.elapsed();
        Ok(())
    }

    /// Puts the snapshot in place of the decoded values.
    pub fn restore(&self) -> Result {
        for state in self.scope.bindings.own_states() {
            let slots = &self.scope.slots[state];
            catch_panic(|| match &self.values[state] {
                Value::Stored => slots.unload(self.key),
                Value::Changed(bytes) => {
                    let stored = self.scope.stored(state, self.key);
                    slots.reset(self.key, Stored { bytes: bytes.as_deref(), ..stored })
                }
            })?;
        }
        Ok(())
    }

    /// The new values, each with its state's index in the contract. The decoded ones are dropped.
    pub fn take_changes(&mut self) -> Result<Vec<(usize, Option<Vec<u8>>)>> {
        let mut changes = Vec::new();
        for state in self.scope.bindings.own_states() {
            catch_panic(|| self.scope.slots[state].unload(self.key))?;
            if let Value::Changed(bytes) = std::mem::replace(&mut self.values[state], Value::Stored)
            {
                changes.push((self.scope.bindings.states[state], bytes));
            }
        }
        Ok(changes)
    }
}
