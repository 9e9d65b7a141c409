//! `was`: stored data under an old name takes the new one. Tables only swap names, so one commit
//! does it all, whatever their size.

use flow_core::definition::Definition;
use flow_core::wording::counted;
use flow_core::{Result, bail};

use crate::commit::Checkpoint;
use crate::plan::{Node, Plan};
use crate::state::{Checksums, LOADED};
use crate::store::{
    Catalog, Commit, Snapshot, Visit, belongs_to, page_table, partition_table, state_table,
    with_owner,
};

#[derive(Default)]
pub struct Renames {
    /// Each table's old name and its new one, in order.
    tables: Vec<(String, String)>,
    has_any: bool,
}

/// A store as it will be after the renames.
pub struct Renamed<'s> {
    stored: &'s dyn Snapshot,
    tables: Vec<(String, String)>,
}

const BOTH: &str = "remove one with `drop-state`, or take `was` out";

impl Renames {
    /// Changes the documents to match. It also says what it does.
    pub fn find(
        plan: &Plan,
        stored: &dyn Snapshot,
        catalog: &mut Catalog,
        checkpoint: &mut Checkpoint,
    ) -> Result<(Self, Vec<String>)> {
        let mut renames = Self::default();
        let mut told = Vec::new();
        for (node, code) in plan.nodes.iter().filter_map(|node| Some((node, node.definition?))) {
            if let Some(old) = code.was {
                if plan.node(old).is_ok() {
                    bail!(
                        "`{}` has `was = \"{old}\"`, and `{old}` is still a computation; take `was` out",
                        code.id
                    );
                }
                told.extend(renames.computation(node, old, stored, catalog, checkpoint)?);
            }
            told.extend(renames.states(code, stored, catalog)?);
        }
        for (node, old) in plan.nodes.iter().filter_map(|node| Some((node, node.input_was?))) {
            let new = node.source_name();
            if plan.source_names().any(|name| name == old) {
                bail!(
                    "`{new}` has `was = \"{old}\"`, and `{old}` is still an input; take `was` out"
                );
            }
            told.extend(renames.input(old, new, checkpoint)?);
        }
        renames.has_any = !told.is_empty();
        Ok((renames, told))
    }

    fn computation(
        &mut self,
        node: &Node,
        old: &str,
        stored: &dyn Snapshot,
        catalog: &mut Catalog,
        checkpoint: &mut Checkpoint,
    ) -> Result<Option<String>> {
        let new = &node.spec.id;
        let Some(entry) = catalog.computations.remove(old) else { return Ok(None) };
        let filled = |id: &str| -> Result<Vec<String>> {
            let is_own = |table: &str| {
                let is_position = table == partition_table(id)
                    || table.starts_with(&partition_table(&format!("{id}/")));
                belongs_to(table, id) || is_position && node.spec.is_source()
            };
            let mut tables = Vec::new();
            for table in stored.table_names()? {
                if is_own(&table) && stored.len(&table)? > 0 {
                    tables.push(table);
                }
            }
            Ok(tables)
        };
        let tables = filled(old)?;
        if !filled(new)?.is_empty() {
            if tables.is_empty() {
                return Ok(None);
            }
            bail!("the data folder has data of both `{new}` and `{old}`, which it was; {BOTH}");
        }

        self.tables
            .extend(tables.into_iter().map(|table| (table.clone(), with_owner(&table, new))));
        catalog.computations.insert(new.clone(), entry);
        checkpoint.rename(old, new, node.spec.is_source());
        Ok(Some(format!("the computation `{old}` becomes `{new}`, with its state and timers")))
    }

    fn input(
        &mut self,
        old: &str,
        new: &str,
        checkpoint: &mut Checkpoint,
    ) -> Result<Option<String>> {
        let sources = checkpoint.sources_of(old);
        if sources.is_empty() {
            return Ok(None);
        }
        if !checkpoint.sources_of(new).is_empty() {
            bail!(
                "the data folder has positions of both `{new}` and `{old}`, which it was; forget the old one with `drop-input {old}`"
            );
        }
        let tables = sources.iter().map(|source| partition_table(source));
        self.tables.extend(tables.map(|table| (table.clone(), with_owner(&table, new))));
        checkpoint.rename_input(old, new);
        Ok(Some(format!("the input `{old}` becomes `{new}`, with its positions")))
    }

    fn states(
        &mut self,
        code: &Definition,
        stored: &dyn Snapshot,
        catalog: &mut Catalog,
    ) -> Result<Vec<String>> {
        let id = code.id;
        let mut told = Vec::new();
        for (new, old) in code.states.iter().filter_map(|state| Some((state.name, state.was?))) {
            if code.states.iter().any(|state| state.name == old) {
                bail!(
                    "state `{new}` of `{id}` has `was = \"{old}\"`, and `{old}` is still a state; take `was` out"
                );
            }
            let (from, to) = (state_table(id, old), state_table(id, new));
            let keys = self.over(stored).len(&from)?;
            let Some(states) = catalog.computations.get_mut(id).map(|entry| &mut entry.states)
            else {
                break;
            };
            let Some(entry) = states.remove(old).filter(|_| keys > 0) else { continue };
            if self.over(stored).len(&to)? > 0 {
                bail!(
                    "`{id}` has keys in both the state `{new}` and `{old}`, which it was; {BOTH}"
                );
            }
            states.insert(new.to_owned(), entry);
            self.tables.push((page_table(&from), page_table(&to)));
            self.tables.push((from, to));
            told.push(format!(
                "the state `{old}` of `{id}` becomes `{new}`, with {}",
                counted(keys, "key")
            ));
        }
        Ok(told)
    }

    pub fn is_empty(&self) -> bool {
        !self.has_any
    }

    pub fn over<'s>(&self, stored: &'s dyn Snapshot) -> Renamed<'s> {
        Renamed { stored, tables: self.tables.clone() }
    }

    /// The commit must also have the catalog and the checkpoint that were changed to match.
    pub fn save(&self, stored: &dyn Snapshot, commit: &mut Commit) -> Result {
        // Else `--table` would load its rows again, over the state that has come of them.
        let mut loaded: Checksums = stored.document(LOADED)?;
        for (old, new) in &self.tables {
            commit.swap(old, new);
            let checksum = loaded.remove(old);
            loaded.extend(checksum.map(|checksum| (new.clone(), checksum)));
        }
        commit.put_document(LOADED, &loaded)
    }
}

impl Renamed<'_> {
    fn stored_name<'n>(&'n self, table: &'n str) -> &'n str {
        self.tables.iter().rev().fold(table, |name, (old, new)| match name {
            _ if name == new => old,
            _ if name == old => new,
            _ => name,
        })
    }
}

impl Snapshot for Renamed<'_> {
    fn table_names(&self) -> Result<Vec<String>> {
        let new = self.tables.iter().map(|(_, new)| new.clone());
        Ok(std::collections::BTreeSet::from_iter(self.stored.table_names()?.into_iter().chain(new))
            .into_iter()
            .collect())
    }

    fn len(&self, table: &str) -> Result<u64> {
        self.stored.len(self.stored_name(table))
    }

    fn get(&self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.stored.get(self.stored_name(table), key)
    }

    fn scan(&self, table: &str, after: &[u8], visit: &mut Visit<'_>) -> Result {
        self.stored.scan(self.stored_name(table), after, visit)
    }
}
