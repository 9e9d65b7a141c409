//! The rows of one partition, and the Parquet file that they become.

use flow_connector_api::objects::Objects;
use flow_core::Result;
use serde_json::{Map, Value as Json, json};

use crate::checkpoint::parquet_of;
use crate::layout::{Layout, Partition};
use crate::statistics;

#[derive(Default)]
pub struct DataFile {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// Only the log says what a file's partition is, so its folder's name keeps to what no store escapes.
fn plain(text: &str) -> String {
    text.chars()
        .take(100)
        .map(|c| if c.is_ascii_alphanumeric() || "-.".contains(c) { c } else { '_' })
        .collect()
}

impl DataFile {
    pub fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(row);
        self.ends.push(self.bytes.len());
    }

    /// Puts it under a new name, and gives the action that adds it. `now` is in Unix milliseconds.
    pub fn upload(
        &self,
        objects: &dyn Objects,
        layout: &Layout,
        partition: &Partition,
        now: i64,
    ) -> Result<Json> {
        let starts = std::iter::once(&0).chain(&self.ends);
        let rows =
            Vec::from_iter(starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end]));
        let columns = &layout.in_files.columns;
        let bytes = parquet_of(columns, &mut |take| rows.iter().try_for_each(|row| take(row)))?;
        let values = || layout.partitions.columns.names().zip(partition);
        let folder = |(name, value): (&str, &Option<String>)| {
            format!(
                "{}={}/",
                plain(name),
                plain(value.as_deref().unwrap_or("__HIVE_DEFAULT_PARTITION__"))
            )
        };
        let path = format!(
            "{}part-{:032x}.parquet",
            String::from_iter(values().map(folder)),
            fastrand::u128(..)
        );
        objects.put(&path, &bytes)?;
        Ok(json!({ "add": {
            "path": path,
            "partitionValues": Map::from_iter(values().map(|(name, value)| (name.to_owned(), json!(value)))),
            "size": bytes.len(),
            "modificationTime": now,
            "dataChange": true,
            "stats": statistics::json_of(columns, &rows)?,
        }}))
    }
}
