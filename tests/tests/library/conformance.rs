//! The built-in connectors that need no server pass the conformance kit, and it finds what it should.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Mutex;

use flow_connector_api::{RunFacts, TimeCheck, Url, drain};
use flow_files::{FileInput, OutputOptions, Roll, open_sink};
use flow_runtime::Record;
use flow_runtime::connectors::*;
use flow_runtime::prelude::*;
use flow_runtime::testing::{SinkCheck, SourceCheck};

use crate::{Item, assert_fails, item};

fn items() -> Vec<Item> {
    (0..100).map(|n| item("a", n)).collect()
}

fn read_files(folder: &Path) -> Result<Vec<Item>> {
    let schema = Arc::new(Item::TYPE.schema().unwrap());
    let mut batch = SinkBatch::new(Arc::clone(&schema), 0);
    drain(FileInput::of(folder).into(), (&RunFacts::default(), ""), &schema, |found| {
        batch.push(found.row()?);
        Ok(std::ops::ControlFlow::Continue(()))
    })?;
    batch.decode::<Item>()
}

#[test]
fn files_pass_as_sinks_and_then_as_sources() -> Result {
    let names = [
        "a.jsonl",
        "a.csv",
        "a.yson.gz",
        "a.tsv.zst",
        "{n}.jsonl",
        "{date}/{n}.csv.gz",
        "a.parquet",
        "{n}.parquet",
    ];
    for name in
        names.into_iter().filter(|name| cfg!(feature = "parquet") || !name.ends_with("parquet"))
    {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name);
        let options =
            OutputOptions { escape_formulas: true, roll: Roll { size: 200, ..Roll::default() } };
        let sink = move || open_sink(&path, &Item::TYPE.schema().unwrap(), options).unwrap();
        let rows = Vec::from_iter((0..120).map(|n| item("a", n)));
        SinkCheck::new(sink)
            .run(&rows, || read_files(folder.path()))
            .map_err(|error| error.context(name))?;

        let written = read_files(folder.path())?;
        SourceCheck::new(move || FileInput::of(folder.path()))
            .run(&written)
            .map_err(|error| error.context(name))?;
    }
    Ok(())
}

#[test]
fn the_http_input_passes_with_a_client_that_sends_again() -> Result {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let post = move |first: i64| -> Result<bool> {
        let body =
            String::from_iter((first..first + 4).map(|n| format!(r#"{{"key":"a","n":{n}}}"#)));
        let head = format!(
            "Host: localhost\r\nConnection: close\r\nIdempotency-Key: {first}\r\nContent-Length: {}",
            body.len()
        );
        let mut stream = TcpStream::connect(address)?;
        write!(stream, "POST /items HTTP/1.1\r\n{head}\r\n\r\n{body}")?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        Ok(reply.starts_with("HTTP/1.1 200"))
    };
    std::thread::spawn(move || {
        for first in (0..100).step_by(4) {
            flow_tests::eventually(|| post(first).ok().filter(|&is_taken| is_taken));
        }
    });
    let url = Url::parse(format!("http://{address}/items").as_ref())?.unwrap();
    let source =
        move || flow_http::Listeners::default().source(&url, TimeCheck::default(), false).unwrap();
    SourceCheck::new(source).run(&items())
}

/// Skips what it has had by number, also when the folder is an older backup.
#[derive(Clone, Default)]
struct Unwary(Arc<Mutex<BTreeMap<u64, i64>>>);

impl Sink for Unwary {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        for (sequence, row) in (rows.first_sequence()..).zip(rows.decode::<Item>()?) {
            self.0.lock().unwrap().entry(sequence).or_insert(row.n);
        }
        Ok(())
    }
}

#[test]
fn a_sink_that_skips_a_restored_folders_rows_fails() {
    let sink = Unwary::default();
    let server = Arc::clone(&sink.0);
    let delivered = || Ok(server.lock().unwrap().values().map(|&n| item("a", n)).collect());
    assert_fails(
        SinkCheck::new(move || sink.clone()).run(&items(), delivered),
        &["restored", "came 0 times"],
    );
}

/// Takes a server that is down for one with no more rows, and moves past them.
struct Hasty(Arc<Mutex<bool>>);

impl Source for Hasty {
    fn read(
        &mut self,
        _: &str,
        position: Option<&[u8]>,
        rows: &mut SourceBatch,
    ) -> Result<Progress> {
        let next = position.map_or(0, |position| position[0]);
        if *self.0.lock().unwrap() {
            rows.advance([100]);
        } else if next < 100 {
            rows.push(&item("a", next.into()), [next + 1])?;
        }
        Ok(if next < 100 { Progress::More } else { Progress::Finished })
    }
}

#[test]
fn a_source_that_loses_rows_in_an_outage_fails() {
    let is_down = Arc::<Mutex<bool>>::default();
    let check = |is_down: Arc<_>| SourceCheck::new(move || Hasty(Arc::clone(&is_down)));
    check(Arc::clone(&is_down)).run(&items()).unwrap();
    let with_outage = check(Arc::clone(&is_down)).outage(move |now| *is_down.lock().unwrap() = now);
    assert_fails(with_outage.run(&items()), &["after kills", "came 0 times"]);
}
