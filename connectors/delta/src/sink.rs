//! The sink. Each version that it adds says how many of the data folder's rows the table then has.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_connector_api::objects::{Objects, Waiting};
use flow_connector_api::server::{Stopped, endless_retries};
use flow_connector_api::{
    ConnectorContext, Gathering, Override, Sink, SinkBatch, SinkConnector, Url,
};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_core::{Result, bail, jiff};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::data_file::DataFile;
use crate::layout::{self, Layout, Partition};
use crate::log::{Snapshot, key_of};
use crate::{compaction, features};

/// Versions between checkpoints, unless the table says.
const CHECKPOINT_INTERVAL: u64 = 100;

pub struct DeltaOutput {
    objects: Arc<dyn Objects>,
    partitions: Vec<String>,
    id: Option<String>,
    gathering: Gathering,
    resync: Override,
}

/// What the data folder keeps.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    delta_table: String,
    /// What its transactions are filed under.
    application: String,
    /// The table has the rows below this.
    delivered: u64,
}

pub struct DeltaSink {
    output: DeltaOutput,
    objects: Waiting,
    context: ConnectorContext,
    table: Snapshot,
    progress: Progress,
    layout: Layout,
    /// Of the epoch so far, with the number of the row after its last.
    open: BTreeMap<Partition, DataFile>,
    next_sequence: u64,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn rows_from(table: &Snapshot, application: &str) -> u64 {
    table.transactions.get(application).and_then(|own| own["version"].as_u64()).unwrap_or(0)
}

/// Adds a version, unless another writer has been first.
fn append(
    objects: &dyn Objects,
    table: &mut Snapshot,
    operation: &str,
    actions: &[Json],
) -> Result<bool> {
    let id = format!("{:032x}", fastrand::u128(..));
    let note = json!({ "commitInfo": { "timestamp": now(), "operation": operation, "operationParameters": {}, "engineInfo": "flow-runtime", "txnId": id } });
    let text =
        String::from_iter([&note].into_iter().chain(actions).map(|action| format!("{action}\n")));
    let is_first = objects.create(&key_of(table.next, ".json"), text.as_bytes())?;
    if is_first {
        table.apply_version(text.as_bytes())?;
    }
    Ok(is_first)
}

impl DeltaOutput {
    pub fn new(
        url: &Url,
        objects: Arc<dyn Objects>,
        schema: &Schema,
        gathering: Gathering,
        resync: Override,
    ) -> Result<Self> {
        url.expect_options(&["partition", "id"])?;
        if Table::width_of_changes(schema).is_some() {
            bail!(
                "rows are only appended there, and these also change and go; take their `Change`s, and emit a stream"
            );
        }
        let partitions = Vec::from_iter(
            url.option("partition")
                .into_iter()
                .flat_map(|all| all.split(','))
                .map(|name| name.trim().to_owned()),
        );
        Layout::new(&Arc::new(schema.clone()), &layout::metadata(schema, &partitions, 0))?;
        Ok(Self { objects, partitions, id: url.option("id").map(str::to_owned), gathering, resync })
    }

    fn connect(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<DeltaSink> {
        let objects = Waiting::open(Arc::clone(&self.objects), context)?;
        objects.check_conditional_puts()?;
        let mut table = Snapshot::default();
        table.refresh(&objects)?;
        let kept = checkpoint.and_then(|kept| serde_json::from_slice::<Progress>(kept).ok());
        while !table.exists() {
            let protocol = json!({ "protocol": { "minReaderVersion": 1, "minWriterVersion": 2 } });
            let metadata =
                json!({ "metaData": layout::metadata(context.columns(), &self.partitions, now()) });
            append(&objects, &mut table, "CREATE TABLE", &[protocol, metadata])?;
            table.refresh(&objects)?;
        }
        features::check(&table)?;
        let partitions = &table.metadata["partitionColumns"];
        if !self.partitions.is_empty() && *partitions != json!(self.partitions) {
            bail!("it is partitioned by {partitions}; take `partition` out");
        }
        let progress = self.reconcile(&table, kept, context)?;
        let layout = Layout::new(context.columns(), &table.metadata)?;
        Ok(DeltaSink {
            output: self,
            objects,
            context: context.clone(),
            table,
            progress,
            layout,
            open: BTreeMap::new(),
            next_sequence: 0,
        })
    }

    /// Refuses a table whose history is not the data folder's.
    fn reconcile(
        &self,
        table: &Snapshot,
        kept: Option<Progress>,
        context: &ConnectorContext,
    ) -> Result<Progress> {
        let family = format!("flow/{}/", self.id.as_deref().unwrap_or(context.name()));
        let mut own = format!("{family}{}", context.folder_id());
        if !context.is_durable() {
            own = own.replacen("flow/", "flow-temporary/", 1);
        }
        let delta_table = table.metadata["id"].as_str().unwrap_or_default().to_owned();
        let is_new = kept.is_none();
        let kept = kept.unwrap_or(Progress {
            delta_table: delta_table.clone(),
            application: own.clone(),
            delivered: 0,
        });
        let found = rows_from(table, &kept.application);
        let problem = if found < kept.delivered {
            "it lacks rows that this data folder has delivered, so it was replaced, or is another table"
        } else if found > context.committed_rows() {
            "it has rows from a later state of this data folder, so the folder is an older backup, or a copy of it has run"
        } else if is_new
            && table.transactions.keys().any(|other| other.starts_with(&family) && *other != own)
        {
            "it has this stream's rows from another data folder"
        } else {
            return Ok(Progress { delta_table, delivered: found, ..kept });
        };
        self.resync
            .allow(problem, "write on from where this folder stands, which may repeat rows")?;
        Ok(Progress {
            delta_table,
            application: format!("{own}/{:08x}", fastrand::u32(..)),
            delivered: 0,
        })
    }
}

impl SinkConnector for DeltaOutput {
    type Sink = DeltaSink;

    fn open(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<DeltaSink> {
        let place = format!("the Delta table {}", self.objects);
        self.connect(context, checkpoint).at(|| place)
    }
}

impl DeltaSink {
    /// Takes in others' versions. Returns whether one of them has changed what ours must be.
    fn refresh(&mut self) -> Result<bool> {
        let before = self.table.metadata.clone();
        self.table.refresh(&self.objects)?;
        let found = rows_from(&self.table, &self.progress.application);
        if self.table.metadata["id"] != self.progress.delta_table || found < self.progress.delivered
        {
            bail!(
                "it was replaced, and lacks the rows so far; start again, with {} to write on without them",
                self.output.resync.option
            );
        }
        features::check(&self.table)?;
        // Only a run that has been taken over from can add to ours, and only rows that it had committed.
        if found > self.progress.delivered.max(self.context.committed_rows()) {
            bail!(
                "a copy of this data folder writes there too; this run is fenced, and stops so that no row is doubled"
            );
        }
        Ok(std::mem::replace(&mut self.progress.delivered, found) != found
            || self.table.metadata != before)
    }

    fn write_checkpoint_if_due(&self) {
        let interval = self
            .table
            .setting("delta.checkpointInterval")
            .and_then(|text| text.parse().ok())
            .unwrap_or(CHECKPOINT_INTERVAL);
        match (self.table.next - 1)
            .is_multiple_of(interval)
            .then(|| compaction::write_checkpoint(&self.objects, now()))
        {
            Some(Err(error)) if error.downcast_ref::<Stopped>().is_none() => {
                tracing::warn!(
                    "{} gets no checkpoint now, so its readers are slower: {error}",
                    self.objects
                );
            }
            _ => {}
        }
    }
}

impl Sink for DeltaSink {
    fn gathering(&self) -> Gathering {
        self.output.gathering
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        if rows.schema != self.layout.rows {
            self.end_epoch()?;
            self.layout = Layout::new(&rows.schema, &self.table.metadata)?;
        }
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            match self.layout.split(row?) {
                Err(cause) => self.context.reject(sequence, cause)?,
                Ok(_) if sequence < self.progress.delivered => {}
                Ok((partition, row)) => self.open.entry(partition).or_default().push(&row),
            }
            self.next_sequence = sequence + 1;
        }
        Ok(())
    }

    fn end_epoch(&mut self) -> Result {
        if self.open.is_empty() {
            return Ok(());
        }
        let transaction = json!({ "appId": self.progress.application, "version": self.next_sequence, "lastUpdated": now() });
        let mut actions = vec![json!({ "txn": transaction })];
        actions.extend(
            self.layout.new_metadata.take().map(|metadata| json!({ "metaData": metadata })),
        );
        for (partition, file) in std::mem::take(&mut self.open) {
            actions.push(file.upload(&self.objects, &self.layout, &partition, now())?);
        }
        loop {
            if self.refresh()? {
                return Err("another writer has changed the table's columns, or has added some of these rows".into());
            }
            if append(&self.objects, &mut self.table, "STREAMING UPDATE", &actions)? {
                self.progress.delivered = self.next_sequence;
                self.write_checkpoint_if_due();
                return Ok(());
            }
        }
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(&self.progress)?)
    }

    fn recover(&mut self, _: &[u8]) -> Result {
        self.open.clear();
        self.refresh()?;
        self.layout = Layout::new(&self.layout.rows, &self.table.metadata)?;
        Ok(())
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        endless_retries()
    }

    fn describe(&self) -> String {
        format!("the Delta table {}", self.objects)
    }
}
