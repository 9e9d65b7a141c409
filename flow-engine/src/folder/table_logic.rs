//! Refusing code that would take back, from a table's results, what other code has put there.

use flow_core::definition::TableRole;
use flow_core::seam::Role;
use flow_core::{Result, bail};

use crate::plan::{Node, Plan};
use crate::store::{Catalog, Snapshot, TableLogic};

const START_AGAIN: &str = "use a new data folder, which reads the tables from their start";

impl TableLogic {
    pub fn of(node: &Node) -> Option<Self> {
        let code = node
            .definition
            .filter(|code| !matches!(code.tables.role, TableRole::Handler | TableRole::Keyer))?;
        let mut shape =
            format!("{:?} by {} on {:?}", code.tables.role, node.contract.key, code.tables.on);
        let results = code.output_streams().filter(|_| code.tables.role.writes_changes());
        for (stream, record) in code.input_streams().chain(results) {
            // The stream of a keyer has the computation's id too, which may be renamed.
            let name = flow_core::definition::unkeyed(stream, code.id);
            shape.extend(
                record
                    .table()
                    .map(|table| format!("; {name} {} by {:?}", table.row, record.primary_key)),
            );
        }
        Some(Self { shape, fingerprint: code.tables.fingerprint.to_owned() })
    }
}

/// The first input table that a stream follows from, and that has rows.
pub fn filled_input_of<'p>(
    plan: &'p Plan,
    stream: usize,
    snapshot: &dyn Snapshot,
) -> Result<Option<&'p str>> {
    for node in plan.input_tables_of(stream) {
        if let ([rows], [table]) = (&node.tables[..], &node.spec.outputs[..])
            && snapshot.len(&rows.name)? > 0
        {
            return Ok(Some(table));
        }
    }
    Ok(None)
}

pub fn check(plan: &Plan, catalog: &Catalog, snapshot: &dyn Snapshot) -> Result {
    for node in &plan.nodes {
        let id = &node.spec.id;
        let stored = catalog.computations.get(id).and_then(|entry| entry.table_logic.as_ref());
        let Some(wanted) = TableLogic::of(node).filter(|wanted| Some(wanted) != stored) else {
            continue;
        };
        let role = if node.table_role() == TableRole::Input { Role::Output } else { Role::Input };
        for (local, _) in node.contract.streams_in(role) {
            let Some(table) = filled_input_of(plan, node.global[local], snapshot)? else {
                continue;
            };
            match stored {
                None => bail!(
                    "`{id}` is new, and would miss the rows that `{table}` has already; take it out, or {START_AGAIN}"
                ),
                Some(old) if old.shape != wanted.shape => bail!(
                    "the rows of `{table}` have gone through `{id}` as\n  {}\nand it is now\n  {}\nChange that back, or {START_AGAIN}",
                    old.shape,
                    wanted.shape
                ),
                Some(old) => bail!(
                    "the function of `{id}` has changed, so the results that it gave for the rows of `{table}` cannot be taken back. \
                     If it gives the same results as before, add `same_as = \"{}\"` to its attribute; if not, {START_AGAIN}",
                    old.fingerprint
                ),
            }
        }
    }
    Ok(())
}
