//! Format 2, which differs in how operators keep their state.
//!
//! It is converted in place, a key with its pages in one commit. A converted value is told from the
//! others by its first bytes, so the work goes on where a kill has left it.

use flow_core::Result;
use flow_core::error::Place;
use flow_core::operators::names::WINDOW;
use flow_core::operators::released::{PAGES, is_released, upgrade};

use super::changes::Commit;
use super::database::Store;
use super::names::state_table;
use super::snapshot::{Snapshot, Visit};

/// A store as it will be once it is converted.
pub struct Converted<'s>(pub &'s dyn Snapshot);

/// The computation and the state of a table that has one.
fn state_of(table: &str) -> Option<(&str, &str)> {
    table.strip_prefix("state/")?.split_once('/')
}

fn is_of_pages(table: &str) -> bool {
    state_of(table).is_some_and(|(_, state)| PAGES.contains(&state))
}

/// A value as format 3 has it, and the tables whose value for the key has gone into that.
struct Conversion {
    value: Option<Vec<u8>>,
    taken: Vec<String>,
}

impl Converted<'_> {
    /// `None` if the value stays as it is.
    fn convert(&self, table: &str, key: &[u8], value: &[u8]) -> Result<Option<Conversion>> {
        let Some((id, state)) = state_of(table).filter(|(_, state)| is_released(state, value))
        else {
            return Ok(None);
        };
        let mut pages = PAGES.map(|_| None);
        let mut taken = Vec::new();
        for (page, name) in pages.iter_mut().zip(PAGES).filter(|_| state != WINDOW) {
            *page = self.0.get(&state_table(id, name), key)?;
            taken.extend(page.as_ref().map(|_| state_table(id, name)));
        }
        let value = upgrade(state, value, pages.each_ref().map(Option::as_deref))
            .at(|| format!("cannot convert the state `{state}` of `{id}`"))?;
        Ok(Some(Conversion { value, taken }))
    }
}

impl Snapshot for Converted<'_> {
    fn table_names(&self) -> Result<Vec<String>> {
        Ok(self.0.table_names()?.into_iter().filter(|table| !is_of_pages(table)).collect())
    }

    fn len(&self, table: &str) -> Result<u64> {
        if is_of_pages(table) { Ok(0) } else { self.0.len(table) }
    }

    fn get(&self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(value) = self.0.get(table, key)? else { return Ok(None) };
        Ok(self.convert(table, key, &value)?.map_or(Some(value), |converted| converted.value))
    }

    fn scan(&self, table: &str, after: &[u8], visit: &mut Visit<'_>) -> Result {
        self.0.scan(table, after, &mut |key, value| match self.convert(table, key, value)? {
            Some(converted) => converted.value.map_or(Ok(true), |value| visit(key, &value)),
            None => visit(key, value),
        })
    }
}

pub fn convert(store: &Store) -> Result {
    let could_differ =
        |table: &String| state_of(table).is_some_and(|(_, own)| is_released(own, &[]));
    for table in store.table_names()?.into_iter().filter(could_differ) {
        store.rewrite(&table, |key, value, commit: &mut Commit| {
            if let Some(converted) = Converted(store).convert(&table, key, value)? {
                commit.table(&table).replace(key, Some(value.len()), converted.value.as_deref());
                for page in converted.taken {
                    commit.table(&page).set(key, None);
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}
