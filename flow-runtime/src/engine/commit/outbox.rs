//! Output is stored with its epoch, published after the commit, and forgotten in a later commit.
//!
//! That commit also keeps the sink's checkpoint, so after a crash a sink is offered exactly the
//! rows that follow the checkpoint it is opened with.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::schema::Schema;
use flow_core::seam::catch_panic;
use flow_core::{Result, yson};
use serde::{Deserialize, Serialize};

use crate::connectors::{Sink, SinkBatch};
use crate::store::{Blob, Changes, Store, Transaction};

/// The name of the dead letters' sink, which no stream can have.
pub const DEAD_LETTERS: &str = "dead letters";
const CHECKPOINTS: &str = "sinks";

pub struct Outbox {
    sinks: Vec<(String, Box<dyn Sink>)>,
    checkpoints: BTreeMap<String, Blob>,
    /// Sinks, by index, that have published all that is stored for them.
    published: Vec<usize>,
}

/// Stored under the big-endian number of its first row. The schema may change before it is published.
#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    schema: Schema,
    #[serde(with = "serde_bytes")]
    rows: &'a [u8],
}

fn table(sink: &str) -> String {
    format!("outbox/{sink}")
}

impl Outbox {
    /// Opens the sinks, and publishes what an earlier run committed and did not.
    pub fn open(sinks: Vec<(String, Box<dyn Sink>)>, store: &Store) -> Result<Self> {
        let snapshot = store.snapshot()?;
        let mut outbox = Self {
            checkpoints: snapshot.document(CHECKPOINTS)?,
            published: Vec::from_iter(0..sinks.len()),
            sinks,
        };
        for (name, sink) in &mut outbox.sinks {
            catch_panic(|| {
                sink.open(outbox.checkpoints.get(name).map(|checkpoint| checkpoint.0.as_slice()))
            })?;
        }
        for name in outbox
            .checkpoints
            .keys()
            .filter(|name| outbox.sinks.iter().all(|(bound, _)| bound != *name))
        {
            if snapshot.table(&table(name))?.len()? > 0 {
                tracing::warn!(
                    "the data folder has output of `{name}` that may be unpublished; it is kept until a run has a sink for it"
                );
            }
        }
        // A sink must be known to be ours before anything is written to it.
        store.commit(|transaction| outbox.save_checkpoints(transaction))?;
        for (name, sink) in &mut outbox.sinks {
            snapshot.table(&table(name))?.scan(None, |key, value| {
                let entry: Entry<'_> = yson::from_slice(value)?;
                let rows = SinkBatch {
                    schema: Arc::new(entry.schema),
                    first_sequence: u64::from_be_bytes(key.try_into()?),
                    bytes: entry.rows.to_vec(),
                };
                catch_panic(|| sink.publish(&rows)).map(|()| true)
            })?;
        }
        Ok(outbox)
    }

    pub fn save(&self, transaction: &Transaction, outputs: &[Vec<SinkBatch>]) -> Result {
        for ((name, _), rows) in self
            .sinks
            .iter()
            .zip(outputs)
            .flat_map(|(sink, chunks)| chunks.iter().map(move |rows| (sink, rows)))
        {
            let mut changes = Changes::new(table(name));
            changes.push(
                &rows.first_sequence.to_be_bytes(),
                Some(&yson::to_binary(&Entry {
                    schema: (*rows.schema).clone(),
                    rows: &rows.bytes,
                })?),
            );
            transaction.apply(changes)?;
        }
        Ok(())
    }

    pub fn publish(&mut self, outputs: &[Vec<SinkBatch>]) -> Result {
        for (index, chunks) in outputs.iter().enumerate().filter(|(_, chunks)| !chunks.is_empty()) {
            chunks.iter().try_for_each(|rows| catch_panic(|| self.sinks[index].1.publish(rows)))?;
            self.published.push(index);
        }
        Ok(())
    }

    pub fn close(&mut self) -> Result {
        self.published.extend(0..self.sinks.len());
        self.sinks.iter_mut().try_for_each(|(_, sink)| catch_panic(|| sink.close()))
    }

    fn save_checkpoints(&mut self, transaction: &Transaction) -> Result {
        for (name, sink) in &self.sinks {
            self.checkpoints.insert(name.clone(), Blob(catch_panic(|| sink.checkpoint())?));
        }
        transaction.put_document(CHECKPOINTS, &self.checkpoints)
    }

    /// Forgets the rows that have been published.
    pub fn acknowledge(&mut self, transaction: &Transaction) -> Result {
        if self.published.is_empty() {
            return Ok(());
        }
        self.published
            .drain(..)
            .try_for_each(|index| transaction.clear(&table(&self.sinks[index].0)))?;
        self.save_checkpoints(transaction)
    }

    pub fn acknowledge_now(&mut self, store: &Store) -> Result {
        if self.published.is_empty() || !store.durable {
            self.published.clear();
            return Ok(());
        }
        store.commit(|transaction| self.acknowledge(transaction))
    }
}
