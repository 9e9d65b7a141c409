//! How event time governs the reading of one source. It follows from the plan alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::spec::{Assigner, Generator};

use super::Foresight;
use crate::ingest::bundles::Bundles;
use crate::ingest::look_ahead::LookAhead;
use crate::ingest::partition::PartitionCheckpoint;
use crate::ingest::partitions::Order;
use crate::plan::{Node, Plan};

pub struct Timing<'p> {
    /// `None` if its rows have no time but that of reading.
    pub generator: Option<Generator>,
    /// Present where event time matters.
    pub bundles: Option<Bundles>,
    /// Present if a row's time can be read with no code.
    column: Option<&'p Assigner>,
    /// Whether the watermark may pass rows of files that it has not come to.
    as_live: bool,
}

impl<'p> Timing<'p> {
    pub fn of(node: &'p Node, plan: &Plan, as_live: bool) -> Self {
        let spec = &node.spec;
        let is_timed = spec.assigner.is_some() || spec.has_code();
        let may_be_long = !as_live && !plan.minds_watermark_steps();
        Self {
            generator: is_timed.then(|| spec.generator.clone().unwrap_or_default()),
            bundles: (is_timed && plan.is_paced)
                .then(|| Bundles::new(spec.limits.rows, may_be_long)),
            column: spec.assigner.as_ref().filter(|_| !spec.has_code()),
            as_live,
        }
    }

    pub fn out_of_orderness(&self) -> u64 {
        self.generator.as_ref().map_or(0, |generator| generator.out_of_orderness)
    }

    /// Which partition is read next.
    pub fn order(&self, takes_turns: bool) -> Order {
        match self.bundles {
            Some(_) => Order::ByWatermark,
            None if takes_turns => Order::InTurns,
            None => Order::AsListed,
        }
    }

    /// `saved` says how many rows of each partition have been read.
    pub fn look_ahead(
        &self,
        schema: &Arc<Schema>,
        saved: &BTreeMap<String, PartitionCheckpoint>,
        threads: usize,
    ) -> Option<LookAhead> {
        let bundles = self.bundles.filter(|_| !self.as_live)?;
        let rows = saved.iter().map(|(name, checkpoint)| (name.as_str().into(), checkpoint.rows));
        LookAhead::new(self.column?, schema, bundles.least_rows, threads, rows)
    }

    pub(super) fn foresight(&self, looks_ahead: bool) -> Foresight {
        match self.bundles {
            _ if looks_ahead => Foresight::Column,
            Some(_) if !self.as_live => Foresight::EndOfFile,
            _ => Foresight::None,
        }
    }

    /// What gives its rows their time, and that column's position. `name` is the source's.
    pub fn cut_over_column(&self, schema: &Schema, name: &str) -> Result<(Assigner, usize)> {
        let found = self
            .column
            .and_then(|assigner| Some((assigner.clone(), schema.position(&assigner.column)?)));
        Ok(found.ok_or_else(|| {
            format!(
                "a cut-over goes by event time; give the message of `{name}` an `#[event_time]`"
            )
        })?)
    }
}
