//! Refusing a data folder whose values the code can no longer read, before anything is written.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use flow_core::Result;
use flow_core::definition::{Definition, StateDefinition, StateFormat};
use flow_core::error::Place;
use flow_core::operators::with_own_description;
use flow_core::seam::StateKind;
use flow_core::wording::counted;
use rayon::prelude::*;

use crate::plan::{Node, Owner, Plan, TablePlan};
use crate::store::{Catalog, Snapshot, page_table};

/// No more dropped fields of one state are named.
const MOST_FIELDS: usize = 20;
/// How much of a table is read before it is checked.
const BLOCK_BYTES: usize = 2 << 20;

/// Tells this executable, with this choice of computations, from any other.
fn executable(plan: &Plan) -> Option<String> {
    let path = std::env::current_exe().ok()?;
    let metadata = std::fs::metadata(&path).ok()?;
    let mut hasher = DefaultHasher::new();
    (path, metadata.len(), metadata.modified().ok()?).hash(&mut hasher);
    for node in &plan.nodes {
        node.definition.map(|code| code.location).hash(&mut hasher);
    }
    Some(format!("{:016x}", hasher.finish()))
}

/// When the stored values are decoded.
#[derive(Clone, Copy, PartialEq)]
pub enum Verification {
    /// Unless this very executable has done so before.
    Once,
    Always,
}

/// Decodes every stored value. Returns warnings of stored fields that the code drops.
pub fn verify(
    plan: &Plan,
    catalog: &mut Catalog,
    snapshot: &dyn Snapshot,
    when: Verification,
) -> Result<Vec<String>> {
    let executable = executable(plan);
    let mut warnings = Vec::new();
    if when == Verification::Once && executable.as_ref() == Some(&catalog.checked_by) {
        return Ok(warnings);
    }
    for (node, code) in plan.nodes.iter().filter_map(|node| Some((node, node.definition?))) {
        verify_operators(node, code, snapshot)?;
        for declared in code.states {
            let table =
                node.contract.state(declared.name, declared.kind).map(|state| &node.tables[state]);
            if let Some(table) = table.filter(|table| table.owner == Owner::Itself) {
                warnings.extend(verify_declared(node, declared, table, snapshot)?);
            }
        }
    }
    catalog.checked_by = executable.unwrap_or_default();
    Ok(warnings)
}

fn verify_declared(
    node: &Node,
    declared: &StateDefinition,
    table: &TablePlan,
    snapshot: &dyn Snapshot,
) -> Result<Vec<String>> {
    const FIX: &str =
        "give new fields a default, or change the type back; a new name starts the state empty";
    let place = format!("computation `{}`, state `{}`", node.spec.id, declared.name);
    let mut dropped = BTreeMap::<String, u64>::new();
    let mut note = |key: &[u8], fields: Result<Vec<String>>| {
        let fields = fields.map_err(|error| format!("{error}; {FIX}"));
        let fields = fields.at(|| format!("{place}, key {}", node.contract.show_key(key)))?;
        for field in BTreeSet::from_iter(fields) {
            if dropped.len() < MOST_FIELDS || dropped.contains_key(&field) {
                *dropped.entry(field).or_default() += 1;
            }
        }
        Ok(())
    };
    let checker = || declared.checker(table.columns.as_ref());
    check_all(snapshot, &table.name, checker, &mut note)?;
    let checker = || Ok(|page: &[u8]| declared.check_page(page));
    check_all(snapshot, &page_table(&table.name), checker, |key, fields| {
        note(&key[..key.len().saturating_sub(size_of::<u64>())], fields)
    })?;

    let mut warnings = Vec::from_iter(dropped.into_iter().map(|(field, keys)| format!(
        "{place}: the field `{field}`, stored for {}, is not in the type, and is lost when its key is next written; \
         if it was renamed, add `#[serde(alias = \"{field}\")]`",
        counted(keys, "key")
    )));
    if let (StateFormat::Row(record), Some(columns), 1..) =
        (declared.format, &table.columns, snapshot.len(&table.name)?)
    {
        warnings.extend(columns.names().filter(|name| !record.has_column(name)).map(|name| {
            format!(
                "{place}: the stored column `{name}` is not in the type, and is kept unread; \
             if it was renamed, add `#[column(rename = \"{name}\")]`"
            )
        }));
    }
    Ok(warnings)
}

fn verify_operators(node: &Node, code: &Definition, snapshot: &dyn Snapshot) -> Result {
    for name in code.operator_states() {
        let Some(state) = node.contract.state(name, StateKind::Internal) else { continue };
        let table = &node.tables[state];
        let check = |value: &[u8]| {
            let value = with_own_description(value, &table.input_descriptions)?;
            code.check_operator_state(name, &node.contract, &value)
        };
        check_all(
            snapshot,
            &table.name,
            || Ok(check),
            |key, outcome| {
                outcome.at(|| {
                    format!("computation `{}`, key {}", node.spec.id, node.contract.show_key(key))
                })
            },
        )?;
    }
    Ok(())
}

/// Checks a table's values on all threads, and gives `note` each key with its outcome, in order.
fn check_all<T: Send, C: Fn(&[u8]) -> Result<T>>(
    snapshot: &dyn Snapshot,
    table: &str,
    checker: impl Fn() -> Result<C> + Sync,
    mut note: impl FnMut(&[u8], Result<T>) -> Result,
) -> Result {
    let mut last = Some(Vec::new());
    while let Some(after) = last.take() {
        let mut entries = Vec::new();
        let mut bytes = 0;
        snapshot.scan(table, &after, &mut |key, value| {
            entries.push((key.to_vec(), value.to_vec()));
            bytes += key.len() + value.len();
            last = (bytes > BLOCK_BYTES).then(|| key.to_vec());
            Ok(last.is_none())
        })?;
        let parts = entries.par_chunks(256).map(|part| {
            let check = checker()?;
            Ok(Vec::from_iter(part.iter().map(|(_, value)| check(value))))
        });
        let outcomes = parts.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        for ((key, _), outcome) in entries.iter().zip(outcomes) {
            note(key, outcome)?;
        }
    }
    Ok(())
}
