//! A worker's batch, some of whose keys may have state of the older kind.

use std::collections::BTreeMap;

use super::{PAGES, is_released, upgrade};
use crate::Result;
use crate::error::Place;
use crate::operators::names::WINDOW;
use crate::schema::Schema;
use crate::seam::{Backend, Batch, Contract, Effects, StateChange, StateKind};

/// The values that take the place of the batch's, by state and key.
pub struct Upgrades(BTreeMap<(usize, usize), Option<Vec<u8>>>);

struct Upgraded<'a> {
    sent: Box<dyn Backend + 'a>,
    upgrades: &'a Upgrades,
}

impl Upgrades {
    /// Converts what needs it.
    pub fn find(contract: &Contract, batch: &Batch<'_>) -> Result<Self> {
        let page_states = PAGES.map(|name| contract.state(name, StateKind::Internal));
        let mut upgrades = BTreeMap::new();
        for (state, table) in contract.states.iter().enumerate() {
            // An empty value is of the older kind in any state that had one.
            if table.kind != StateKind::Internal || !is_released(&table.name, &[]) {
                continue;
            }
            for key in 0..batch.keys.len() {
                let value = batch.state.value(state, key);
                let Some(value) = value.filter(|value| is_released(&table.name, value)) else {
                    continue;
                };
                let pages = page_states.map(|page| batch.state.value(page?, key));
                let upgraded = upgrade(&table.name, value, pages).at(|| {
                    format!("state `{}`, key {}", table.name, contract.show_key(batch.keys[key]))
                })?;
                upgrades.insert((state, key), upgraded);
                let taken = page_states.into_iter().flatten().filter(|_| table.name != WINDOW);
                let filled = taken.filter(|&page| batch.state.value(page, key).is_some());
                upgrades.extend(filled.map(|page| ((page, key), None)));
            }
        }
        Ok(Self(upgrades))
    }

    /// The batch with those values.
    pub fn over<'a>(&'a self, batch: Batch<'a>) -> Batch<'a> {
        if self.0.is_empty() {
            return batch;
        }
        Batch { state: Box::new(Upgraded { sent: batch.state, upgrades: self }), ..batch }
    }

    /// Has them stored, where the batch has not changed them further.
    pub fn add_to(&self, effects: &mut Effects) {
        if self.0.is_empty() {
            return;
        }
        let changes = effects.states.iter();
        let changed =
            foldhash::HashSet::from_iter(changes.map(|change| (change.state, change.key)));
        for (&(state, key), value) in &self.0 {
            let state = state as u32;
            if !changed.contains(&(state, key as u32)) {
                let value = value.as_ref().map(|value| effects.store(value));
                effects.states.push(StateChange { state, key: key as u32, value });
            }
        }
    }
}

impl Backend for Upgraded<'_> {
    fn columns(&self, state: usize) -> Option<&Schema> {
        self.sent.columns(state)
    }

    fn value(&self, state: usize, index: usize) -> Option<&[u8]> {
        match self.upgrades.0.get(&(state, index)) {
            Some(upgraded) => upgraded.as_deref(),
            None => self.sent.value(state, index),
        }
    }
}
