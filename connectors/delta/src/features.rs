//! Refusing a table that asks more of its writers than we do.

use flow_core::{Result, bail};

use crate::log::Snapshot;

/// A writer that only appends may skip these, as long as the table has none of [`RULES`].
const KNOWN: [&str; 10] = [
    "appendOnly",
    "invariants",
    "checkConstraints",
    "changeDataFeed",
    "generatedColumns",
    "columnMapping",
    "identityColumns",
    "deletionVectors",
    "timestampNtz",
    "vacuumProtocolCheck",
];
/// What a column's metadata or a setting begins with, and what that is called.
const RULES: [(&str, &str); 5] = [
    ("delta.invariants", "an invariant"),
    ("delta.constraints.", "a constraint"),
    ("delta.generationExpression", "a generated column"),
    ("delta.identity.", "an identity column"),
    ("delta.columnMapping.physicalName", "column mapping"),
];

pub fn check(table: &Snapshot) -> Result {
    const FIX: &str = "write to a plain table, and merge from that";
    let protocol = &table.protocol;
    if protocol["minWriterVersion"].as_u64() > Some(7)
        || protocol["minReaderVersion"].as_u64() > Some(3)
    {
        bail!("its protocol is newer than this build knows; {FIX}");
    }
    let features = ["readerFeatures", "writerFeatures"]
        .into_iter()
        .filter_map(|list| protocol[list].as_array())
        .flatten();
    if let Some(unknown) =
        features.filter_map(|feature| feature.as_str()).find(|feature| !KNOWN.contains(feature))
    {
        bail!("it has the feature `{unknown}`, which is not supported; {FIX}");
    }
    let described = format!(
        "{}{}",
        table.metadata["schemaString"].as_str().unwrap_or_default(),
        table.metadata["configuration"]
    );
    if let Some((_, rule)) = RULES.iter().find(|(key, _)| described.contains(&format!("\"{key}"))) {
        bail!("it has {rule}, which is not supported; {FIX}");
    }
    Ok(())
}
