//! Whether a plan fits what a store holds. A start and `check` both ask it, and it writes nothing.

use std::collections::BTreeSet;

use flow_core::{Result, bail};

use super::renames::Renames;
use crate::calls::StoredInboxes;
use crate::commit::Checkpoint;
use crate::plan::{Node, Plan};
use crate::sort::Sorters;
use crate::state::{Verification, verify};
use crate::store::{Catalog, Snapshot};

/// The store's documents, as a run of the plan takes them.
pub struct Fit {
    pub catalog: Catalog,
    pub checkpoint: Checkpoint,
    pub renames: Renames,
    pub inboxes: StoredInboxes,
    pub sorters: Sorters,
    pub remarks: Vec<Remark>,
}

pub enum Remark {
    /// What a start does to the store.
    Change(String),
    /// Stored data that the code would not use.
    Warning(String),
}

impl Fit {
    /// `is_async` says whether a node's calls are made from an inbox.
    pub fn of(
        plan: &mut Plan,
        stored: &dyn Snapshot,
        is_async: &dyn Fn(usize, &Node) -> bool,
        verification: Verification,
    ) -> Result<Self> {
        let mut catalog: Catalog = stored.document(Catalog::NAME)?;
        let mut checkpoint: Checkpoint = stored.document(Checkpoint::NAME)?;
        let (renames, renamed) = Renames::find(plan, stored, &mut catalog, &mut checkpoint)?;
        let snapshot = &renames.over(stored);

        let mut remarks = Vec::from_iter(renamed.into_iter().map(Remark::Change));
        super::table_logic::check(plan, &catalog, snapshot)?;
        let wanted = plan.catalog_entries();
        let additions = catalog.additions(&wanted);
        if let Some((addition, (id, state))) =
            additions.first().zip(catalog.abandoned(&wanted, snapshot)?)
        {
            bail!(
                "{addition}, and the code no longer names the state `{state}` of `{id}`. If that is a rename, say `was`; \
                 if not, remove the old one with `drop-state {id} {state}`"
            );
        }
        remarks.extend(additions.into_iter().map(Remark::Change));
        let mut orphans = catalog.merge(&wanted, snapshot)?;
        orphans.extend(unnamed_inputs(plan, &checkpoint)?);
        remarks.extend(orphans.into_iter().map(|orphan| {
            Remark::Warning(format!(
                "the data folder has {orphan}, which the code no longer names; it is kept"
            ))
        }));

        plan.adopt(&catalog);
        remarks.extend(
            verify(plan, &mut catalog, snapshot, verification)?.into_iter().map(Remark::Warning),
        );
        let inboxes = StoredInboxes::load(plan, is_async, snapshot, &checkpoint.inboxes)?;
        let sorters = Sorters::open(plan, snapshot, &checkpoint.sorters)?;
        Ok(Self { catalog, checkpoint, renames, inboxes, sorters, remarks })
    }
}

/// The inputs that the code no longer names, in words. Beside a new one, that is most likely a rename.
fn unnamed_inputs(plan: &Plan, checkpoint: &Checkpoint) -> Result<Vec<String>> {
    let stored = checkpoint.inputs();
    let named = BTreeSet::from_iter(plan.source_names());
    if let Some((old, new)) = stored.difference(&named).next().zip(named.difference(&stored).next())
    {
        bail!(
            "the data folder has read the input `{old}`, and the code has `{new}`, which would be read from its start. \
             If that is a rename, add `was = \"{old}\"` to its attribute; if not, forget the old one with `drop-input {old}`"
        );
    }
    Ok(stored.difference(&named).map(|old| format!("the positions of the input `{old}`")).collect())
}
