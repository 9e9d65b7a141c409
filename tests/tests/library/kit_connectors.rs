//! A user's own source, sink and tables in the test kit.

use std::sync::Mutex;

use flow_runtime::connectors::{Progress, Sink, SinkBatch, Source, SourceBatch};
use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use crate::{Item, Note, assert_fails, item, note, texts};

/// What outlives a crash.
#[derive(Default)]
struct Server {
    numbers: Vec<i64>,
    is_complete: bool,
    notes: Vec<String>,
    offered: usize,
    closed: usize,
}

struct Client(Arc<Mutex<Server>>);

impl Source for Client {
    fn read(
        &mut self,
        _: &str,
        position: Option<&[u8]>,
        batch: &mut SourceBatch,
    ) -> Result<Progress> {
        let server = self.0.lock().unwrap();
        for (index, &n) in (1..).zip(&server.numbers).skip(position.map_or(0, |at| at[0].into())) {
            batch.push(&item("a", n), [index])?;
        }
        Ok(if server.is_complete { Progress::Finished } else { Progress::Waiting })
    }
}

impl Sink for Client {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let mut server = self.0.lock().unwrap();
        let known = server.notes.len() - rows.first_sequence() as usize;
        let notes = texts(rows.decode::<Note>()?);
        server.offered += notes.len();
        server.notes.extend(notes.into_iter().skip(known));
        Ok(())
    }

    fn close(&mut self) -> Result {
        self.0.lock().unwrap().closed += 1;
        Ok(())
    }
}

#[derive(FlowType)]
struct Price {
    cents: i64,
}

#[derive(FlowType)]
struct PriceRow {
    key: String,
    cents: i64,
}

#[flow_computation(id = "bill", key = ["key"])]
fn bill(
    item: Item,
    #[joined_state("/prices")] price: Option<&Price>,
    #[state("sum")] sum: &mut i64,
    notes: Stream<Note>,
    out: &mut Output,
) {
    *sum += item.n * price.map_or(0, |price| price.cents);
    out.emit(notes, &note(sum));
}

fn billing() -> App {
    App::new().computation::<bill>().table("/prices", [PriceRow { key: "a".into(), cents: 10 }])
}

#[test]
fn an_own_source_and_sink_run_through_crashes() -> Result {
    let server = Arc::new(Mutex::new(Server { numbers: vec![1, 2], ..Server::default() }));
    let shared = Arc::clone(&server);
    let mut pipeline = TestPipeline::with_connectors(move || {
        billing()
            .source("items", Client(Arc::clone(&shared)))
            .sink("notes", Client(Arc::clone(&shared)))
    })?;
    assert_eq!(pipeline.state::<i64>("bill", "sum", "a")?, Some(30));
    server.lock().unwrap().numbers.push(3);
    pipeline.crash_and_restart()?;
    server.lock().unwrap().is_complete = true;
    pipeline.finish()?;

    assert_eq!(pipeline.state::<i64>("bill", "sum", "a")?, Some(60));
    assert_fails(pipeline.send(&item("a", 1)), &["own source"]);
    assert_fails(pipeline.output::<Note>(), &["own sink"]);
    let server = server.lock().unwrap();
    assert_eq!(
        (&server.notes[..], server.offered, server.closed),
        (&["10", "30", "60"].map(String::from)[..], 5, 1)
    );
    Ok(())
}

#[test]
fn new_leaves_own_connectors_alone_and_keeps_tables_through_a_crash() -> Result {
    let server = Arc::<Mutex<Server>>::default();
    let mut pipeline = TestPipeline::new(billing().sink("notes", Client(Arc::clone(&server))))?;
    pipeline.crash_and_restart()?;
    pipeline.send(&item("a", 2))?;
    assert_eq!(texts(pipeline.output()?), ["20"]);
    assert_eq!(server.lock().unwrap().offered, 0);
    assert_fails(
        TestPipeline::new(billing().table("/price", [Price { cents: 1 }])),
        &["`/prices`"],
    );
    Ok(())
}

#[flow_message(streams = ["clicks"])]
struct Click {
    #[event_time]
    time: u64,
}

#[flow_message(streams = ["click_counts"])]
#[derive(Default)]
struct Clicks {
    #[window(start)]
    start: Timestamp,
    count: u64,
}

#[flow_computation(id = "clicks", key = [], window = tumbling("1m"), late = "late_clicks")]
fn count_clicks(_: Click, #[window] clicks: &mut Clicks) {
    clicks.count += 1;
}

#[test]
fn advancing_the_watermark_closes_windows_and_outlasts_a_crash() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<count_clicks>())?;
    pipeline.send(&Click { time: 610 })?;
    pipeline.advance_watermark(Timestamp::from_secs(659))?;
    assert!(pipeline.output::<Clicks>()?.is_empty());
    pipeline.advance_watermark(Timestamp::from_secs(660))?;
    assert_eq!(pipeline.output::<Clicks>()?[0].count, 1);
    pipeline.crash_and_restart()?;
    pipeline.send(&Click { time: 611 })?;
    assert_eq!(pipeline.output_of::<Click>("late_clicks")?.len(), 1);
    Ok(())
}
