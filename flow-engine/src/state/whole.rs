//! Code that is given one value per key: that of a companion, and that whose calls are undone singly.

use flow_core::Result;
use flow_core::collections::{ReadPage, fold};
use flow_core::operators::with_own_description;

use crate::plan::{Node, Owner, TablePlan};
use crate::store::{Snapshot, Store, page_key, page_table};

/// Whether a table's values refer to what is kept apart from them: pages, and descriptions of inputs.
pub fn has_parts(table: &TablePlan, stored: &dyn Snapshot) -> Result<bool> {
    Ok(!table.input_descriptions.is_empty() || stored.len(&page_table(&table.name))? > 0)
}

/// A value of such a table, with its parts inside.
pub fn whole_value(table: &TablePlan, root: &[u8], pages: ReadPage<'_>) -> Result<Vec<u8>> {
    Ok(with_own_description(&fold(root, pages)?, &table.input_descriptions)?.into_owned())
}

/// Moves into a node's values the parts that an earlier run has kept apart.
pub fn make_values_whole(node: &Node, store: &Store) -> Result {
    for table in node.tables.iter().filter(|table| table.owner == Owner::Itself) {
        if !has_parts(table, store)? {
            continue;
        }
        let pages = page_table(&table.name);
        store.rewrite(&table.name, |key, root, commit| {
            let whole = whole_value(table, root, &mut |number| {
                let key = page_key(key, number);
                let page = store.get(&pages, &key)?;
                commit.table(&pages).replace(&key, page.as_ref().map(Vec::len), None);
                Ok(page)
            })?;
            if whole != root {
                commit.table(&table.name).replace(key, Some(root.len()), Some(&whole));
            }
            Ok(())
        })?;
    }
    Ok(())
}
