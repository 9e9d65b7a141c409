//! Backups, replays, holdups and renames, through the handle.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use flow_runtime::connectors::{Sink, SinkBatch};
use flow_runtime::prelude::*;
use flow_runtime::{Handle, Options};

use crate::{Item, Note, item, note};

#[derive(Default)]
struct Switch(AtomicBool);

#[flow_computation(id = "fragile", key = ["key"])]
fn fragile(
    item: Item,
    works: &Arc<Switch>,
    #[state("sum")] sum: &mut i64,
    notes: Stream<Note>,
    out: &mut Output,
) -> Result {
    *sum += item.n;
    out.emit(notes, &note(sum));
    if item.n > 1 && !works.0.load(Ordering::Relaxed) { Err("too much".into()) } else { Ok(()) }
}

async fn start(works: bool, options: Options) -> Result<Handle> {
    App::new().computation::<fragile>().provide(Arc::new(Switch(works.into()))).start(options).await
}

#[tokio::test]
async fn a_backup_of_a_service_takes_the_replay_of_its_letters() -> Result {
    let folder = tempfile::tempdir()?;
    let [data, copy, letters] = ["data", "copy", "dead.jsonl"].map(|name| folder.path().join(name));
    let pipeline = start(false, Options::new().data_dir(data).dead_letter(&letters)).await?;
    pipeline.sender::<Item>()?.send_all(&[item("a", 1), item("a", 10)]).await?;
    pipeline.backup(&copy).await?;
    pipeline.shutdown().await?;

    let replay = start(true, Options::new().data_dir(copy).replay(letters)).await?;
    replay.wait().await?;
    assert_eq!(replay.state::<i64>("fragile", "sum", "a").await?, Some(11));
    replay.shutdown().await
}

struct Gate(Arc<Switch>);

impl Sink for Gate {
    fn publish(&mut self, _: &SinkBatch) -> Result {
        while !self.0.0.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

#[tokio::test]
async fn the_handle_names_a_blocked_sink() -> Result {
    let open = Arc::<Switch>::default();
    let app = App::new()
        .computation::<fragile>()
        .provide(Arc::clone(&open))
        .sink("notes", Gate(Arc::clone(&open)));
    let pipeline = app.start(Options::new().stuck_after(Duration::from_millis(300))).await?;
    pipeline.sender::<Item>()?.send(&item("a", 1)).await?;
    let is_it = |holdup: &flow_runtime::Holdup| {
        holdup.is_stuck() && holdup.to_string().contains("`notes` (Gate)")
    };
    flow_tests::eventually(|| pipeline.holdups().iter().any(is_it).then_some(()));
    open.0.store(true, Ordering::Relaxed);
    pipeline.shutdown().await
}

#[flow_message(streams = ["pings"])]
struct Ping {
    key: String,
    #[event_time]
    time: u64,
}

#[flow_computation(id = "seen", key = ["key"])]
fn seen_before(_: Ping, #[state("old", ttl = "1m", event_time)] count: &mut u64) {
    *count += 1;
}

#[flow_computation(id = "seen", key = ["key"])]
fn seen_after(_: Ping, #[state("new", was = "old", ttl = "1m", event_time)] count: &mut u64) {
    *count += 1;
}

async fn ping(
    app: App,
    folder: &Path,
    state: &str,
    pings: [(&str, u64); 2],
) -> Result<Vec<Option<u64>>> {
    let pipeline = app.start(Options::new().data_dir(folder)).await?;
    let mut counts = Vec::new();
    for (key, time) in pings {
        pipeline.sender::<Ping>()?.send(&Ping { key: key.into(), time }).await?;
        counts.push(pipeline.state("seen", state, key).await?);
    }
    pipeline.shutdown().await.map(|()| counts)
}

#[tokio::test]
async fn a_renamed_state_expires_when_it_would_have() -> Result {
    let folder = tempfile::tempdir()?;
    ping(App::new().computation::<seen_before>(), folder.path(), "old", [("a", 1000), ("b", 1000)])
        .await?;
    let counts = ping(
        App::new().computation::<seen_after>(),
        folder.path(),
        "new",
        [("a", 1030), ("b", 1070)],
    )
    .await?;
    assert_eq!(counts, [Some(2), Some(1)]);
    Ok(())
}
