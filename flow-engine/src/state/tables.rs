//! Rows from outside that become external or joined state.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_connector_api::{AnySource, Location, RunFacts, drain};
use flow_core::Result;
use flow_core::definition::StateFormat;
use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::schema::{Projection, Schema};

use super::states::States;
use crate::plan::{Node, Owner, Plan, TablePlan};
use crate::spool::Spool;
use crate::store::{Commit, Store};

/// The stored document that has, by table, the checksum of the rows last loaded into it.
pub const LOADED: &str = "tables";
const POLL: Duration = Duration::from_millis(40);

pub type Checksums = BTreeMap<String, u32>;

/// Where a table's rows come from.
pub trait TableSource: Send {
    /// A source that gives all the rows, and then finishes.
    fn rows(&self) -> AnySource;

    /// Whether the rows may have changed since the last call.
    fn has_changed(&mut self) -> bool;

    /// Whether that is asked also in a run that does not follow its input.
    fn is_always_watched(&self) -> bool;
}

/// A state, by its node and its index in that node's contract, and what fills it.
pub struct TableBinding {
    pub node: usize,
    pub state: usize,
    pub source: Box<dyn TableSource>,
}

pub struct Tables {
    plan: Arc<Plan>,
    store: Arc<Store>,
    run: RunFacts,
    bindings: Vec<TableBinding>,
    is_following: bool,
    next_look: Instant,
}

impl Tables {
    /// A joined table is replaced by its rows. An external one takes them once, over what it has.
    pub fn load(
        plan: &Arc<Plan>,
        store: &Arc<Store>,
        run: &RunFacts,
        bindings: Vec<TableBinding>,
    ) -> Result<Self> {
        let mut tables = Self {
            plan: Arc::clone(plan),
            store: Arc::clone(store),
            run: RunFacts {
                is_following: false,
                is_catching_up: false,
                is_halted: Arc::default(),
                ..run.clone()
            },
            is_following: run.is_following,
            next_look: Instant::now(),
            bindings,
        };
        for index in 0..tables.bindings.len() {
            tables.bindings[index].source.has_changed();
            let binding = &tables.bindings[index];
            tables.write(binding, tables.fetch(binding)?)?;
        }
        Ok(tables)
    }

    /// Replaces the joined tables whose rows have changed.
    pub fn refresh(&mut self, states: &mut States) -> Result {
        let started = Instant::now();
        if started < self.next_look {
            return Ok(());
        }
        let mut changed = Vec::new();
        for (index, binding) in self.bindings.iter_mut().enumerate() {
            let owner = self.plan.nodes[binding.node].tables[binding.state].owner;
            let is_watched = self.is_following || binding.source.is_always_watched();
            if owner == Owner::Outside && is_watched && binding.source.has_changed() {
                changed.push(index);
            }
        }
        self.next_look = Instant::now() + POLL.max(started.elapsed() * 100);
        for binding in changed.into_iter().map(|index| &self.bindings[index]) {
            match self.fetch(binding) {
                Ok(rows) => {
                    let has_changed = self.write(binding, rows)?;
                    states.reread_tables(binding.node)?;
                    if has_changed {
                        let spec = &self.plan.nodes[binding.node].spec;
                        let name = &spec.states[binding.state].name;
                        tracing::info!("reloaded the table `{name}` of `{}`", spec.id);
                    }
                }
                // They may be half written.
                Err(error) => tracing::warn!("the table keeps its old rows: {error}"),
            }
        }
        Ok(())
    }

    fn parts(&self, binding: &TableBinding) -> (&Node, &TablePlan) {
        let node = &self.plan.nodes[binding.node];
        (node, &node.tables[binding.state])
    }

    /// Reads all the rows before any is stored, and only once: a pipe has them only once.
    fn fetch(&self, binding: &TableBinding) -> Result<Spool> {
        let mut rows = Spool::new();
        let hasher = RandomState::new();
        let mut keys = HashSet::new();
        let mut repeat = None;
        self.read(binding, |key, value, location| {
            rows.push(key, value)?;
            if repeat.is_none() && !keys.insert(hasher.hash_one(key)) {
                repeat = Some(location());
            }
            Ok(())
        })?;
        if let Some(location) = repeat {
            tracing::warn!(
                "{location}: an earlier row has the same key; each key keeps its last row"
            );
        }
        Ok(rows)
    }

    /// Stores the rows, and says whether they differ from those loaded last.
    ///
    /// A large table takes several commits. Its checksum comes with the last, so a load that was
    /// cut short is done again before any round can see it.
    fn write(&self, binding: &TableBinding, rows: Spool) -> Result<bool> {
        let checksum = rows.checksum();
        let (_, table) = self.parts(binding);
        let mut loaded: Checksums = self.store.read().document(LOADED)?;
        let mut commit = Commit::default();
        match loaded.remove(&table.name) {
            Some(old) if old == checksum => return Ok(false),
            Some(_) => {
                commit.put_document(LOADED, &loaded)?;
                self.store.commit(std::mem::take(&mut commit))?;
            }
            None => {}
        }
        if table.owner == Owner::Outside {
            self.store.clear(&table.name)?;
        }
        rows.replay(|key, value| {
            commit.table(&table.name).set(key, value);
            self.store.commit_if_large(&mut commit)
        })?;
        loaded.insert(table.name.clone(), checksum);
        commit.put_document(LOADED, &loaded)?;
        self.store.commit(commit)?;
        Ok(true)
    }

    /// Gives `take` each key, its value unless that is all nulls, and a way to say where it is.
    fn read(
        &self,
        binding: &TableBinding,
        mut take: impl FnMut(&[u8], Option<&[u8]>, &dyn Fn() -> Location) -> Result,
    ) -> Result {
        let (node, table) = self.parts(binding);
        let name = &node.spec.states[binding.state].name;
        let declared =
            node.definition.and_then(|code| code.states.iter().find(|state| state.name == name));
        let check = declared.map(|state| state.checker(table.columns.as_ref())).transpose()?;

        let columns = table.columns.clone().unwrap_or_default();
        let mut schema =
            Schema::from_iter(table.key.columns.iter().chain(&columns.columns).cloned());
        if let Some(StateFormat::Row(record)) = declared.map(|state| state.format) {
            schema.adopt_hints(&record.field_schema().unwrap_or_default())?;
        }
        if let Some(zone) = &self.plan.zone {
            schema.assume_zone(zone);
        }
        let schema = Arc::new(schema);
        let to_key = Projection::new(&schema, &table.key);
        let to_value = Projection::new(&schema, &columns);

        drain(binding.source.rows(), (&self.run, name), &schema, |drained| {
            let location = &|| drained.location();
            let row = drained.row().at(location)?;
            let mut key = Vec::new();
            to_key.apply(row, &mut key)?;
            let mut value = Vec::new();
            to_value.apply(row, &mut value)?;

            let is_present = Cells::collect(&value, 0)?.iter().any(|cell| *cell != Cell::Null);
            if let Some(check) = check.as_ref().filter(|_| is_present) {
                check(&value).at(location)?;
            }
            take(&key, is_present.then_some(&value), location).map(ControlFlow::Continue)
        })
    }
}
