//! Which rows a server has had from a sink.
//!
//! Each transaction stores a mark with its rows. At a start, and after a failure, the server's mark
//! says whether the last transaction went through, or that someone else has written since.

use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::{ConnectorContext, Override};

/// What the server keeps.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub folder_id: String,
    /// Random in each run, which tells copies of one data folder apart.
    pub run_id: String,
    pub next_sequence: u64,
    /// How many of the rows below that were rejected.
    pub rejected: u64,
}

/// What follows the id of a run that has `--resync`. A new or restored folder cannot know of that run.
const RESYNCED: &str = "+resync";

const MOST_PREDECESSORS: usize = 16;

/// What the data folder keeps.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    destination: String,
    /// The server's own id for it.
    #[serde(default)]
    identity: Option<String>,
    run_id: String,
    /// The server's mark, as that run last knew it.
    seen: Option<Mark>,
    /// The rows below this are delivered.
    next_sequence: u64,
    /// How many rows were rejected in the epochs that have ended.
    rejected: u64,
    /// The earlier runs since the last delivery, each with how many rows it had committed. One that was
    /// only paused may yet deliver some of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    predecessors: Vec<(String, u64)>,
}

pub struct Ledger {
    context: ConnectorContext,
    /// An earlier run's, until the first [`reconcile`](Self::reconcile).
    checkpoint: Checkpoint,
    /// The mark for the rows that were admitted so far.
    pending: Mark,
    /// The checkpoint's count, with the epoch that is being published.
    rejected: u64,
    /// How many rows the data folder has; `None` once this run has reconciled.
    committed_rows: Option<u64>,
    resync: Override,
}

impl Ledger {
    /// `destination` names the topic or the table, and not its server, whose address may change.
    pub fn new(
        context: &ConnectorContext,
        destination: &str,
        checkpoint: Option<&[u8]>,
        resync: &Override,
    ) -> Self {
        let run_id =
            format!("{:016x}{}", fastrand::u64(..), if resync.is_given() { RESYNCED } else { "" });
        // Any other checkpoint is that of a sink which the stream had before.
        let kept = checkpoint.and_then(|kept| serde_json::from_slice::<Checkpoint>(kept).ok());
        let fresh = || Checkpoint {
            destination: destination.to_owned(),
            identity: None,
            run_id: run_id.clone(),
            seen: None,
            next_sequence: 0,
            rejected: 0,
            predecessors: Vec::new(),
        };
        let folder_id = context.folder_id().to_owned();
        Self {
            context: context.clone(),
            checkpoint: kept.filter(|kept| kept.destination == destination).unwrap_or_else(fresh),
            pending: Mark { folder_id, run_id, next_sequence: 0, rejected: 0 },
            rejected: 0,
            committed_rows: Some(context.committed_rows()),
            resync: resync.clone(),
        }
    }

    /// Refuses a destination that would get a table's changes from now on, and not those before.
    pub fn check_has_had_all(&self, checkpoint: Option<&[u8]>) -> Result {
        let kept = checkpoint.and_then(|kept| serde_json::from_slice::<Checkpoint>(kept).ok());
        match kept.filter(|kept| kept.destination != self.checkpoint.destination && kept.next_sequence > 0) {
            Some(kept) => self.resync.allow(
                &format!("the changes so far went to {}, so this would lack their rows; name that again, or start a new data folder", kept.destination),
                "write only the changes to come",
            ),
            None => Ok(()),
        }
    }

    /// What the server files the mark under. A run with no data folder leaves that of others alone.
    pub fn key(context: &ConnectorContext, id: &str) -> String {
        if context.is_durable() { id.to_owned() } else { format!("{id}.temporary") }
    }

    /// The first row that the server lacks, or how its history differs from ours.
    fn compare(&self, found: Option<&Mark>) -> Result<u64, &'static str> {
        const LOST: &str = "it lacks rows that this data folder has delivered, so it was restored, emptied or replaced";
        const OLDER: &str = "it has rows from a later state of this data folder, so the folder is an older backup, or a copy of it has run";
        let Checkpoint { run_id, seen, next_sequence, predecessors, .. } = &self.checkpoint;
        match found {
            _ if found == seen.as_ref() => Ok(*next_sequence),
            None => Err(LOST),
            Some(mark) if mark.folder_id != self.context.folder_id() => {
                Err("it has rows from another data folder, or from a run beside this one")
            }
            Some(mark) if mark.next_sequence < *next_sequence => Err(LOST),
            Some(mark)
                if predecessors
                    .iter()
                    .any(|(run, rows)| *run == mark.run_id && mark.next_sequence <= *rows) =>
            {
                Ok(mark.next_sequence)
            }
            Some(mark) if mark.run_id != *run_id => Err(OLDER),
            Some(mark) if self.committed_rows.is_some_and(|rows| mark.next_sequence > rows) => {
                Err(OLDER)
            }
            Some(mark) => Ok(mark.next_sequence),
        }
    }

    /// Refuses what [`reconcile`](Self::reconcile) would, and changes nothing.
    pub fn check(&self, found: Option<&Mark>) -> Result {
        let Err(difference) = self.compare(found) else { return Ok(()) };
        if self.committed_rows.is_none() {
            bail!("{difference}; this run is fenced, and stops so that no row is doubled");
        }
        let was_given = found.is_some_and(|mark| mark.run_id.ends_with(RESYNCED));
        let resync = if was_given { self.resync.repeated() } else { self.resync.clone() };
        if self.context.is_durable() && !resync.is_in_force() {
            return Err(resync.refusal(format!(
                "{difference}; to write on from where this folder stands, which may repeat rows, run once with {}",
                resync.option
            )));
        }
        Ok(())
    }

    /// Refuses a topic or a table that was made again, and so lacks rows that the mark counts.
    /// `identity` is the server's id for the one that has the name now.
    pub fn identify(&mut self, identity: String, found: Option<&Mark>) -> Result {
        const PROBLEM: &str = "it was deleted and made again since rows were delivered to it";
        let Checkpoint { identity: known, seen, .. } = &mut self.checkpoint;
        let is_other = known.as_ref().is_some_and(|known| *known != identity);
        if is_other && (seen.is_some() || found.is_some()) {
            if self.committed_rows.is_none() {
                bail!(
                    "{PROBLEM}; start again, with {} to write on without them",
                    self.resync.option
                );
            }
            self.resync.allow(PROBLEM, "write on, without any that it lacks")?;
        }
        *known = Some(identity);
        Ok(())
    }

    /// Refuses a run with no data folder where one with a folder writes, as it would repeat that
    /// one's rows. `find` reads the mark that such a run would have.
    pub fn check_is_alone(&self, find: impl FnOnce() -> Result<Option<Mark>>) -> Result {
        let is_starting = self.committed_rows.is_some();
        if is_starting && !self.context.is_durable() && find()?.is_some() {
            let problem = "a pipeline with a data folder writes there, and this run has none; give it that folder";
            self.resync.allow(problem, "write beside it, which may repeat rows")?;
        }
        Ok(())
    }

    /// Takes in the server's mark. No transaction of an earlier run or attempt may still be open.
    pub fn reconcile(&mut self, found: Option<Mark>) -> Result {
        self.check(found.as_ref())?;
        match self.compare(found.as_ref()) {
            Ok(next_sequence) => self.checkpoint.next_sequence = next_sequence,
            Err(difference) if self.context.is_durable() => {
                tracing::warn!("{}: {difference}; writing on", self.checkpoint.destination);
            }
            Err(_) => {}
        }
        self.checkpoint.seen = found;
        if let Some(rows) = self.committed_rows {
            let Checkpoint { predecessors, run_id, .. } = &mut self.checkpoint;
            predecessors.insert(0, (run_id.clone(), rows));
            predecessors.truncate(MOST_PREDECESSORS);
        }
        self.checkpoint.run_id.clone_from(&self.pending.run_id);
        self.rejected = self.checkpoint.rejected;
        self.committed_rows = None;
        Ok(())
    }

    /// Refuses to begin a table's rows among others, which no change would ever delete.
    pub fn check_starts_empty(
        &self,
        found: Option<&Mark>,
        has_rows: impl FnOnce() -> Result<bool>,
    ) -> Result {
        let has_written = self.checkpoint.next_sequence > 0
            || found.is_some_and(|mark| mark.folder_id == self.context.folder_id());
        if !has_written && self.committed_rows.is_some() && has_rows()? {
            let problem = "it has rows already, which would stay beside the result; empty it with TRUNCATE, or name another";
            self.resync.allow(problem, "keep them")?;
        }
        Ok(())
    }

    pub fn seen(&self) -> Option<&Mark> {
        self.checkpoint.seen.as_ref()
    }

    /// Whether rows that are offered again have had rejects, which a crash has lost.
    pub fn expects_rejects(&self) -> bool {
        self.seen().is_some_and(|mark| mark.rejected > self.rejected)
    }

    /// Gives a row back if it is to be sent: the server can take it, and has not had it.
    #[inline]
    pub fn admit<T>(&mut self, sequence: u64, converted: Result<T>) -> Result<Option<T>> {
        let row = match converted {
            Ok(row) => Some(row),
            Err(cause) => {
                self.context.reject(sequence, cause)?;
                self.rejected += 1;
                None
            }
        };
        if sequence + 1 == self.checkpoint.next_sequence {
            self.check_rejected()?;
        } else if sequence >= self.checkpoint.next_sequence && row.is_some() {
            self.pending.next_sequence = sequence + 1;
            self.pending.rejected = self.rejected;
            return Ok(row);
        }
        Ok(None)
    }

    /// A crash may lose dead letters, which are made again as their rows are offered again. A row
    /// that fits by then would pass for delivered.
    fn check_rejected(&mut self) -> Result {
        let Checkpoint { seen, next_sequence, .. } = &self.checkpoint;
        let Some(mark) = seen.as_ref().filter(|mark| mark.next_sequence == *next_sequence) else {
            return Ok(());
        };
        if let Some(missing @ 1..) = mark.rejected.checked_sub(self.rejected) {
            self.resync.allow(
                &format!(
                    "{missing} of the rows before row {next_sequence} did not fit when the others were delivered, and are not yet among the dead letters; put the limit or the column back as it was for one run"
                ),
                "go on without them",
            )?;
        }
        self.rejected = mark.rejected;
        Ok(())
    }

    /// The mark of a transaction with the rows that were admitted.
    pub fn mark(&self) -> &Mark {
        &self.pending
    }

    /// Notes that the transaction has committed.
    pub fn delivered(&mut self) {
        self.checkpoint.next_sequence = self.pending.next_sequence;
        self.checkpoint.seen = Some(self.pending.clone());
        self.checkpoint.predecessors.clear();
        self.resync = self.resync.spent();
    }

    pub fn end_epoch(&mut self) {
        self.checkpoint.rejected = self.rejected;
    }

    pub fn checkpoint(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(&self.checkpoint)?)
    }
}
