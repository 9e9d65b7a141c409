//! Gathering the log into a checkpoint, so that readers need not read every version.

use flow_connector_api::objects::Objects;
use flow_core::Result;
use flow_formats::{Dialect, RowParser};
use serde_json::{Value as Json, json};

use crate::checkpoint::{parquet_of, schema};
use crate::log::{FOLDER, Snapshot, key_of};

/// For how long a removed file is remembered, unless the table says.
const TOMBSTONE_MILLIS: i64 = 7 * 86_400_000;

/// Of the latest version. `now` is in Unix milliseconds.
pub fn write_checkpoint(objects: &dyn Objects, now: i64) -> Result {
    let mut snapshot = Snapshot { files: Some(Default::default()), ..Snapshot::default() };
    snapshot.refresh(objects)?;
    crate::features::check(&snapshot)?;
    let keeps_all = snapshot.setting("delta.deletedFileRetentionDuration").is_some();
    let counts = |action: &Json| {
        keeps_all
            || action["remove"]["deletionTimestamp"]
                .as_i64()
                .is_none_or(|at| at > now - TOMBSTONE_MILLIS)
    };
    let Snapshot { next, protocol, metadata, transactions, files } = snapshot;
    let mut actions = vec![json!({ "protocol": protocol }), json!({ "metaData": metadata })];
    actions.extend(transactions.into_values().map(|body| json!({ "txn": body })));
    actions.extend(files.unwrap_or_default().into_values().filter(counts));

    let schema = schema();
    let mut parser = RowParser::new(&schema);
    let bytes = parquet_of(&schema, &mut |take| {
        actions.iter().try_for_each(|action| {
            let mut row = Vec::new();
            parser.parse(&Dialect::JsonMessage, &serde_json::to_vec(action)?, &mut row)?;
            take(&row)
        })
    })?;
    if objects.create(&key_of(next - 1, ".checkpoint.parquet"), &bytes)? {
        let pointer = json!({ "version": next - 1, "size": actions.len() });
        objects.put(&format!("{FOLDER}/_last_checkpoint"), pointer.to_string().as_bytes())?;
    }
    Ok(())
}
