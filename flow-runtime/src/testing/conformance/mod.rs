//! Checks that a source or a sink keeps its side of exactly-once. They call it as the engine does.

mod sink;
mod source;

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_connector_api::{ConnectorContext, Part, RunFacts};
use flow_core::record::{Binding, Record};
use flow_core::schema::{ReadableRow, Schema};
use flow_core::{Result, bail};
pub use sink::SinkCheck;
pub use source::SourceCheck;

/// Fewer rows would leave no room for the kills.
const LEAST_ROWS: usize = 100;
const KILLS: usize = 9;

/// Takes the server down with `true`, and brings it back with `false`.
type Outage = Box<dyn FnMut(bool)>;

/// One data folder's runs.
struct Trial {
    schema: Arc<Schema>,
    run: RunFacts,
    random: fastrand::Rng,
}

impl Trial {
    fn new<M: Record>(rows: &[M]) -> Result<Self> {
        if rows.len() < LEAST_ROWS {
            bail!("the check needs at least {LEAST_ROWS} rows");
        }
        let folder_id = format!("{:016x}", fastrand::u64(..));
        Ok(Self {
            schema: Arc::new(M::TYPE.schema().ok_or("the rows' type has no columns")?),
            run: RunFacts { folder_id, is_durable: true, ..RunFacts::default() },
            random: fastrand::Rng::with_seed(1),
        })
    }

    fn context(&self, part: Part) -> ConnectorContext {
        let waker = std::task::Waker::noop().clone();
        ConnectorContext::new(&self.run, part, "checked", &self.schema, waker)
    }

    fn encode<M: Record>(&self, rows: &[M]) -> Result<Vec<Vec<u8>>> {
        let binding = Binding::writer(M::TYPE, &self.schema)?;
        let encode = |row| {
            let mut encoded = Vec::new();
            binding.encode(row, None, &mut encoded).map(|()| encoded)
        };
        rows.iter().map(encode).collect()
    }

    /// In any order.
    fn compare(&self, found: &[Vec<u8>], expected: &[Vec<u8>]) -> Result {
        let mut counts = BTreeMap::<_, [usize; 2]>::new();
        for (side, rows) in [found, expected].into_iter().enumerate() {
            rows.iter().for_each(|row| counts.entry(row).or_default()[side] += 1);
        }
        match counts.into_iter().find(|(_, [found, expected])| found != expected) {
            Some((row, [found, expected])) => {
                bail!("{} came {found} times, and not {expected}", ReadableRow(&self.schema, row))
            }
            None => Ok(()),
        }
    }
}
