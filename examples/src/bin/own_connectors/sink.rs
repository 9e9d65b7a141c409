//! A folder with a file for each row, for another program to read.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use flow_runtime::connectors::*;
use flow_runtime::prelude::*;

pub struct Outbox(pub PathBuf);

pub struct OpenOutbox {
    folder: PathBuf,
    /// Every data folder numbers its rows from 0.
    folder_id: String,
}

impl OpenOutbox {
    fn path(&self, sequence: u64) -> PathBuf {
        self.folder.join(format!("{}-{sequence}.json", self.folder_id))
    }
}

impl SinkConnector for Outbox {
    type Sink = OpenOutbox;

    fn open(self, context: &ConnectorContext, _: Option<&[u8]>) -> Result<OpenOutbox> {
        fs::create_dir_all(&self.0)?;
        let sink = OpenOutbox { folder: self.0, folder_id: context.folder_id().to_owned() };
        if sink.path(context.committed_rows()).exists() {
            return Err("the data folder is an older backup; empty the outbox".into());
        }
        Ok(sink)
    }
}

impl Sink for OpenOutbox {
    /// A row that is offered again replaces its own file.
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let unfinished = self.folder.join(format!(".{}", self.folder_id));
        let mut sequence = rows.first_sequence();
        rows.encode(&Encoder::json(), |json| {
            let mut file = File::create(&unfinished)?;
            file.write_all(json)?;
            file.sync_data()?;
            fs::rename(&unfinished, self.path(sequence))?;
            sequence += 1;
            Ok(())
        })
    }

    fn end_epoch(&mut self) -> Result {
        Ok(File::open(&self.folder)?.sync_all()?)
    }
}
