//! All of one store into an empty one: for a backup, and from format 1. Keys and values
//! stay as they are, and the engine reads both kinds.

use flow_core::Result;

use super::changes::Commit;
use super::database::Store;
use super::names::is_discarded;
use super::snapshot::Snapshot;

/// Returns how many entries there are.
pub fn copy(old: &dyn Snapshot, new: &Store) -> Result<u64> {
    let mut commit = Commit::default();
    let mut count = 0;
    for table in old.table_names()?.iter().filter(|table| !is_discarded(table)) {
        old.scan(table, &[], &mut |key, value| {
            commit.table(table).replace(key, None, Some(value));
            count += 1;
            new.commit_if_large(&mut commit)?;
            Ok(true)
        })?;
    }
    new.commit(commit)?;
    Ok(count)
}
