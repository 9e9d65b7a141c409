//! A replica: every commit of a store, in object storage.
//!
//! | Key | Holds |
//! |---|---|
//! | `terms/T` | The sign of life of the copy that was the T-th to own the replica |
//! | `log/N-N` | The entries of commit N |
//! | `log/N-M` | A pack: the last entry of each key in the small commits from M to N |
//! | `log/N-0` | A base: all entries, as of commit N or of some later one |
//! | `chunks/N-ID-K` | The K-th part of a large one of those |
//!
//! A commit is put there, if its number is free, before the store has it. It counts if no later term
//! has begun by then. A copy that takes over first begins a term, and then takes the next number itself.

mod compaction;
mod follower;
mod segment;
mod term;
mod writer;

use std::sync::Arc;

use flow_connector_api::objects::{Objects, Waiting};
use flow_connector_api::{ConnectorContext, Part, RunFacts};
use flow_core::error::Place;
use flow_core::{Result, bail};

use self::follower::Follower;
pub(super) use self::segment::{POSITION_KEY, Position};
pub(super) use self::writer::Replica;
use super::copy::copy;
use super::{Folder, Store};

pub struct ReplicaSetup {
    pub objects: Arc<dyn Objects>,
    /// Whether a copy that is running is left alone.
    pub is_standby: bool,
}

fn connect(objects: Arc<dyn Objects>, run: &RunFacts) -> Result<Waiting> {
    let context = ConnectorContext::new(
        run,
        Part::Replica,
        &objects.to_string(),
        &Arc::default(),
        std::task::Waker::noop().clone(),
    );
    let objects = Waiting::open(objects, &context)?;
    objects.check_conditional_puts().map(|()| objects)
}

impl ReplicaSetup {
    /// Brings the folder up to the replica, and takes that over. All commits then go to both.
    pub fn open(self, folder: &Folder, run: &RunFacts) -> Result<Store> {
        let place = format!("the replica {}", self.objects);
        let open = || {
            let ((), store) = folder.open_as_it_is(|_| Ok(()))?;
            let store = Follower::new(connect(self.objects, run)?, folder, store, run)
                .take_over(self.is_standby)?;
            store.reclaim().map(|()| store)
        };
        open().at(|| place)
    }
}

/// Writes a folder's last commit as a new replica. Returns how many entries it has.
pub fn backup_to_objects(folder: &Folder, objects: Arc<dyn Objects>) -> Result<u64> {
    let objects = connect(objects, &RunFacts::default())?;
    if !objects.list("", "")?.is_empty() {
        bail!("{objects} has objects, and a backup replaces nothing; name a new folder");
    }
    let store = Store::temporary();
    let entries = folder.read(|stored| copy(stored, &store))?;
    if !segment::write_whole(&objects, &store.space, Position::default().next())? {
        bail!("another backup is being written to {objects}");
    }
    Ok(entries)
}
