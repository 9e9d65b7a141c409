//! A word count that prints when it handled which row, and from which row it resumed.

use std::time::UNIX_EPOCH;

use flow_runtime::connectors::{
    ConnectorContext, Progress, Source, SourceBatch, SourceConnector, Stored,
};
use flow_runtime::prelude::*;

/// A prime, so each lap meets every key once, and large, so in a scattered order.
const STRIDE: u128 = 2_654_435_761;

#[flow_message(streams = ["visits"])]
pub struct Visited {
    word: String,
    row: u64,
}

/// Goes `LAPS` times over `KEYS` words.
pub struct Laps {
    keys: u64,
    rows: u64,
}

pub struct LapsOfEnvironment;

impl SourceConnector for LapsOfEnvironment {
    type Source = Laps;

    fn open(self, _: &ConnectorContext, stored: &Stored) -> Result<Laps> {
        let keys = std::env::var("KEYS")?.parse()?;
        println!("resumed {}", crate::row_at(stored.position("0"))?);
        Ok(Laps { keys, rows: keys * std::env::var("LAPS")?.parse::<u64>()? })
    }
}

impl Source for Laps {
    fn read(
        &mut self,
        _: &str,
        position: Option<&[u8]>,
        rows: &mut SourceBatch,
    ) -> Result<Progress> {
        for row in crate::row_at(position)? + 1..=self.rows {
            if rows.room() == 0 {
                return Ok(Progress::More);
            }
            let word = format!("w{}", u128::from(row) * STRIDE % u128::from(self.keys));
            rows.push(&Visited { word, row }, row.to_be_bytes())?;
        }
        Ok(Progress::Finished)
    }
}

#[flow_computation(id = "count", key = ["word"])]
pub fn count(visited: Visited, #[state("count")] count: &mut u64) -> Result {
    *count += 1;
    if visited.row.is_multiple_of(1000) {
        println!("handled {} {}", visited.row, UNIX_EPOCH.elapsed()?.as_secs_f64());
    }
    Ok(())
}
