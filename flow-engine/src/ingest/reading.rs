//! An open source, with what its thread needs to read it.

use std::collections::HashMap;
use std::sync::Arc;

use flow_connector_api::{ConnectorContext, PartitionKind, Source};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::seam::catch_panic;
use flow_host::metrics::Stats;

use super::look_ahead::LookAhead;
use crate::wakeup::Wakeup;

/// What the thread works with.
pub struct Reading {
    pub context: ConnectorContext,
    pub source: Box<dyn Source>,
    pub schema: Arc<Schema>,
    pub positions: HashMap<Arc<str>, Vec<u8>>,
    pub listed: Vec<Listed>,
    pub look_ahead: Option<LookAhead>,
    /// Whether new partitions are looked for.
    pub relists: bool,
    /// Whether a partition that had nothing is read again unasked.
    pub polls: bool,
    /// Whether one that says that it waits is left for a later run.
    pub is_catching_up: bool,
    pub stats: Stats,
    pub wakeup: Wakeup,
}

#[derive(PartialEq, Clone)]
pub struct Listed {
    pub name: Arc<str>,
    pub replays: bool,
    pub kind: PartitionKind,
}

pub fn list(source: &mut dyn Source) -> Result<Vec<Listed>> {
    catch_panic(|| {
        let listed = source.partitions()?.into_iter().map(|name| Listed {
            replays: source.replays(&name),
            kind: source.kind_of(&name),
            name: name.into(),
        });
        Ok(listed.collect())
    })
}
