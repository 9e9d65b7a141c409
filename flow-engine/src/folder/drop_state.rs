//! Removing a state, or a timer stream, for good.

use std::collections::BTreeSet;

use flow_core::operators::{is_operator_state, is_part_of_operator};
use flow_core::wording::{choices, counted};
use flow_core::{Result, bail};

use crate::commit::Checkpoint;
use crate::state::{Checksums, LOADED};
use crate::store::{Catalog, Commit, Folder, hold_table, page_table, state_table, timer_table};

/// Says what it has dropped. An operator's states and timers go together, as each needs the others.
pub fn drop_state(folder: &Folder, id: &str, name: &str) -> Result<Vec<String>> {
    folder.change(|stored, commit| {
        let mut catalog: Catalog = stored.document(Catalog::NAME)?;
        let known = choices(id, catalog.computations.keys().map(String::as_str));
        let Some(entry) = catalog.computations.get_mut(id) else {
            bail!("there is no computation `{id}`; {known}");
        };
        let names = BTreeSet::from_iter(entry.states.keys().chain(&entry.timers).cloned());
        let Some(name) = names.get(name).or(names.get(&format!("/{name}"))) else {
            bail!(
                "`{id}` has no state or timer `{name}`; {}",
                choices(name, names.iter().map(String::as_str))
            );
        };
        // A timer with the name of a state is left for the next command.
        let is_state = entry.states.contains_key(name);
        let is_operator =
            names.iter().any(|own| is_operator_state(own) && is_part_of_operator(own, name));
        let goes = |own: &String, is_own_state: bool| match is_operator {
            true => is_part_of_operator(name, own),
            false => own == name && is_own_state == is_state,
        };

        let mut told = Vec::new();
        let mut loaded: Checksums = stored.document(LOADED)?;
        for (state, _) in entry.states.extract_if(.., |own, _| goes(own, true)) {
            let table = state_table(id, &state);
            told.push(format!(
                "the state `{state}` of `{id}`, with {}",
                counted(stored.len(&table)?, "key")
            ));
            loaded.remove(&table);
            commit.discard(&page_table(&table));
            commit.discard(&table);
        }
        let mut checkpoint: Checkpoint = stored.document(Checkpoint::NAME)?;
        for timer in entry.timers.extract_if(.., |own| goes(own, false)) {
            let table = timer_table(id, &timer);
            told.push(format!(
                "the timer `{timer}` of `{id}`, with {} pending",
                stored.len(&table)?
            ));
            checkpoint.timers.first.remove(&format!("{id}/{timer}"));
            commit.discard(&table);
            commit.discard(&hold_table(id, &timer));
        }
        save(commit, &catalog, &checkpoint, &loaded)?;
        Ok(told)
    })
}

fn save(
    commit: &mut Commit,
    catalog: &Catalog,
    checkpoint: &Checkpoint,
    loaded: &Checksums,
) -> Result {
    commit.put_document(Catalog::NAME, catalog)?;
    commit.put_document(Checkpoint::NAME, checkpoint)?;
    commit.put_document(LOADED, loaded)
}
