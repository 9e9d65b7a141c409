//! What a cluster says of a queue.

use std::ops::Range;

use bytes::Bytes;
use flow_connector_api::SourceBatch;
use flow_core::schema::Schema;
use flow_core::yson::{Map, Yson};
use flow_core::{Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Proxy;

pub struct Queue<'q> {
    pub proxy: &'q Proxy,
    pub path: &'q str,
}

/// What seldom changes.
#[derive(Clone, PartialEq)]
pub struct Shape {
    /// A queue that is made again has another.
    pub id: String,
    pub partitions: usize,
}

impl Queue<'_> {
    fn attribute<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        match self.proxy.attribute(self.path, name)? {
            Some(value) => Ok(value),
            None if self.proxy.exists(self.path)? => {
                bail!("it has no `@{name}`, so it is no queue; name an ordered dynamic table")
            }
            None => bail!("it does not exist; create it, as `provision` does"),
        }
    }

    pub fn shape(&self) -> Result<Shape> {
        Ok(Shape { id: self.attribute("id")?, partitions: self.attribute("tablet_count")? })
    }

    pub fn schema(&self) -> Result<Schema> {
        let schema: Yson = self.attribute("schema")?;
        let mut columns = schema.as_list().unwrap_or_default().iter();
        if columns.any(|column| column.get("sort_order").and_then(Yson::as_str).is_some()) {
            bail!("it is a sorted table, so it is no queue; name an ordered dynamic table");
        }
        Schema::from_yson(&schema)
    }

    /// By partition, the offsets of the rows that it has.
    pub fn offsets(&self, partitions: usize) -> Result<Vec<Range<u64>>> {
        #[derive(Deserialize)]
        struct Tablet {
            trimmed_row_count: u64,
            total_row_count: u64,
        }

        let indexes = Yson::from_iter(0..partitions as i64);
        let parameters = Map::from_iter([("path", self.path.into()), ("tablet_indexes", indexes)]);
        let reply = self.proxy.query("get_tablet_infos", parameters)?;
        let tablets: Vec<Tablet> = reply.get("tablets").unwrap_or(&Yson::Entity).parse()?;
        if tablets.len() != partitions {
            return Err(format!(
                "it has told of {} partitions, and not of {partitions}",
                tablets.len()
            )
            .into());
        }
        Ok(tablets.iter().map(|tablet| tablet.trimmed_row_count..tablet.total_row_count).collect())
    }

    /// Up to `most` rows from `offset` on, or from the first one after it that has not been trimmed.
    pub(super) fn pull(&self, partition: usize, offset: u64, most: usize) -> Result<Bytes> {
        let parameters = Map::from_iter([
            ("queue_path", Yson::from(self.path)),
            ("partition_index", (partition as i64).into()),
            ("offset", i64::try_from(offset)?.into()),
            ("max_row_count", (most as i64).into()),
            ("max_data_weight", (SourceBatch::FULL_BYTES as i64).into()),
            // Another replica of a replicated queue may lack rows that were counted.
            ("replica_consistency", "sync".into()),
        ]);
        self.proxy.read("pull_queue", parameters)
    }
}
