//! Where a run's output goes, and whether a data folder can go on with that.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_connector_api::{AnySink, Override, SinkBatch};
use flow_core::seam::Role;
use flow_core::table::Table;
use flow_core::{Result, bail};

use crate::dead_letters::DeadLetterColumns;
use crate::folder::filled_input_of;
use crate::plan::Plan;
use crate::store::{Blob, Snapshot};

/// The stored document that has each sink's checkpoint.
pub(super) const CHECKPOINTS: &str = "sinks";

/// Takes a stream's committed rows in this process. Nothing is stored for it.
pub trait Tap: Send + Sync {
    /// Whether it wants the rows that are produced now.
    fn is_open(&self) -> bool;

    /// Whether whatever feeds the stream is to wait.
    fn is_full(&self) -> bool;

    fn take(&self, batches: Vec<SinkBatch>);
}

#[derive(Default)]
pub struct Destinations {
    /// By stream, or by the names of the tables that share one, with `+` between them.
    pub sinks: BTreeMap<String, AnySink>,
    /// By table, what lets it have a new output though it has rows already.
    pub resyncs: BTreeMap<String, Override>,
    /// By stream, where its sink writes, as messages give it; `None` if the user has said that its
    /// rows are not to be kept. One that goes to standard output for want of a sink has no entry.
    pub places: BTreeMap<String, Option<String>>,
    pub taps: BTreeMap<String, Arc<dyn Tap>>,
    pub dead_letters: Option<DeadLetterSink>,
}

impl Destinations {
    /// Refuses to leave out an output that the data folder has, as it would lack this run's rows for
    /// good. `had` has where each was, and is brought up to date. `spell` gives the option for a
    /// stream and a path.
    pub fn continue_outputs(
        &self,
        plan: &Plan,
        snapshot: &dyn Snapshot,
        had: &mut BTreeMap<String, String>,
        spell: fn(&str, &str) -> String,
    ) -> Result {
        // Earlier releases kept no places, but the sinks of files and servers have checkpoints.
        let checkpoints: BTreeMap<String, Blob> = snapshot.document(CHECKPOINTS)?;
        let streams = plan.nodes.iter().flat_map(|node| &node.spec.outputs);
        for stream in streams.filter(|stream| !self.places.contains_key(*stream)) {
            let has_checkpoint = checkpoints.get(stream).is_some_and(|kept| !kept.0.is_empty());
            let place = had.get(stream).map(String::as_str);
            if let Some(place) = place.or(has_checkpoint.then_some("an output")) {
                bail!(
                    "the data folder writes `{stream}` to {place}, and this run would leave a gap there; add {}. \
                     To drop that output, run once with {}",
                    spell(stream, "PATH"),
                    spell(stream, "/dev/null")
                );
            }
        }
        self.check_new_tables(plan, snapshot, had)?;
        for (stream, place) in &self.places {
            match place {
                Some(place) => had.insert(stream.clone(), place.clone()),
                None => had.remove(stream),
            };
        }
        Ok(())
    }

    /// A table's changes from now on are not the table.
    fn check_new_tables(
        &self,
        plan: &Plan,
        snapshot: &dyn Snapshot,
        had: &BTreeMap<String, String>,
    ) -> Result {
        for node in &plan.nodes {
            for (local, output) in node.contract.streams_in(Role::Output) {
                let id = &output.id;
                if let (Some(Some(place)), Some(resync)) =
                    (self.places.get(id), self.resyncs.get(id))
                    && !had.contains_key(id)
                    && output.schema.as_ref().and_then(Table::width_of_changes).is_some()
                    && filled_input_of(plan, node.global[local], snapshot)?.is_some()
                {
                    let problem = format!(
                        "{place} would lack the rows that `{id}` has already; start a new data folder"
                    );
                    resync.allow(&problem, "write only the changes to come")?;
                }
            }
        }
        Ok(())
    }
}

/// Where rows are set aside.
pub struct DeadLetterSink {
    pub sink: AnySink,
    pub columns: DeadLetterColumns,
    /// Whether it takes any dead letter, and not only late rows.
    pub takes_failures: bool,
    /// Its path or URL, as messages give it.
    pub place: String,
}
