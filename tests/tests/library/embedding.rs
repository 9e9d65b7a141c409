//! A pipeline inside the test's own program.

use std::sync::{Mutex, OnceLock};

use flow_runtime::connectors::{Sink, SinkBatch};
use flow_runtime::prelude::*;
use flow_runtime::{Handle, Options, Sender, Subscription};
use tokio::sync::Semaphore;

use crate::{Item, Note, assert_fails, item, note};

#[flow_computation(id = "sum", key = ["key"])]
fn sum(item: Item, #[state("sum")] sum: &mut i64, notes: Stream<Note>, out: &mut Output) -> Result {
    *sum += item.n;
    out.emit(notes, &note(format!("{} {sum}", item.key)));
    if item.n < 0 { Err("a negative number".into()) } else { Ok(()) }
}

async fn start_sum(options: Options) -> Result<Handle> {
    App::new().computation::<sum>().start(options).await
}

async fn take(notes: &mut Subscription<Note>, count: usize) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    while texts.len() < count {
        texts.push(notes.next().await.ok_or("the subscription has ended")??.text);
    }
    Ok(texts)
}

#[tokio::test]
async fn what_is_sent_is_committed_on_return_and_outlasts_the_pipeline() -> Result {
    let folder = tempfile::tempdir()?;
    for expected in [3, 6] {
        let pipeline = start_sum(Options::new().data_dir(folder.path())).await?;
        let mut notes = pipeline.subscribe::<Note>()?;
        let items = pipeline.sender::<Item>()?;
        items.send_all(&[item("a", 1), item("a", 2)]).await?;
        assert_eq!(pipeline.state::<i64>("sum", "sum", "a").await?, Some(expected));
        assert_fails(start_sum(Options::new().data_dir(folder.path())).await, &["is using"]);

        pipeline.shutdown().await?;
        assert_eq!(take(&mut notes, 2).await?, [expected - 2, expected].map(|n| format!("a {n}")));
        assert!(notes.next().await.is_none());
        assert_fails(items.send(&item("a", 1)).await, &["shut down"]);
        assert_fails(pipeline.state::<i64>("sum", "sum", "a").await, &["shut down"]);
    }
    Ok(())
}

#[tokio::test]
async fn two_pipelines_in_one_process_keep_apart_under_many_senders() -> Result {
    let pipelines = [start_sum(Options::new()).await?, start_sum(Options::new()).await?];
    let mut tasks = tokio::task::JoinSet::new();
    for (n, pipeline) in (1..).zip(&pipelines) {
        for _ in 0..500 {
            let items = pipeline.sender::<Item>()?;
            tasks.spawn(async move { items.send(&item("a", n)).await });
        }
    }
    tasks.join_all().await.into_iter().collect::<Result>()?;
    for (n, pipeline) in (1..).zip(&pipelines) {
        assert_eq!(pipeline.state::<i64>("sum", "sum", "a").await?, Some(500 * n));
        pipeline.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_pipeline_over_files_ends_with_its_state_and_all_its_messages() -> Result {
    let folder = tempfile::tempdir()?;
    let input = folder.path().join("in.csv");
    std::fs::write(&input, "key,n\na,1\nb,2\na,3\n")?;
    let pipeline = start_sum(Options::new().input("items", &input)).await?;
    assert_fails(pipeline.sender::<Item>(), &["`items` is fed by a file"]);
    assert_fails(pipeline.subscribe_to::<Note>("note"), &["no stream `note`", "`notes`"]);
    pipeline.wait().await?;

    assert_eq!(pipeline.state::<i64>("sum", "sum", "a").await?, Some(4));
    assert_eq!(take(&mut pipeline.subscribe()?, 3).await?, ["a 1", "b 2", "a 4"]);
    assert!(pipeline.subscribe::<Note>()?.next().await.is_none());
    assert_fails(start_sum(Options::new().input("item", &input)).await, &["`Options::input`"]);
    Ok(())
}

#[tokio::test]
async fn a_failure_reaches_every_client_and_leaves_the_folder_usable() -> Result {
    let folder = tempfile::tempdir()?;
    let pipeline = start_sum(Options::new().data_dir(folder.path())).await?;
    let mut notes = pipeline.subscribe::<Note>()?;
    let items = pipeline.sender::<Item>()?;
    items.send(&item("a", 1)).await?;

    let cause = ["computation `sum`", "a negative number"];
    assert_fails(items.send(&item("a", -1)).await, &cause);
    assert_fails(pipeline.wait().await, &cause);
    assert_eq!(take(&mut notes, 1).await?, ["a 1"]);
    assert_fails(take(&mut notes, 1).await, &cause);
    assert_fails(pipeline.shutdown().await, &cause);

    let pipeline = start_sum(Options::new().data_dir(folder.path())).await?;
    assert_eq!(pipeline.state::<i64>("sum", "sum", "a").await?, Some(1));
    pipeline.shutdown().await
}

#[tokio::test]
async fn a_subscription_that_is_read_late_misses_nothing() -> Result {
    const COUNT: usize = 600;
    let pipeline = start_sum(Options::new()).await?;
    let mut notes = pipeline.subscribe::<Note>()?;
    let items = pipeline.sender::<Item>()?;
    // Longer than the store's own keys, and more in all than a subscription may have unread.
    let key = "k".repeat(100_000);
    let sent = Vec::from_iter((0..COUNT).map(|_| item(&key, 1)));
    let sending = tokio::spawn(async move { items.send_all(&sent).await });
    while pipeline.state::<i64>("sum", "sum", &key).await? < Some(160) {
        tokio::task::yield_now().await;
    }
    for (n, text) in (1..).zip(take(&mut notes, COUNT).await?) {
        assert!(text == format!("{key} {n}"));
    }
    sending.await??;
    pipeline.shutdown().await
}

/// Sends to its own pipeline until that is refused, and keeps the refusal.
struct Feedback {
    runtime: tokio::runtime::Handle,
    items: Arc<OnceLock<Sender<Item>>>,
    refusal: Arc<OnceLock<String>>,
}

impl Sink for Feedback {
    fn publish(&mut self, _: &SinkBatch) -> Result {
        let items = self.items.get().ok_or("there is no sender yet")?;
        while self.refusal.get().is_none() {
            if let Err(error) = self.runtime.block_on(items.send(&item("fed back", 1))) {
                self.refusal.get_or_init(|| error.to_string());
            }
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_shutdown_refuses_the_send_that_a_sink_waits_for() -> Result {
    let (items, refusal) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
    let sink = Feedback {
        runtime: tokio::runtime::Handle::current(),
        items: Arc::clone(&items),
        refusal: Arc::clone(&refusal),
    };
    let pipeline =
        App::new().computation::<sum>().sink("notes", sink).start(Options::new()).await?;
    let sender = pipeline.sender::<Item>()?;
    items.get_or_init(|| sender).send(&item("a", 1)).await?;
    while pipeline.state::<i64>("sum", "sum", "fed back").await?.is_none() {
        tokio::task::yield_now().await;
    }

    // Only a hang reaches the limit.
    tokio::time::timeout(Duration::from_secs(30), pipeline.shutdown()).await??;
    let refusal = refusal.get().ok_or("no send was refused")?;
    assert!(refusal.contains("shut down"), "{refusal}");
    Ok(())
}

#[flow_message(streams = ["numbers"])]
struct Number {
    n: i64,
}

#[flow_message(streams = ["small_numbers"])]
struct SmallNumber {
    n: i8,
}

#[flow_computation(id = "number", key = ["key"])]
fn number(item: Item, numbers: Stream<Number>, out: &mut Output) {
    out.emit(numbers, &Number { n: item.n });
}

#[tokio::test]
async fn a_row_that_does_not_fit_a_subscription_is_one_error_among_the_others() -> Result {
    let pipeline = App::new().computation::<number>().start(Options::new()).await?;
    let mut numbers = pipeline.subscribe_to::<SmallNumber>("numbers")?;
    pipeline.sender::<Item>()?.send_all(&[1, 2, 1000, 4, 5].map(|n| item("a", n))).await?;
    pipeline.shutdown().await?;

    let mut given = Vec::new();
    while let Some(small) = numbers.next().await {
        given.push(small.map(|small| small.n));
    }
    let fitting = Vec::from_iter(given.iter().map(|n| n.as_ref().ok().copied()));
    assert_eq!(fitting, [Some(1), Some(2), None, Some(4), Some(5)], "{given:?}");
    assert_fails(given.remove(2), &["`n`"]);
    Ok(())
}

#[flow_message(streams = ["readings"])]
struct Reading {
    key: String,
    #[event_time]
    time: u64,
}

#[flow_computation(id = "last", key = ["key"])]
fn last(reading: Reading, #[state("time")] time: &mut u64) {
    *time = reading.time;
}

#[tokio::test]
async fn a_message_that_does_not_fit_is_refused_and_stops_nothing() -> Result {
    let pipeline = App::new().computation::<last>().start(Options::new()).await?;
    let readings = pipeline.sender::<Reading>()?;
    let reading = |time| Reading { key: "a".into(), time };
    assert_fails(readings.send_all(&[reading(5), reading(u64::MAX)]).await, &["column `time`"]);
    assert_eq!(pipeline.state::<u64>("last", "time", "a").await?, None);
    readings.send(&reading(7)).await?;
    assert_eq!(pipeline.state::<u64>("last", "time", "a").await?, Some(7));
    pipeline.shutdown().await
}

/// A service that answers the key `slow` only when it is let, and notes the calls.
struct Service {
    gate: Semaphore,
    calls: Mutex<Vec<(i64, std::thread::ThreadId)>>,
}

fn service(permits: usize) -> Arc<Service> {
    Arc::new(Service { gate: Semaphore::new(permits), calls: Mutex::default() })
}

#[flow_computation(id = "caller", key = ["key"], timeout = "1m")]
async fn caller(
    item: Item,
    service: &Arc<Service>,
    notes: Stream<Note>,
    out: &mut Output<'_>,
) -> Result {
    service.calls.lock().unwrap().push((item.n, std::thread::current().id()));
    if item.key == "slow" {
        service.gate.acquire().await?.forget();
    }
    out.emit(notes, &note(item.n));
    if item.n < 0 { Err("a negative number".into()) } else { Ok(()) }
}

async fn start_caller(service: &Arc<Service>, options: Options) -> Result<Handle> {
    App::new().computation::<caller>().provide(Arc::clone(service)).start(options).await
}

#[tokio::test]
async fn commits_and_other_keys_pass_a_call_which_runs_on_the_hosts_runtime() -> Result {
    let folder = tempfile::tempdir()?;
    let options = Options::new().data_dir(folder.path());
    let stalled = service(0);
    let pipeline = start_caller(&stalled, options.clone()).await?;
    let mut notes = pipeline.subscribe::<Note>()?;
    let items = pipeline.sender::<Item>()?;
    for (key, n) in [("slow", 1), ("slow", 2), ("quick", 3)] {
        items.send(&item(key, n)).await?;
    }
    assert_eq!(take(&mut notes, 1).await?, ["3"]);
    assert_fails(start_sum(options.clone()).await, &["is using"]);

    // The call under way ends and counts, and the message behind it stays in the inbox.
    let opener = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        stalled.gate.add_permits(2);
    };
    tokio::join!(pipeline.shutdown(), opener).0?;
    let mut texts = Vec::new();
    while let Some(note) = notes.next().await {
        texts.push(note?.text);
    }
    let pipeline = start_caller(&stalled, options).await?;
    texts.extend(take(&mut pipeline.subscribe()?, 2 - texts.len()).await?);
    pipeline.shutdown().await?;

    assert_eq!(texts, ["1", "2"]);
    let this_thread = std::thread::current().id();
    assert_eq!(*stalled.calls.lock().unwrap(), [1, 3, 2].map(|n| (n, this_thread)));
    Ok(())
}

#[tokio::test]
async fn with_no_data_folder_a_shutdown_makes_all_waiting_calls() -> Result {
    let open = service(100);
    let pipeline = start_caller(&open, Options::new()).await?;
    pipeline.sender::<Item>()?.send_all(&Vec::from_iter((0..100).map(|n| item("slow", n)))).await?;
    pipeline.shutdown().await?;
    assert!(open.calls.lock().unwrap().iter().map(|(n, _)| *n).eq(0..100));
    Ok(())
}

#[flow_computation(id = "caller", key = ["key"])]
fn no_longer_async(_: Item) {}

#[tokio::test]
async fn a_message_that_fails_in_the_inbox_stays_until_it_is_set_aside() -> Result {
    let folder = tempfile::tempdir()?;
    let options = Options::new().data_dir(folder.path().join("data"));
    let gated = service(0);
    let pipeline = start_caller(&gated, options.clone()).await?;
    pipeline.sender::<Item>()?.send_all(&[item("slow", -1), item("slow", 2)]).await?;
    gated.gate.add_permits(100);
    assert_fails(pipeline.wait().await, &["a negative number", "`Options::dead_letter`"]);
    assert!(pipeline.shutdown().await.is_err());

    let changed = App::new().computation::<no_longer_async>().start(options.clone()).await;
    assert_fails(changed, &["`caller` has 2 inputs waiting", "no longer async"]);

    let letters = folder.path().join("dead.jsonl");
    let pipeline = start_caller(&gated, options.dead_letter(&letters)).await?;
    assert_eq!(take(&mut pipeline.subscribe()?, 1).await?, ["2"]);
    pipeline.shutdown().await?;
    let letters = flow_tests::json_lines(&std::fs::read_to_string(letters)?);
    assert_eq!(letters.len(), 1);
    assert_eq!(letters[0]["row"], r#"{"key":"slow","n":-1}"#);
    Ok(())
}
