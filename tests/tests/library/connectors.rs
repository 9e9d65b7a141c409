//! What the engine offers sources and sinks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use flow_runtime::Options;
use flow_runtime::connectors::*;
use flow_runtime::prelude::*;
use flow_tests::json_lines;

use crate::{Item, Note, assert_fails, item, note};

/// What connectors have been told, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn add(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    fn starting(&self, start: &str) -> Vec<String> {
        let lines = self.0.lock().unwrap();
        lines.iter().filter_map(|line| Some(line.strip_prefix(start)?.trim().to_owned())).collect()
    }

    async fn wait_for(&self, start: &str) {
        while self.starting(start).is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

#[flow_computation(id = "identify", key = ["key"])]
fn identify(item: Item, notes: Stream<Note>, out: &mut Output, cx: &Context) -> Result {
    out.emit(notes, &note(format!("{} {}", item.n, cx.message_id()?)));
    Ok(())
}

/// Gives what `fill` pushes, once per data folder.
struct Once {
    fill: fn(&mut SourceBatch) -> Result,
    log: Log,
}

/// Logs what a connector is opened with.
struct Logged<C>(C);

impl SourceConnector for Logged<Once> {
    type Source = Once;

    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<Once> {
        let log = &self.0.log;
        log.add(format!("source {} {}", context.name(), context.is_durable()));
        log.add(format!("folder {}", context.folder_id()));
        log.add(format!("opened {:?}", stored.position("0")));
        Ok(self.0)
    }
}

impl Source for Once {
    fn read(
        &mut self,
        _: &str,
        position: Option<&[u8]>,
        records: &mut SourceBatch,
    ) -> Result<Progress> {
        if position.is_none() {
            (self.fill)(records)?;
        }
        Ok(Progress::Finished)
    }

    fn committed(&mut self, _: &str, position: &[u8]) -> Result {
        self.log.add(format!("committed {position:?}"));
        Ok(())
    }
}

/// Keeps its next number under the folder's id, and fails as `failures` says.
#[derive(Default)]
struct Ledger {
    log: Log,
    next_by_folder: Arc<Mutex<BTreeMap<String, u64>>>,
    failures: u32,
}

struct OpenLedger {
    ledger: Ledger,
    folder: String,
}

impl SinkConnector for Ledger {
    type Sink = OpenLedger;

    fn open(self, context: &ConnectorContext, _: Option<&[u8]>) -> Result<OpenLedger> {
        Ok(OpenLedger { ledger: self, folder: context.folder_id().to_owned() })
    }
}

impl Sink for OpenLedger {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let mut folders = self.ledger.next_by_folder.lock().unwrap();
        let next = folders.entry(self.folder.clone()).or_default();
        for (sequence, note) in (rows.first_sequence()..).zip(rows.decode::<Note>()?) {
            if sequence >= *next {
                self.ledger.log.add(format!("row {}", note.text));
                *next = sequence + 1;
            }
        }
        Ok(())
    }

    fn end_epoch(&mut self) -> Result {
        self.ledger.log.add("end");
        match self.ledger.failures.checked_sub(1) {
            Some(left) => self.ledger.failures = left,
            None => return Ok(()),
        }
        Err(Error::new(ErrorKind::Network, "connection reset"))
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        RetryPolicy::builder().initial_delay(Duration::from_millis(1)).build()
    }
}

fn app(fill: fn(&mut SourceBatch) -> Result, sink: impl SinkConnector, log: &Log) -> App {
    App::new()
        .computation::<identify>()
        .source("items", Logged(Once { fill, log: log.clone() }))
        .sink("notes", sink)
}

async fn run(app: App, options: Options) -> Result {
    let pipeline = app.start(options).await?;
    pipeline.wait().await?;
    pipeline.shutdown().await
}

fn ledger(log: &Log) -> Ledger {
    Ledger { log: log.clone(), ..Ledger::default() }
}

fn one_row(records: &mut SourceBatch) -> Result {
    records.push(&item("a", 1), [1])
}

#[tokio::test]
async fn raw_rows_are_decoded_and_bad_ones_become_dead_letters() -> Result {
    let fill = |records: &mut SourceBatch| {
        records.push_raw(br#"{"N": 1, "key": "a"}"#, &Decoder::json(), [1])?;
        records.push_raw(b"{key=a;n=2}", &Decoder::yson(), [2])?;
        records.push_raw(br#"{"key": "a"}"#, &Decoder::json(), [3])?;
        records.push_bad(b"\0\0", "an unknown schema id", [4])?;
        records.push(&item("a", 5), [5])
    };
    let folder = tempfile::tempdir()?;
    let letters = folder.path().join("dead.jsonl");
    let log = Log::default();
    run(app(fill, ledger(&log), &log), Options::new().dead_letter(&letters)).await?;

    assert_eq!(Vec::from_iter(log.starting("row").iter().map(|row| &row[..1])), ["1", "2", "5"]);
    let letters = json_lines(&std::fs::read_to_string(letters)?);
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter["line"])), [3, 4]);
    assert_eq!(letters[0]["row"], r#"{"key": "a"}"#);
    assert_eq!(letters[1]["cause"], "stream `items`: an unknown schema id");
    assert_fails(run(app(fill, ledger(&log), &log), Options::new()).await, &["row 3", "`n`"]);
    Ok(())
}

/// Such as `a=1`.
struct Pairs;

impl Format for Pairs {
    fn decode(&self, records: Records<'_>) -> Decoded {
        records.map(|bytes| {
            let (key, n) = str::from_utf8(bytes)?.split_once('=').ok_or("it has no `=`")?;
            Ok(item(key, n.parse()?))
        })
    }
}

#[tokio::test]
async fn a_format_of_ones_own_reads_raw_rows() -> Result {
    let fill = |records: &mut SourceBatch| {
        let pairs = Decoder::new(Pairs);
        (1..)
            .zip(["a=1", "a", "a=3"])
            .try_for_each(|(at, row)| records.push_raw(row.as_bytes(), &pairs, [at]))
    };
    let log = Log::default();
    let failed = run(app(fill, ledger(&log), &log), Options::new()).await;
    assert_fails(failed, &["row 2", "it has no `=`"]);

    let log = Log::default();
    run(app(fill, ledger(&log), &log), Options::new().dead_letter("/dev/null")).await?;
    assert_eq!(Vec::from_iter(log.starting("row").iter().map(|row| &row[..1])), ["1", "3"]);
    Ok(())
}

#[tokio::test]
async fn a_position_moves_with_no_row() -> Result {
    let skip = |records: &mut SourceBatch| {
        records.advance([9]);
        Ok(())
    };
    let folder = tempfile::tempdir()?;
    let log = Log::default();
    for _ in 0..2 {
        run(app(skip, ledger(&log), &log), Options::new().data_dir(folder.path())).await?;
    }
    assert_eq!(log.starting("opened"), ["None", "Some([9])"]);
    assert_eq!(log.starting("committed")[0], "[9]");
    Ok(())
}

#[tokio::test]
async fn connectors_tell_folders_apart_and_a_rows_own_id_is_the_same_in_all() -> Result {
    let fill = |records: &mut SourceBatch| {
        records.push(&item("a", 1), [1])?;
        records.push(&item("a", 2), [2])?;
        records.set_id("order 17")
    };
    let folder = tempfile::tempdir()?;
    let log = Log::default();
    let next_by_folder = Arc::default();
    let in_folder = |name: &str| Options::new().data_dir(folder.path().join(name));
    for options in [in_folder("a"), in_folder("a"), in_folder("b"), Options::new()] {
        let sink = Ledger { next_by_folder: Arc::clone(&next_by_folder), ..ledger(&log) };
        run(app(fill, sink, &log), options).await?;
    }
    assert_eq!(log.starting("source items"), ["true", "true", "true", "false"]);
    let ids = log.starting("folder");
    assert!(ids[0] == ids[1] && ids[1] != ids[2] && ids[2] != ids[3]);

    let distinct = |start| std::collections::BTreeSet::from_iter(log.starting(start)).len();
    assert_eq!((log.starting("row").len(), distinct("row 1"), distinct("row 2")), (6, 3, 1));
    Ok(())
}

/// Tells the folder's id, and ends the run there.
struct Unopenable(Log);

impl SinkConnector for Unopenable {
    type Sink = OpenLedger;

    fn open(self, context: &ConnectorContext, _: Option<&[u8]>) -> Result<OpenLedger> {
        self.0.add(format!("sink {}", context.folder_id()));
        Err("no connection".into())
    }
}

#[tokio::test]
async fn a_folder_keeps_the_id_that_a_sink_saw_before_the_first_commit() -> Result {
    let folder = tempfile::tempdir()?;
    let log = Log::default();
    for _ in 0..2 {
        let app = app(one_row, Unopenable(log.clone()), &log);
        assert_fails(run(app, Options::new().data_dir(folder.path())).await, &["no connection"]);
    }
    let ids = log.starting("sink");
    assert_eq!(ids[0], ids[1]);
    Ok(())
}

#[tokio::test]
async fn a_failed_epoch_is_repeated_until_the_sinks_policy_gives_up() -> Result {
    let log = Log::default();
    run(app(one_row, Ledger { failures: 2, ..ledger(&log) }, &log), Options::new()).await?;
    assert_eq!((log.starting("row").len(), log.starting("end").len()), (1, 3));

    let failed = run(app(one_row, Ledger { failures: 3, ..ledger(&log) }, &log), Options::new());
    assert_fails(failed.await, &["sink of `notes` (OpenLedger)", "3 attempts", "connection reset"]);
    Ok(())
}

/// Has no checkpoint, keeps rows back until `end_epoch`, and loses them at the `fails_at`th.
struct Buffering {
    log: Log,
    buffer: Vec<Note>,
    fails_at: usize,
}

impl Sink for Buffering {
    fn recover(&mut self, _: &[u8]) -> Result {
        self.log.add("recover");
        Ok(())
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        self.buffer.extend(rows.decode::<Note>()?);
        Ok(())
    }

    fn end_epoch(&mut self) -> Result {
        let buffer = std::mem::take(&mut self.buffer);
        self.log.add("end");
        if self.log.starting("end").len() == self.fails_at {
            return Err(Error::new(ErrorKind::Network, "connection reset"));
        }
        for note in buffer {
            self.log.add(format!("row {}", note.text));
        }
        Ok(())
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        RetryPolicy::builder().initial_delay(Duration::from_millis(1)).build()
    }
}

#[flow_computation(id = "number", key = ["key"])]
fn number(item: Item, notes: Stream<Note>, out: &mut Output) {
    out.emit(notes, &note(item.n));
}

#[tokio::test]
async fn a_sink_with_no_checkpoint_is_offered_the_rows_of_a_failed_epoch_again() -> Result {
    for fails_at in [1, 2] {
        let log = Log::default();
        let sink = Buffering { log: log.clone(), buffer: Vec::new(), fails_at };
        let app = App::new().computation::<number>().sink("notes", sink);
        let pipeline = app.start(Options::new()).await?;
        let items = pipeline.sender::<Item>()?;
        for (epoch, numbers) in [[1, 2, 3], [4, 5, 6]].into_iter().enumerate() {
            items.send_all(&numbers.map(|n| item("a", n))).await?;
            let ends = epoch + 1 + usize::from(fails_at <= epoch + 1);
            flow_tests::eventually(|| (log.starting("end").len() >= ends).then_some(()));
        }
        pipeline.shutdown().await?;
        assert_eq!(log.starting("row"), ["1", "2", "3", "4", "5", "6"], "epoch {fails_at} failed");
        assert_eq!(log.starting("recover").len(), 1, "epoch {fails_at} failed");
    }
    Ok(())
}

/// Appends lines, goes back to its checkpoint when it recovers, and fails once after writing.
struct Truncating {
    lines: Arc<Mutex<Vec<String>>>,
    has_failed: bool,
}

impl Sink for Truncating {
    fn recover(&mut self, checkpoint: &[u8]) -> Result {
        self.lines.lock().unwrap().truncate(checkpoint[0].into());
        Ok(())
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        rows.encode(&Encoder::json(), |line| {
            self.lines.lock().unwrap().push(String::from_utf8(line.to_vec())?);
            Ok(())
        })?;
        if std::mem::replace(&mut self.has_failed, true) { Ok(()) } else { Err("no reply".into()) }
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        Ok(vec![self.lines.lock().unwrap().len().try_into()?])
    }
}

#[tokio::test]
async fn a_sink_with_a_checkpoint_goes_back_to_it_before_a_retry() -> Result {
    let lines = Arc::default();
    let sink = Truncating { lines: Arc::clone(&lines), has_failed: false };
    run(app(one_row, sink, &Log::default()), Options::new()).await?;
    let lines = lines.lock().unwrap();
    assert!(
        matches!(&lines[..], [line] if line.starts_with(r#"{"text":"1 "#) && line.ends_with('\n'))
    );
    Ok(())
}

/// Publishes nothing until the source has been told of the commit, and counts its idle calls.
struct Patient {
    log: Log,
    idle_calls: u8,
}

impl SinkConnector for Logged<Patient> {
    type Sink = Patient;

    fn open(self, _: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<Patient> {
        self.0.log.add(format!("resumed {}", checkpoint.is_some_and(|kept| kept[0] > 0)));
        Ok(self.0)
    }
}

impl Sink for Patient {
    fn publish(&mut self, _: &SinkBatch) -> Result {
        flow_tests::eventually(|| self.log.starting("committed").pop());
        Ok(())
    }

    fn idle(&mut self) -> Result {
        self.idle_calls = self.idle_calls.saturating_add(1);
        self.log.add("idle");
        Ok(())
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        Ok(vec![self.idle_calls])
    }
}

async fn run_until_idle(folder: &Path) -> Result<Log> {
    let log = Log::default();
    let app = app(one_row, Logged(Patient { log: log.clone(), idle_calls: 0 }), &log);
    let pipeline = app.start(Options::new().data_dir(folder).follow()).await?;
    log.wait_for("idle").await;
    pipeline.shutdown().await?;
    Ok(log)
}

#[tokio::test]
async fn a_source_hears_of_a_commit_before_any_sink_and_an_idle_sink_keeps_its_checkpoint() -> Result
{
    let folder = tempfile::tempdir()?;
    assert_eq!(run_until_idle(folder.path()).await?.starting("resumed"), ["false"]);
    assert_eq!(run_until_idle(folder.path()).await?.starting("resumed"), ["true"]);
    Ok(())
}

/// Has rows without end, and cannot give one twice.
struct Endless(Arc<Mutex<i64>>);

impl Source for Endless {
    fn read(&mut self, _: &str, _: Option<&[u8]>, records: &mut SourceBatch) -> Result<Progress> {
        let mut given = self.0.lock().unwrap();
        while records.room() > 0 {
            *given += 1;
            records.push(&item("a", *given), given.to_be_bytes())?;
        }
        Ok(Progress::More)
    }
}

#[flow_computation(id = "count", key = ["key"])]
fn count(_: Item, #[state("count")] count: &mut i64) {
    *count += 1;
}

#[tokio::test]
async fn a_stop_loses_no_row_that_was_read_ahead() -> Result {
    let folder = tempfile::tempdir()?;
    let options = Options::new().data_dir(folder.path());
    let given = Arc::default();
    for runs in 1..=3 {
        let app = App::new().computation::<count>().source("items", Endless(Arc::clone(&given)));
        let pipeline = app.start(options.clone()).await?;
        while *given.lock().unwrap() < runs * 20_000 {
            tokio::task::yield_now().await;
        }
        pipeline.shutdown().await?;
    }
    let pipeline = App::new().computation::<count>().start(options).await?;
    let counted = pipeline.state::<i64>("count", "count", "a").await?;
    assert_eq!(counted, Some(*given.lock().unwrap()));
    pipeline.shutdown().await
}
