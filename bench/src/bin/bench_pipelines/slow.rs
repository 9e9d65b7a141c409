//! Branches that cannot keep up with their endless input. Each says when it starts to wait.

use std::time::Instant;

use flow_runtime::connectors::{Progress, Sink, SinkBatch, Source, SourceBatch};
use flow_runtime::prelude::*;

#[flow_message(streams = ["drops"])]
pub struct Droplet {
    row: u64,
}

#[flow_message(streams = ["drips"])]
pub struct Drip {
    row: u64,
}

/// 1,000 rows at once, and 1,000 more each second.
#[derive(Default)]
pub struct Trickle {
    started: Option<Instant>,
}

impl Source for Trickle {
    fn read(
        &mut self,
        _: &str,
        position: Option<&[u8]>,
        rows: &mut SourceBatch,
    ) -> Result<Progress> {
        let last =
            1000 + self.started.get_or_insert_with(Instant::now).elapsed().as_millis() as u64;
        for row in crate::row_at(position)? + 1..=last {
            if rows.room() == 0 {
                return Ok(Progress::More);
            }
            rows.push(&Droplet { row }, row.to_be_bytes())?;
        }
        Ok(Progress::Waiting)
    }
}

#[flow_computation(id = "wait", key = ["row"])]
pub async fn wait(droplet: Droplet) {
    if droplet.row == 1 {
        eprintln!("the slow branch waits");
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
}

#[flow_computation(id = "pass", key = ["row"])]
pub fn pass(droplet: Droplet, drips: Stream<Drip>, out: &mut Output) {
    out.emit(drips, &Drip { row: droplet.row });
}

pub struct Sluggish;

impl Sink for Sluggish {
    fn publish(&mut self, _: &SinkBatch) -> Result {
        eprintln!("the slow branch waits");
        std::thread::sleep(Duration::from_secs(5));
        Ok(())
    }
}
