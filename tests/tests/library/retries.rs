//! Async handlers and durable retries.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use flow_runtime::prelude::*;
use flow_runtime::testing::{TestComputation, TestPipeline};

use crate::{Item, Note, assert_fails, item, note, texts};

const SECOND: Duration = Duration::from_secs(1);

/// The keys in flight, and the most that there have been.
#[derive(Default)]
struct Gauge(Mutex<(HashSet<String>, usize)>);

#[flow_computation(id = "waits", key = ["key"], concurrency = 100, timeout = "2s")]
async fn waits(item: Item, gauge: &Arc<Gauge>, #[state("seen")] seen: &mut Vec<i64>) -> Result {
    let enter = |(keys, most): &mut (HashSet<String>, usize)| {
        assert!(keys.insert(item.key.clone()), "one key's messages overlap");
        *most = keys.len().max(*most);
    };
    enter(&mut gauge.0.lock().unwrap());
    seen.push(item.n);
    tokio::time::sleep(Duration::from_millis(item.n as u64)).await;
    gauge.0.lock().unwrap().0.remove(&item.key);
    Ok(())
}

#[test]
fn keys_overlap_up_to_the_limit_and_each_runs_in_order() -> Result {
    let gauge = Arc::new(Gauge::default());
    let mut pipeline =
        TestPipeline::new(App::new().computation::<waits>().provide(Arc::clone(&gauge)))?;
    (0..1000).try_for_each(|key| pipeline.send(&item(&key.to_string(), 50)))?;
    [30, 10, 20, 1].iter().try_for_each(|&n| pipeline.send(&item("one", n)))?;
    assert_eq!(pipeline.key_count("waits", "seen")?, 1001);
    assert_eq!(pipeline.state::<Vec<i64>>("waits", "seen", "one")?, Some(vec![30, 10, 20, 1]));
    assert_eq!(gauge.0.lock().unwrap().1, 100);
    Ok(())
}

#[test]
fn a_call_past_its_timeout_fails_and_leaves_no_state() -> Result {
    let mut test = TestComputation::new::<waits>(App::new().provide(Arc::new(Gauge::default())))?;
    let error = test.send(&item("a", 600_000)).unwrap_err();
    assert_eq!((error.kind(), test.state::<Vec<i64>>("seen", "a")?), (ErrorKind::Timeout, None));
    Ok(())
}

/// Fails each named call a given number of times, and notes every call.
#[derive(Default)]
struct Flaky(Mutex<HashMap<String, i64>>);

impl Flaky {
    fn call(&self, name: String, failures: i64) -> Result {
        let calls =
            *self.0.lock().unwrap().entry(name).and_modify(|calls| *calls += 1).or_insert(1);
        match failures {
            ..0 => Err(Error::new(ErrorKind::Permanent, "refused")),
            _ if calls <= failures => Err("busy".into()),
            _ => Ok(()),
        }
    }
}

#[flow_message(streams = ["others"])]
struct Other {
    key: String,
    #[event_time]
    time: u64,
}

#[flow_computation(id = "caller", inputs = [Item, Other], key = ["key"], retry = *policy, dead_letters = "dead", max_parked = 3)]
struct Caller {
    #[parameter(default)]
    policy: RetryPolicy,
    flaky: Arc<Flaky>,
    #[state("done")]
    done: State<u64>,
    notes: Stream<Note>,
}

impl RowFunction<Item> for Caller {
    fn on_message(&self, item: Message<Item>, out: &mut Output, cx: &Context) -> Result {
        *self.done.get(cx)?.get_or_insert(0) += 1;
        out.emit(self.notes, &note(format!("{}{}", item.key, item.n)));
        self.flaky.call(cx.message_id()?, item.n)
    }
}

impl RowFunction<Other> for Caller {
    fn on_message(&self, other: Message<Other>, out: &mut Output, cx: &Context) -> Result {
        assert!(other.event_time() >= cx.watermark(), "waiting made it late");
        out.emit(self.notes, &note(format!("other at {}", other.event_time().as_secs())));
        Ok(())
    }
}

fn caller(flaky: &Arc<Flaky>) -> Result<TestPipeline> {
    TestPipeline::new(App::new().computation::<Caller>().provide(Arc::clone(flaky)))
}

#[test]
fn a_key_waits_in_order_behind_its_failed_message_while_others_flow() -> Result {
    let flaky = Arc::default();
    let mut pipeline = caller(&flaky)?;
    [item("a", 0), item("a", 2), item("a", 0), item("b", 0)]
        .iter()
        .try_for_each(|item| pipeline.send(item))?;
    pipeline.advance(2 * SECOND)?;
    assert_eq!(
        (texts(pipeline.output()?), pipeline.state::<u64>("caller", "done", "a")?),
        (vec!["a0".into(), "b0".into()], Some(1))
    );
    pipeline.crash_and_restart()?;
    pipeline.advance(SECOND)?;
    assert_eq!(texts(pipeline.output()?), ["a0", "b0", "a2", "a0"]);
    assert_eq!(pipeline.state::<u64>("caller", "done", "a")?, Some(3));
    assert_eq!(
        flaky.0.lock().unwrap().values().sum::<i64>(),
        6,
        "only the failed call is repeated"
    );
    Ok(())
}

#[test]
fn a_parked_message_of_another_input_keeps_its_turn_and_its_event_time() -> Result {
    let mut pipeline = caller(&Arc::default())?;
    pipeline.send(&item("a", 2))?;
    pipeline.advance(Duration::ZERO)?;
    pipeline.send(&Other { key: "a".into(), time: 1000 })?;
    pipeline.send(&Other { key: "b".into(), time: 2000 })?;
    pipeline.finish()?;
    assert_eq!(texts(pipeline.output()?), ["other at 2000", "a2", "other at 1000"]);
    Ok(())
}

#[test]
fn exhausted_permanent_and_overflowing_messages_become_dead_letters() -> Result {
    let mut pipeline = caller(&Arc::default())?;
    [item("refused", -1), item("a", 9), item("a", 0), item("a", 0), item("a", 7)]
        .iter()
        .try_for_each(|item| pipeline.send(item))?;
    pipeline.finish()?;
    let letters = pipeline.output_of::<DeadLetter>("dead")?;
    let found = Vec::from_iter(letters.iter().map(|letter| {
        (letter.message.get("n").and_then(|n| n.parse().ok()), letter.attempts, &letter.cause[..4])
    }));
    assert_eq!(found, [(Some(-1), 1, "refu"), (Some(7), 0, "3 me"), (Some(9), 3, "busy")]);
    assert_eq!(
        (letters[0].stream.as_str(), letters[0].key.as_str()),
        ("items", r#"{"key":"refused"}"#)
    );
    assert_eq!(texts(pipeline.output()?), ["a0", "a0"]);
    Ok(())
}

#[test]
fn the_policy_can_come_from_the_config_and_delays_round_up() -> Result {
    let config = "{spec={computations={caller={parameters={policy={initial_delay=\"2100ms\"}}}}}}";
    let mut test = TestComputation::new::<Caller>(
        App::new().provide(Arc::new(Flaky::default())).config(config),
    )?;
    let timers = test.send(&item("a", 1))?.timers();
    assert_eq!(
        (timers[0].name.as_str(), timers[0].trigger),
        ("retry-items", test.now() + 3 * SECOND)
    );
    Ok(())
}

#[flow_computation(id = "alarm", key = ["key"], async, retry = RetryPolicy::builder().max_attempts(2).build())]
struct Alarm {
    flaky: Arc<Flaky>,
    #[timer("ring", current_time)]
    ring: Timer,
    notes: Stream<Note>,
}

impl AsyncRowFunction<Item> for Alarm {
    async fn on_message(
        &self,
        item: Message<Item>,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let delay = item.n.try_into().map_err(|error| Error::new(ErrorKind::Permanent, error))?;
        out.set_timer(self.ring, cx.now() + Duration::from_secs(delay));
        Ok(())
    }
}

impl AsyncTimerFunction for Alarm {
    async fn on_timer(&self, timer: Fired, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let after = |time: Timestamp| time.as_secs() - timer.event_time().as_secs();
        out.emit(self.notes, &note(format!("{} at {}", after(timer.trigger()), after(cx.now()))));
        self.flaky.call(timer.trigger().to_string(), i64::from(after(timer.trigger()) == 10))
    }
}

#[test]
fn a_failed_timer_comes_back_with_its_own_trigger_even_onto_another() -> Result {
    let mut pipeline =
        TestPipeline::new(App::new().computation::<Alarm>().provide(Arc::new(Flaky::default())))?;
    [10, 11].iter().try_for_each(|&n| pipeline.send(&item("a", n)))?;
    pipeline.finish()?;
    assert_eq!(texts(pipeline.output()?), ["11 at 11", "10 at 11"]);
    Ok(())
}

#[test]
fn with_no_dead_letter_stream_nothing_is_dropped() -> Result {
    let mut test = TestComputation::new::<Alarm>(App::new().provide(Arc::new(Flaky::default())))?;
    assert_fails(
        test.send(&item("a", -1)),
        &["computation `alarm`", r#"{"key":"a","n":-1}"#, "dead_letters"],
    );
    Ok(())
}

#[flow_message(streams = ["echoes"])]
struct Echo {
    key: String,
}

#[flow_computation(id = "looped", inputs = [Item, Echo], key = ["key"], retry = RetryPolicy::default())]
struct Looped {
    flaky: Arc<Flaky>,
    #[state("echoes")]
    echoes: State<u64>,
    #[output(from = [Item])]
    notes: Stream<Note>,
}

impl RowFunction<Item> for Looped {
    fn on_message(&self, item: Message<Item>, out: &mut Output, _: &Context) -> Result {
        out.emit(self.notes, &note(&item.key));
        self.flaky.call("item".into(), 1)
    }
}

impl RowFunction<Echo> for Looped {
    fn on_message(&self, _: Message<Echo>, _: &mut Output, cx: &Context) -> Result {
        *self.echoes.get(cx)?.get_or_insert(0) += 1;
        self.flaky.call("echo".into(), 1)
    }
}

#[flow_computation(id = "mirror", key = ["text"])]
fn mirror(note: Note, echoes: Stream<Echo>, out: &mut Output) {
    out.emit(echoes, &Echo { key: note.text });
}

#[test]
fn retries_keep_a_cycle_legal() -> Result {
    let mut pipeline = TestPipeline::new(
        App::new()
            .computation::<Looped>()
            .computation::<mirror>()
            .provide(Arc::new(Flaky::default())),
    )?;
    pipeline.send(&item("a", 0))?;
    pipeline.finish()?;
    assert_eq!(pipeline.state::<u64>("looped", "echoes", "a")?, Some(1));
    Ok(())
}
