//! Async and retrying computations on a key whose state is too large to encode after every call.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use flow_runtime::prelude::*;
use flow_runtime::testing::TestComputation;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Item, Note, item, note, texts};

const LARGE: usize = 2_000_000;
const UNENCODABLE: i64 = 1_000_000;

/// How often each test's log was encoded, by the log's `test`.
static ENCODES: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

#[derive(Default, Deserialize)]
struct Log {
    test: usize,
    padding: String,
    seen: Vec<i64>,
}

impl Serialize for Log {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ENCODES[self.test].fetch_add(1, Ordering::Relaxed);
        if self.seen.contains(&UNENCODABLE) {
            return Err(serde::ser::Error::custom("unencodable"));
        }
        (self.test, &self.padding, &self.seen).serialize(serializer)
    }
}

/// Fails calls with a negative number: odd ones once, even ones for good.
#[derive(Default)]
struct Service(Mutex<HashMap<i64, usize>>);

impl Service {
    fn call(&self, n: i64) -> Result {
        let mut calls = self.0.lock().unwrap();
        let calls = calls.entry(n).and_modify(|calls| *calls += 1).or_insert(1);
        match n {
            ..0 if n % 2 == 0 => Err(Error::new(ErrorKind::Permanent, format!("refused {n}"))),
            ..0 if *calls == 1 => Err("busy".into()),
            _ => Ok(()),
        }
    }
}

#[flow_computation(id = "awaiting", key = ["key"])]
async fn awaiting(item: Item, #[state("log")] log: &mut Log) {
    log.seen.push(item.n);
}

#[flow_computation(
    id = "retrying",
    key = ["key"],
    retry = RetryPolicy::builder().max_attempts(2).build(),
    dead_letters = "dead"
)]
fn retrying(
    item: Item,
    service: &Arc<Service>,
    #[state("log")] log: &mut Log,
    notes: Stream<Note>,
    out: &mut Output,
) -> Result {
    log.seen.push(item.n);
    out.emit(notes, &note(item.n));
    service.call(item.n)
}

fn with_log<C: flow_runtime::Computation>(
    test: usize,
    padding: usize,
    service: &Arc<Service>,
) -> Result<TestComputation> {
    let mut computation = TestComputation::new::<C>(App::new().provide(Arc::clone(service)))?;
    computation.set_state("log", "a", Log { test, padding: "x".repeat(padding), seen: vec![] })?;
    Ok(computation)
}

fn items(numbers: impl IntoIterator<Item = i64>) -> Vec<Item> {
    numbers.into_iter().map(|n| item("a", n)).collect()
}

fn seen(computation: &TestComputation) -> Result<Vec<i64>> {
    Ok(computation.state::<Log>("log", "a")?.ok_or("no log")?.seen)
}

fn fire_retry(computation: &mut TestComputation) -> Result<Vec<Note>> {
    let later = computation.now() + Duration::from_secs(60);
    computation.set_now(later);
    computation.fire("retry-items", "a", later)?.output::<Note>()
}

#[test]
fn async_calls_share_their_encodes() -> Result {
    let mut computation = with_log::<awaiting>(0, LARGE, &Arc::default())?;
    computation.send_batch("items", &items(0..900))?;

    assert_eq!(seen(&computation)?, Vec::from_iter(0..900));
    assert!(ENCODES[0].load(Ordering::Relaxed) < 90);
    Ok(())
}

#[test]
fn retrying_calls_share_their_encodes_also_when_a_queue_drains() -> Result {
    let mut computation = with_log::<retrying>(1, LARGE, &Arc::default())?;
    let numbers = || (0..500).chain([-1]).chain(500..900);
    computation.send_batch("items", &items(numbers()))?;
    assert_eq!(seen(&computation)?, Vec::from_iter(0..500));

    assert_eq!(fire_retry(&mut computation)?.len(), 401);
    assert_eq!(seen(&computation)?, Vec::from_iter(numbers()));
    assert!(ENCODES[1].load(Ordering::Relaxed) < 90);
    Ok(())
}

#[test]
fn failures_have_the_same_results_whatever_the_size() -> Result {
    let numbers = [1, 2, -2, 3, -4, -6, 4, 5, 6, -1, 7, 8, -8, 9];
    for padding in [0, LARGE] {
        let service = Arc::default();
        let mut computation = with_log::<retrying>(2, padding, &service)?;

        let outcome = computation.send_batch("items", &items(numbers))?;
        let letters = outcome.output_of::<DeadLetter>("dead")?;
        let causes = Vec::from_iter(letters.iter().map(|letter| letter.cause.as_str()));
        assert_eq!(causes, ["refused -2", "refused -4", "refused -6"]);
        assert_eq!(texts(outcome.output::<Note>()?), ["1", "2", "3", "4", "5", "6"]);

        assert_eq!(texts(fire_retry(&mut computation)?), ["-1", "7", "8", "9"]);
        assert_eq!(seen(&computation)?, [1, 2, 3, 4, 5, 6, -1, 7, 8, 9]);

        let calls = service.0.lock().unwrap();
        for refused in [-2, -4, -6, -8] {
            assert_eq!(calls[&refused], 1, "a failed call is not repeated");
        }
    }
    Ok(())
}

#[test]
fn the_call_that_leaves_an_unencodable_value_is_the_one_that_fails() -> Result {
    for padding in [0, LARGE] {
        let mut computation = with_log::<retrying>(2, padding, &Arc::default())?;
        let outcome = computation.send_batch("items", &items([1, 2, UNENCODABLE, 3, 4]))?;
        assert_eq!(texts(outcome.output::<Note>()?), ["1", "2"]);

        assert_eq!(texts(fire_retry(&mut computation)?), ["3", "4"]);
        assert_eq!(seen(&computation)?, [1, 2, 3, 4]);
    }
    Ok(())
}
