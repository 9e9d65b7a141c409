//! A large value that stays decoded between batches.

use std::sync::atomic::{AtomicU64, Ordering};

use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;
use serde::{Deserialize, Serialize};

use crate::{Item, Note, assert_fails, item, note, texts};

static ENCODINGS: AtomicU64 = AtomicU64::new(0);

#[derive(Default, Deserialize)]
struct Numbers(Vec<i64>);

impl Serialize for Numbers {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ENCODINGS.fetch_add(1, Ordering::Relaxed);
        self.0.serialize(serializer)
    }
}

#[flow_computation(id = "hoard", key = ["key"])]
fn hoard(item: Item, #[state("all")] all: &mut Numbers) {
    all.0.push(item.n);
}

#[test]
fn it_is_encoded_only_when_its_inputs_outweigh_it() -> Result {
    let config = "{dynamic_spec={computations={hoard={max_rows_per_batch=500}}}}";
    let mut pipeline = TestPipeline::new(App::new().computation::<hoard>().config(config))?;
    let mut sent = 0;
    let mut send = |pipeline: &mut TestPipeline, count: i64| {
        sent += count;
        (sent - count..sent).try_for_each(|n| pipeline.send(&item("a", n + 1)))
    };
    send(&mut pipeline, 30_000)?;
    pipeline.advance(Duration::ZERO)?;

    let before = ENCODINGS.load(Ordering::Relaxed);
    send(&mut pipeline, 60_000)?;
    pipeline.advance(Duration::ZERO)?;
    let encodings = ENCODINGS.load(Ordering::Relaxed) - before;
    assert!((1..=20).contains(&encodings), "{encodings} encodings in 120 batches");
    let all = pipeline.state::<Numbers>("hoard", "all", "a")?.unwrap_or_default();
    assert!(all.0.into_iter().eq(1..=90_000));
    Ok(())
}

#[tokio::test]
async fn the_rows_before_a_failure_are_committed_with_it_decoded() -> Result {
    #[flow_computation(id = "hoard", key = ["key"])]
    fn plain_hoard(
        item: Item,
        #[state("all")] all: &mut Vec<i64>,
        notes: Stream<Note>,
        out: &mut Output,
    ) -> Result {
        all.push(item.n);
        if item.n % 70_000 == 0 {
            out.emit(notes, &note(all.len()));
        }
        if item.n < 0 { Err("a negative number".into()) } else { Ok(()) }
    }

    let folder = tempfile::tempdir()?;
    let input = folder.path().join("in.csv");
    let rows = (1..=200_000).chain([-1]).map(|n| format!("a,{n}\n"));
    std::fs::write(&input, "key,n\n".to_owned() + &String::from_iter(rows))?;
    let options = flow_runtime::Options::new().input("items", input);
    let pipeline = App::new().computation::<plain_hoard>().start(options).await?;
    assert_fails(pipeline.wait().await, &["line 200002", "a negative number"]);

    let all = pipeline.state::<Vec<i64>>("hoard", "all", "a").await?.unwrap_or_default();
    assert!(all.into_iter().eq(1..=200_000));
    let mut notes = pipeline.subscribe::<Note>()?;
    let mut emitted = Vec::new();
    while let Some(Ok(note)) = notes.next().await {
        emitted.push(note);
    }
    assert_eq!(texts(emitted), ["70000", "140000"]);
    Ok(())
}
