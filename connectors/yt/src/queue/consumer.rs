//! A consumer's offsets in one queue. They keep it from being trimmed, and show the lag.

use std::collections::BTreeMap;

use flow_core::row::Cell;
use flow_core::yson::{self, Map, Yson};
use flow_core::{Result, bail};
use serde::Deserialize;

use crate::{Clusters, RichPath, rows};

pub struct Consumer<'c> {
    pub clusters: &'c Clusters,
    pub path: &'c RichPath,
    pub queue: &'c RichPath,
}

impl Consumer<'_> {
    /// By partition, the first row that is unread. One that was never advanced is left out.
    pub fn offsets(&self, partitions: usize) -> Result<BTreeMap<usize, u64>> {
        #[derive(Deserialize)]
        struct Row {
            partition_index: usize,
            offset: u64,
        }

        let proxy = self.clusters.of(self.path);
        if !proxy.exists(&self.path.path)? {
            bail!("the consumer {} does not exist; create it, as `provision` does", self.path);
        }
        let cluster = self.clusters.of(self.queue).cluster_name()?.unwrap_or_default();
        let mut keys = Vec::new();
        for partition in 0..partitions as u64 {
            let key = [
                ("queue_cluster", Cell::String(cluster.as_bytes())),
                ("queue_path", Cell::String(self.queue.path.as_bytes())),
                ("partition_index", Cell::Uint(partition)),
            ];
            rows::encode(key, &mut keys);
        }

        let found = proxy.upload(
            "lookup_rows",
            Map::from_iter([("path", self.path.path.as_str())]),
            keys,
        )?;
        let mut offsets = BTreeMap::new();
        for row in rows::split(&found)? {
            let Row { partition_index, offset } = yson::from_slice(row)?;
            offsets.insert(partition_index, offset);
        }
        Ok(offsets)
    }

    pub fn advance(&self, partition: usize, offset: u64) -> Result {
        let parameters = Map::from_iter([
            ("consumer_path", Yson::from(self.path.path.as_str())),
            ("queue_path", self.clusters.spell(self.queue, self.path)?.into()),
            ("partition_index", (partition as i64).into()),
            ("new_offset", i64::try_from(offset)?.into()),
        ]);
        self.clusters.of(self.path).post("advance_queue_consumer", parameters).map(drop)
    }
}
