//! `TRandomSource`: made-up rows, the same for each partition and offset.

use flow_connector_api::{Progress, Source, SourceBatch};
use flow_core::Result;
use flow_core::record::Row;
use flow_core::schema::{Column, Schema, Type};
use flow_core::yson::{Map, Yson};
use serde::Deserialize;

pub const CLASS: &str = "NYT::NFlow::TRandomSource";

#[derive(Deserialize)]
#[serde(default)]
pub struct RandomSource {
    finite: bool,
    partition_count: u16,
    partition_message_count: Option<u64>,
    message_size_mean: u16,
    message_key_range: u32,
}

impl Default for RandomSource {
    fn default() -> Self {
        Self {
            finite: false,
            partition_count: 3,
            partition_message_count: None,
            message_size_mean: 1024,
            message_key_range: 1024,
        }
    }
}

impl RandomSource {
    pub fn new(parameters: &Map) -> Result<Self> {
        Ok(Yson::Map(parameters.clone()).parse()?)
    }
}

/// Exact for a small mean, and the normal approximation for a large one.
fn poisson(random: &mut fastrand::Rng, mean: f64) -> u64 {
    if mean > 50.0 {
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt()
            * (std::f64::consts::TAU * random.f64()).cos();
        return (mean + mean.sqrt() * normal).round() as u64;
    }
    let products =
        std::iter::successors(Some(random.f64()), |product| Some(product * random.f64()));
    products.take_while(|&product| product > (-mean).exp()).count() as u64
}

impl Source for RandomSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok((0..self.partition_count).map(|index| index.to_string()).collect())
    }

    fn replays(&self, _: &str) -> bool {
        true
    }

    fn read(
        &mut self,
        partition: &str,
        position: Option<&[u8]>,
        records: &mut SourceBatch,
    ) -> Result<Progress> {
        let start = u64::from_be_bytes(position.map_or(Ok([0; 8]), <[u8; 8]>::try_from)?);
        let mut seeds = fastrand::Rng::with_seed(partition.parse()?);
        let seed = seeds.u64(..);
        for offset in start..self.partition_message_count.unwrap_or(u64::MAX) {
            if records.room() == 0 {
                return Ok(Progress::More);
            }
            let mut random = fastrand::Rng::with_seed(seed ^ offset).fork();
            let key = poisson(&mut random, self.message_key_range.into()).to_string();
            let mut data = vec![0; poisson(&mut random, self.message_size_mean.into()) as usize];
            random.fill(&mut data);
            let mut row = Row::default();
            for (column, value) in [("key", key.into_bytes()), ("data", data)] {
                if records.schema().column(column).is_some() {
                    row.set(column, Yson::String(value));
                }
            }
            records.push(&row, (offset + 1).to_be_bytes())?;
        }
        Ok(if self.finite { Progress::Finished } else { Progress::Waiting })
    }
}

/// The columns of its rows.
pub fn schema() -> Schema {
    ["key", "data"].map(|name| Column::new(name, Type::String.nullable())).into_iter().collect()
}
