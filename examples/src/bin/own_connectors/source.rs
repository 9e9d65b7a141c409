//! A file of records of one width, as a data logger writes it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use flow_runtime::connectors::*;
use flow_runtime::prelude::*;

use crate::Reading;

/// Eight bytes for the sensor, seven for its value, and a line break.
const WIDTH: usize = 16;

pub struct Logger(pub PathBuf);

pub struct OpenLogger(File);

impl SourceConnector for Logger {
    type Source = OpenLogger;

    fn open(self, _: &ConnectorContext, _: &Stored) -> Result<OpenLogger> {
        Ok(OpenLogger(File::open(self.0)?))
    }
}

impl Source for OpenLogger {
    fn read(
        &mut self,
        _: &str,
        position: Option<&[u8]>,
        rows: &mut SourceBatch,
    ) -> Result<Progress> {
        let mut offset = u64::from_be_bytes(position.map_or(Ok([0; 8]), <[u8; 8]>::try_from)?);
        let mut bytes = vec![0; rows.room() * WIDTH];
        let length = self.0.read_at(&mut bytes, offset)?;
        for record in bytes[..length].chunks_exact(WIDTH) {
            offset += WIDTH as u64;
            match parse(record) {
                Ok(reading) => rows.push(&reading, offset.to_be_bytes())?,
                Err(cause) => rows.push_bad(record, cause, offset.to_be_bytes())?,
            }
        }
        Ok(if length < WIDTH { Progress::Finished } else { Progress::More })
    }

    fn replays(&self, _: &str) -> bool {
        true
    }
}

fn parse(record: &[u8]) -> Result<Reading> {
    let (sensor, value) = record.split_at(8);
    let sensor = str::from_utf8(sensor)?.trim().to_owned();
    Ok(Reading { sensor, value: str::from_utf8(value)?.trim().parse()? })
}
