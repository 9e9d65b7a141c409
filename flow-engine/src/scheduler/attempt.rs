//! What rounds of every kind share: their conditions, their cost and how they end.

use flow_core::{Error, Result, bail};

use super::stages::Origins;
use crate::budget::Budget;
use crate::execute::{Halt, RoundLimit, RoundOutput};

/// What came of offering some kind of work a round. The greater says more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attempt {
    Nothing,
    /// It waits for room in an inbox or an outbox.
    HeldBack,
    /// It waits for a source's thread.
    Reading,
    Worked,
}

/// What a round's limit saw, for its budget.
pub struct Cost {
    time: std::time::Duration,
    bytes: usize,
}

impl Cost {
    pub fn of(limit: &RoundLimit<'_>) -> Self {
        Self { time: limit.started.elapsed(), bytes: limit.bytes() }
    }

    /// `None` if the round overran, and is to be tried again in smaller parts.
    pub fn charge(
        self,
        budget: &mut Budget,
        count: usize,
        ran: Result<RoundOutput, Halt>,
        origins: Origins<'_>,
    ) -> Result<Option<RoundOutput>> {
        match ran {
            Ok(output) => {
                budget.observe(count, self.time, self.bytes);
                Ok(Some(output))
            }
            Err(Halt::Overran) => {
                budget.start_over();
                Ok(None)
            }
            Err(Halt::Broken(error)) => Err(error),
            Err(Halt::NeedsTable(..)) => {
                bail!("a truncation, or a change of key that leaves values out, cannot be replayed")
            }
            Err(Halt::Rejected(reject)) => Err(origins
                .location(reject.header.origin as usize)
                .into_iter()
                .fold(reject.error, Error::context)),
        }
    }
}

/// The conditions of a round. It is a macro so that it borrows only the fields that it names.
macro_rules! round {
    ($stages:ident, $now:expr, $limit:expr) => {
        Round {
            plan: &$stages.plan,
            watermarks: &$stages.time.watermarks.times,
            has_exact_watermarks: $stages.source_tasks.are_foreseen(),
            now: $now,
            partition: &[],
            rows: None,
            only_reader: None,
            sorted_nodes: &$stages.sorters.engaged,
            skips_failures: $stages.outputs.takes_dead_letters(),
            keeps_late_rows: $stages.outputs.takes_late_rows(),
            limit: $limit,
        }
    };
}
pub(super) use round;
