//! What a data folder holds, in enough detail to read it without the code that wrote it.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::operators::is_inner_state;
use flow_core::schema::{Column, Schema};
use flow_core::wording::{choices, list};
use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use super::names::{inbox_table, sorting_table, state_table, timer_table};
use super::snapshot::Snapshot;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    pub computations: BTreeMap<String, ComputationEntry>,
    /// Tells the executable that last checked the stored values from any other.
    pub checked_by: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ComputationEntry {
    /// The key's plain columns.
    pub key: Schema,
    pub states: BTreeMap<String, StateEntry>,
    pub timers: BTreeSet<String>,
    /// Present if the last run had it, and it must have seen every change of its tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table_logic: Option<TableLogic>,
}

/// What decides the results of a table's operator. It takes those back by working them out again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TableLogic {
    /// Its kind, its streams, its key and the columns of its tables, in words.
    pub shape: String,
    /// That of its function.
    pub fingerprint: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StateEntry {
    pub encoding: Encoding,
    /// The columns of a row. They are only ever added to, and an older row has nulls for the new ones.
    pub columns: Option<Schema>,
    /// Where rows wait in it, the columns that they have had. Values refer to these by their places.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub input_descriptions: Vec<String>,
    /// Whether a run has gone without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Yson,
    Collection,
    Protobuf,
    Raw,
    Row,
    /// Written by another SDK's companion.
    Opaque,
}

impl Catalog {
    pub const NAME: &str = "catalog";

    /// A state's key, its exact name, and its entry. The `/` of a table's name may be left out, and
    /// so may the whole name of a computation's only state.
    pub fn state(
        &self,
        computation: &str,
        state: Option<&str>,
    ) -> Result<(&Schema, &str, &StateEntry)> {
        let Some(stored) = self.computations.get(computation) else {
            let stateful = self.computations.iter().filter(|(_, entry)| !entry.states.is_empty());
            let known = choices(computation, stateful.map(|(id, _)| id.as_str()));
            bail!("there is no computation `{computation}`; {known}");
        };
        let names = || stored.states.keys().map(String::as_str);
        let state = match (state, &Vec::from_iter(names().filter(|name| !is_inner_state(name)))[..])
        {
            (Some(state), _) | (None, &[state]) => state,
            (None, []) => bail!("`{computation}` has no state"),
            (None, several) => bail!("`{computation}` has the states {}; name one", list(several)),
        };
        let found = stored.states.get_key_value(state);
        match found.or(stored.states.get_key_value(&format!("/{state}"))) {
            Some((name, entry)) => Ok((&stored.key, name, entry)),
            None => bail!("`{computation}` has no state `{state}`; {}", choices(state, names())),
        }
    }

    /// The states of `wanted` that it lacks, in words. In a new folder that goes without saying.
    pub fn additions(&self, wanted: &BTreeMap<String, ComputationEntry>) -> Vec<String> {
        let mut additions = Vec::new();
        for (id, entry) in wanted.iter().filter(|_| !self.computations.is_empty()) {
            let is_new = |name: &&String| {
                self.computations.get(id).is_none_or(|stored| !stored.states.contains_key(*name))
            };
            additions.extend(
                entry
                    .states
                    .keys()
                    .filter(is_new)
                    .map(|name| format!("the state `{name}` of `{id}` starts empty")),
            );
        }
        additions
    }

    /// The first state, with its computation, that has keys and was in use, and that `wanted` lacks.
    pub fn abandoned(
        &self,
        wanted: &BTreeMap<String, ComputationEntry>,
        snapshot: &dyn Snapshot,
    ) -> Result<Option<(&str, &str)>> {
        for (id, stored) in &self.computations {
            for (name, entry) in &stored.states {
                let is_wanted = wanted.get(id).is_some_and(|own| own.states.contains_key(name));
                if !is_wanted && !entry.is_unused && snapshot.len(&state_table(id, name))? > 0 {
                    return Ok(Some((id, name)));
                }
            }
        }
        Ok(None)
    }

    /// Takes in what the pipeline needs now, or refuses if stored data would be misread.
    ///
    /// Returns the stored states and timers that the pipeline no longer names.
    pub fn merge(
        &mut self,
        wanted: &BTreeMap<String, ComputationEntry>,
        snapshot: &dyn Snapshot,
    ) -> Result<Vec<String>> {
        let mut orphans = Vec::new();
        for (id, stored) in &mut self.computations {
            let wanted = wanted.get(id);
            stored.table_logic = None;
            for (name, mut entry) in std::mem::take(&mut stored.states) {
                let keys = snapshot.len(&state_table(id, &name))?;
                if keys == 0 {
                    continue;
                }
                entry.is_unused = wanted.is_none_or(|wanted| !wanted.states.contains_key(&name));
                if entry.is_unused {
                    orphans.push(format!("state `{name}` of `{id}` ({keys} keys)"));
                }
                stored.states.insert(name, entry);
            }
            for name in std::mem::take(&mut stored.timers) {
                let pending = snapshot.len(&timer_table(id, &name))?;
                if pending == 0 {
                    continue;
                }
                if wanted.is_none_or(|wanted| !wanted.timers.contains(&name)) {
                    orphans.push(format!("timer `{name}` of `{id}` ({pending} pending)"));
                }
                stored.timers.insert(name);
            }
            let waiting = snapshot.len(&inbox_table(id))? + snapshot.len(&sorting_table(id))?;
            if waiting > 0 && wanted.is_none() {
                orphans.push(format!("{waiting} messages that wait for `{id}`"));
            }
        }
        for (id, wanted) in wanted {
            let has_inbox = snapshot.len(&inbox_table(id))? > 0;
            self.computations.entry(id.clone()).or_default().merge(id, wanted, has_inbox)?;
        }
        Ok(orphans)
    }
}

/// Whether values written under one column read the same under the other.
fn holds_the_same(a: &Column, b: &Column) -> bool {
    let x = a.ty.required();
    let y = b.ty.required();
    a.name == b.name
        && x.travels_like(y)
        && x.time_scale() == y.time_scale()
        && (x == y || x.wire() != flow_core::schema::Wire::Composite)
}

impl ComputationEntry {
    fn merge(&mut self, id: &str, wanted: &Self, has_inbox: bool) -> Result {
        const FIX: &str =
            "change the code back, start it empty with `drop-state`, or use a new data folder";
        let old = &self.key.columns;
        let new = &wanted.key.columns;
        let same_key =
            old.len() == new.len() && old.iter().zip(new).all(|(a, b)| holds_the_same(a, b));
        if !same_key && (has_inbox || !self.states.is_empty() || !self.timers.is_empty()) {
            bail!(
                "computation `{id}` is stored under the key {}, but now has the key {}; {FIX}",
                self.key,
                wanted.key
            );
        }
        self.key = wanted.key.clone();
        self.table_logic.clone_from(&wanted.table_logic);
        self.timers.extend(wanted.timers.iter().cloned());
        for (name, new) in &wanted.states {
            let old = self.states.entry(name.clone()).or_insert_with(|| new.clone());
            match (old.encoding, new.encoding) {
                (_, Encoding::Opaque) => {}
                (Encoding::Opaque, known) => old.encoding = known,
                (stored, now) if stored != now => bail!(
                    "state `{name}` of `{id}` is stored as {stored:?}, but the code has it as {now:?}; {FIX}"
                ),
                _ => {}
            }
            for description in &new.input_descriptions {
                if !old.input_descriptions.contains(description) {
                    old.input_descriptions.push(description.clone());
                }
            }
            for column in new.columns.iter().flat_map(|schema| &schema.columns) {
                let columns = &mut old.columns.get_or_insert_default().columns;
                match columns.iter_mut().find(|stored| stored.name == column.name) {
                    None => columns.push(column.clone()),
                    Some(stored) if holds_the_same(stored, column) => *stored = column.clone(),
                    Some(stored) => bail!(
                        "state `{name}` of `{id}` has `{}` stored as {}, but the code has it as {}; {FIX}",
                        column.name,
                        stored.ty.required(),
                        column.ty.required()
                    ),
                }
            }
        }
        Ok(())
    }
}
