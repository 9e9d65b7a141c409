//! From format 1 to format 2. Keys and values stay as they are, and the engine reads both kinds.

use flow_core::Result;

use super::changes::Commit;
use super::database::Store;
use super::format1::Format1;
use super::snapshot::Snapshot;

pub fn copy(old: &Format1<'_>, new: &Store) -> Result {
    let mut commit = Commit::default();
    for table in old.table_names()? {
        old.scan(&table, &[], &mut |key, value| {
            commit.table(&table).replace(key, None, Some(value));
            new.commit_if_large(&mut commit)?;
            Ok(true)
        })?;
    }
    new.commit(commit)
}
