//! A source and a sink of one's own. It writes each sensor's record highs to the folder `outbox`.

mod sink;
mod source;

use flow_runtime::prelude::*;

#[flow_message(streams = ["readings", "highs"])]
#[derive(serde::Deserialize)]
struct Reading {
    sensor: String,
    value: i32,
}

#[flow_computation(id = "watching", key = ["sensor"])]
fn watch(
    #[input("readings")] reading: Reading,
    #[state("high")] high: &mut Option<i32>,
    #[output("highs")] highs: Stream<Reading>,
    out: &mut Output,
) {
    if Some(reading.value) > *high {
        *high = Some(reading.value);
        out.emit(highs, &reading);
    }
}

fn main() -> std::process::ExitCode {
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/logger.dat");
    App::scan()
        .source("readings", source::Logger(sample.into()))
        .sink("highs", sink::Outbox("outbox".into()))
        .run()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use flow_runtime::testing::{SinkCheck, SourceCheck};

    use super::*;

    fn readings() -> Vec<Reading> {
        (0..100).map(|value| Reading { sensor: "boiler".into(), value }).collect()
    }

    #[test]
    fn the_source_is_exactly_once() -> Result {
        let file = tempfile::NamedTempFile::new()?;
        let record = |row: &Reading| format!("{:8}{:7}\n", row.sensor, row.value);
        fs::write(&file, String::from_iter(readings().iter().map(record)))?;
        SourceCheck::new(move || source::Logger(file.path().into())).run(&readings())
    }

    #[test]
    fn the_sink_is_exactly_once() -> Result {
        let folder = tempfile::tempdir()?;
        let path = folder.path().to_owned();
        let read = |entry: std::io::Result<fs::DirEntry>| {
            Ok(serde_json::from_slice(&fs::read(entry?.path())?)?)
        };
        SinkCheck::new(move || sink::Outbox(path.clone()))
            .run(&readings(), || fs::read_dir(&folder)?.map(read).collect())
    }
}
