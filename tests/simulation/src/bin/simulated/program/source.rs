//! A source that pauses after each burst, and gives the next one in the middle of a commit.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use flow_runtime::Result;
use flow_runtime::connectors::{
    ConnectorContext, Progress, Source, SourceBatch, SourceConnector, Stored,
};
use flow_simulation::model::{self, BURST, ROWS};

use super::pipeline::Reading;
use super::report;

/// How long a sync waits for a round. An engine need not run one during every sync.
const PATIENCE: Duration = Duration::from_millis(100);

// Each is the number of a row.
static COMMITTED: AtomicU64 = AtomicU64::new(0);
static ALLOWED: AtomicU64 = AtomicU64::new(0);
static HANDLED: AtomicU64 = AtomicU64::new(0);

pub fn note_handled(row: u64) {
    HANDLED.fetch_max(row, SeqCst);
}

/// Called within a sync of the store: lets one more burst in, and waits until it is being handled.
pub fn let_a_round_run() {
    let handled = HANDLED.load(SeqCst);
    let allowed = ROWS.min(COMMITTED.load(SeqCst) + 2 * BURST);
    if handled == 0 || ALLOWED.fetch_max(allowed, SeqCst) >= allowed {
        return;
    }
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if HANDLED.load(SeqCst) > handled {
            return report(format!("overlapped {handled}"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn row_at(position: Option<&[u8]>) -> Result<u64> {
    Ok(u64::from_be_bytes(position.map_or(Ok([0; 8]), <[u8; 8]>::try_from)?))
}

pub struct Bursts;

pub struct OpenBursts;

impl SourceConnector for Bursts {
    type Source = OpenBursts;

    fn open(self, _: &ConnectorContext, stored: &Stored) -> Result<OpenBursts> {
        let row = row_at(stored.position("0"))?;
        COMMITTED.store(row, SeqCst);
        report(format!("resumed {row}"));
        Ok(OpenBursts)
    }
}

impl Source for OpenBursts {
    fn read(
        &mut self,
        _: &str,
        position: Option<&[u8]>,
        rows: &mut SourceBatch,
    ) -> Result<Progress> {
        let allowed = ALLOWED.load(SeqCst).max(COMMITTED.load(SeqCst) + BURST).min(ROWS);
        for row in row_at(position)? + 1..=allowed {
            let reading = Reading { key: model::key(row), row, time: model::time(row) };
            rows.push(&reading, row.to_be_bytes())?;
        }
        Ok(if allowed == ROWS { Progress::Finished } else { Progress::Waiting })
    }

    fn committed(&mut self, _: &str, position: &[u8]) -> Result {
        let row = row_at(Some(position))?;
        if COMMITTED.fetch_max(row, SeqCst) < row {
            report(format!("committed {row}"));
        }
        Ok(())
    }
}
