//! A sink that skips the sequence numbers it has seen, and can fail after it has written.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use flow_runtime::connectors::{Sink, SinkBatch};
use flow_runtime::{Error, ErrorKind, Result};
use flow_simulation::{DISK, LEDGER};
use serde_json::json;

use super::pipeline::Window;
use super::{disk, report};

/// Line `n` of its file is the row with sequence number `n`.
pub struct Ledger;

impl Sink for Ledger {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let mut lines = Vec::new();
        for Window { key, end, sum, run } in rows.decode::<Window>()? {
            lines.push(format!("{}\n", json!({ "key": key, "end": end, "sum": sum, "run": run })));
        }
        append(rows.first_sequence() as usize, &lines)
            .map_err(|error| Error::new(ErrorKind::Permanent, error))?;
        if disk::loses_reply() {
            report(format!("failed {}", rows.first_sequence()));
            return Err(Error::new(ErrorKind::Network, "the reply was lost"));
        }
        Ok(())
    }
}

fn append(first: usize, lines: &[String]) -> io::Result<()> {
    let mut file =
        File::options().read(true).write(true).create(true).truncate(false).open(LEDGER)?;
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    // A fault may have left part of a line, or zeros.
    let whole = text.rfind('\n').map_or(0, |end| end + 1);
    if whole < text.len() {
        file.set_len(whole as u64)?;
    }
    let seen = Vec::from_iter(text[..whole].split_inclusive('\n'));
    assert!(first <= seen.len(), "rows {} to {first} were never offered", seen.len());

    let repeats = lines.len().min(seen.len() - first);
    assert_eq!(lines[..repeats], seen[first..][..repeats], "a sequence number was used twice");
    if repeats > 0 {
        report(format!("repeated {first}"));
    }
    file.write_all_at(lines[repeats..].concat().as_bytes(), whole as u64)?;
    file.sync_data()?;
    if first == 0 { File::open(DISK)?.sync_all() } else { Ok(()) }
}
