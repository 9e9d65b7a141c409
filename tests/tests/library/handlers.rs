use flow_runtime::prelude::*;
use flow_runtime::testing::{TestComputation, TestPipeline};

use crate::{Item, Note, assert_fails, item, note, texts};

#[flow_computation(id = "per_key", key = ["key"], per_key)]
fn sum_per_key(
    items: Vec<Message<Item>>,
    #[state("sum")] sum: &mut i64,
    notes: Stream<Note>,
    out: &mut Output,
) {
    *sum += items.iter().map(|item| item.n).sum::<i64>();
    out.emit(notes, &note(format!("{} {} {sum}", items[0].key, items.len())));
}

#[test]
fn a_per_key_function_is_called_once_per_key() -> Result {
    let mut test = TestComputation::new::<sum_per_key>(App::new())?;
    let outcome = test.send_batch("items", &[item("a", 1), item("b", 2), item("a", 3)])?;
    assert_eq!(texts(outcome.output::<Note>()?), ["a 2 4", "b 1 2"]);
    Ok(())
}

#[flow_computation(id = "batch", key = ["key"], batch, timer_batch)]
struct Batched {
    #[state("raw", raw)]
    bytes: State<Vec<u8>>,
    #[state("count")]
    count: State<u32>,
    #[timer("tick", system_time)]
    tick: Timer,
    notes: Stream<Note>,
}

impl BatchFunction<Item> for Batched {
    fn on_batch(&self, items: Vec<Message<Item>>, out: &mut Output, cx: &Context) -> Result {
        for item in &items {
            let (mut bytes, mut count) =
                (self.bytes.get(&cx.of(item))?, self.count.get(&cx.of(item))?);
            bytes.get_or_insert_default().push(item.n as u8);
            *count.get_or_insert(0) += 1;
            let trigger = cx.now() + Duration::from_secs(10);
            match item.n {
                0 => out.set_timer(self.tick, trigger),
                _ => {
                    out.caused_by([item]).set_timer(self.tick, trigger);
                    continue;
                }
            };
        }
        Ok(())
    }
}

impl TimerBatchFunction for Batched {
    fn on_timers(&self, timers: Vec<Fired>, out: &mut Output, cx: &Context) -> Result {
        let keys =
            timers.iter().map(|timer| cx.of(timer).key("key")).collect::<Result<Vec<&str>>>()?;
        out.emit(self.notes, &note(keys.join("+")));
        Ok(())
    }
}

#[test]
fn batches_reach_each_keys_states_and_timers_come_in_batches() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<Batched>())?;
    [item("a", 1), item("b", 2), item("a", 3)].iter().try_for_each(|item| pipeline.send(item))?;
    pipeline.advance(Duration::from_secs(9))?;
    assert!(pipeline.output::<Note>()?.is_empty());
    pipeline.advance(Duration::from_secs(1))?;
    assert_eq!(texts(pipeline.output()?), ["a+b"]);
    assert_eq!(pipeline.state::<Vec<u8>>("batch", "raw", "a")?, Some(vec![1, 3]));
    Ok(())
}

#[test]
fn a_timer_needs_parents_of_one_key_and_a_failed_batch_changes_nothing() -> Result {
    let mut test = TestComputation::new::<Batched>(App::new())?;
    assert_fails(
        test.send_batch("items", &[item("a", 1), item("b", 0)]),
        &["different keys", "caused_by"],
    );
    assert_eq!(test.state::<u32>("count", "a")?, None);
    assert_fails(test.state::<String>("count", "a"), &["not a `alloc::string::String`"]);
    Ok(())
}

#[flow_computation(id = "rules", key = ["key"])]
struct Rules {
    #[parameter(default = 1)]
    factor: i64,
    #[state("held")]
    held: State<i64>,
    #[timer("once", current_time)]
    once: Timer,
    #[visitor("sweep")]
    _sweep: Visitor,
    #[output(from = [Item, "sweep"])]
    notes: Stream<Note>,
}

impl RowFunction<Item> for Rules {
    fn on_message(&self, item: Message<Item>, out: &mut Output, cx: &Context) -> Result {
        let mut held = self.held.get(cx)?;
        match item.n {
            0 => _ = out.set_timer(self.once, Timestamp::from_secs(0)),
            1 => _ = self.held.get(cx)?,
            2 => _ = out.emit(self.notes, &note("")).event_time(Timestamp::from_secs(u64::MAX)),
            n => {
                _ = out.emit(
                    self.notes,
                    &note(format!("{} {}", n * self.factor, cx.watermark_of("items")?.as_secs())),
                )
            }
        }
        *held = Some(item.n);
        Ok(())
    }
}

impl TimerFunction for Rules {
    fn on_timer(&self, _: Fired, out: &mut Output, cx: &Context) -> Result {
        match cx.key("key")? {
            "rearms" => _ = out.set_timer(self.once, cx.now()),
            _ => _ = out.emit(self.notes, &note("")),
        }
        Ok(())
    }
}

impl VisitFunction for Rules {
    fn on_visit(&self, _: Visit, out: &mut Output, cx: &Context) -> Result {
        out.emit(self.notes, &note(format!("visited {:?}", *self.held.get(cx)?)));
        Ok(())
    }
}

#[test]
fn the_workers_rules_apply_with_a_fix_in_each_message() -> Result {
    let mut test = TestComputation::new::<Rules>(App::new())?;
    assert_fails(test.send(&item("a", 0)), &["trigger time is 0"]);
    assert_fails(test.send(&item("a", 1)), &["state `held`", "already held"]);
    assert_fails(test.send(&item("a", 2)), &["output to `notes`", "2100"]);
    assert_fails(test.fire("once", "rearms", test.now()), &["add `rearms`"]);
    assert_fails(test.fire("once", "a", test.now()), &["`once` may not cause it", "from = [...]"]);
    Ok(())
}

#[test]
fn parameters_watermarks_and_visits_reach_the_handler() -> Result {
    let mut test = TestComputation::new::<Rules>(
        App::new().config("{spec={computations={rules={parameters={factor=10}}}}}"),
    )?;
    test.set_watermark_of("items", Timestamp::from_secs(77))?;
    assert_eq!(texts(test.send(&item("a", 5))?.output::<Note>()?), ["50 77"]);
    assert_eq!(texts(test.visit("sweep", "a")?.output::<Note>()?), ["visited Some(5)"]);
    Ok(())
}

#[test]
fn a_visitor_passes_once_per_period_and_once_at_the_end() -> Result {
    let config =
        "{dynamic_spec={computations={rules={key_visitor_streams={sweep={period=\"1h\"}}}}}}";
    let mut pipeline = TestPipeline::new(App::new().computation::<Rules>().config(config))?;
    (0..100).try_for_each(|key| pipeline.send(&item(&key.to_string(), 5)))?;
    let visits =
        |pipeline: &mut TestPipeline| Ok::<_, Error>(pipeline.output::<Note>()?.len() - 100);
    pipeline.advance(Duration::from_secs(3599))?;
    assert_eq!(visits(&mut pipeline)?, 0);
    pipeline.advance(Duration::from_secs(3601))?;
    assert_eq!(visits(&mut pipeline)?, 200);
    pipeline.finish()?;
    assert_eq!(visits(&mut pipeline)?, 300);
    Ok(())
}

#[flow_message(streams = ["stamped", "delayed"])]
struct Stamped {
    key: u64,
    #[event_time(millis)]
    at: u64,
}

#[flow_computation(id = "delay", inputs = [Stamped("stamped")], key = ["key"])]
struct Delay {
    #[state("at")]
    at: State<u64>,
    #[timer("later", current_time)]
    later: Timer,
    #[output("delayed")]
    delayed: Stream<Stamped>,
}

impl RowFunction<Stamped> for Delay {
    fn on_message(&self, message: Message<Stamped>, out: &mut Output, cx: &Context) -> Result {
        *self.at.get(cx)? = Some(message.at);
        out.set_timer(self.later, cx.now() + Duration::from_secs(message.key));
        Ok(())
    }
}

impl TimerFunction for Delay {
    fn on_timer(&self, _: Fired, out: &mut Output, cx: &Context) -> Result {
        out.emit(
            self.delayed,
            &Stamped { key: cx.key("key")?, at: self.at.get(cx)?.take().unwrap_or(0) },
        );
        Ok(())
    }
}

#[flow_computation(id = "observe", key = ["key"])]
fn observe(
    #[input("delayed")] message: Message<Stamped>,
    notes: Stream<Note>,
    out: &mut Output,
    cx: &Context,
) {
    out.emit(
        notes,
        &note(format!("{} at {}", message.event_time().as_secs(), cx.watermark().as_secs())),
    );
}

#[test]
fn a_pending_timer_holds_the_watermark_downstream_through_a_crash() -> Result {
    let mut pipeline =
        TestPipeline::new(App::new().computation::<Delay>().computation::<observe>())?;
    [(60, 1000), (10, 2000), (90, 3000)]
        .iter()
        .try_for_each(|&(key, at)| pipeline.send_to("stamped", &Stamped { key, at: at * 1000 }))?;
    pipeline.advance(Duration::from_secs(5))?;
    pipeline.crash_and_restart()?;
    pipeline.advance(Duration::from_secs(100))?;
    assert_eq!(texts(pipeline.output()?), ["2000 at 1000", "1000 at 1000", "3000 at 3000"]);
    Ok(())
}

#[flow_computation(id = "untimed", key = ["key"])]
struct Untimed {
    #[timer("close", event_time)]
    _close: Timer,
}

impl RowFunction<Item> for Untimed {
    fn on_message(&self, _: Message<Item>, _: &mut Output, _: &Context) -> Result {
        Ok(())
    }
}

impl TimerFunction for Untimed {
    fn on_timer(&self, _: Fired, _: &mut Output, _: &Context) -> Result {
        Ok(())
    }
}

#[flow_message(streams = ["items"])]
struct Rival {
    key: String,
}

#[test]
fn start_up_refuses_a_timer_with_no_event_time_and_a_stream_with_two_types() {
    assert_fails(
        TestPipeline::new(App::new().computation::<Untimed>()),
        &["timer_streams/close", "#[event_time]"],
    );
    assert_fails(
        TestPipeline::new(App::new().computation::<Rules>().message::<Rival>()),
        &["stream `items` is declared twice", "main.rs:", "handlers.rs:"],
    );
}

#[test]
fn a_null_in_a_required_field_names_stream_and_column() -> Result {
    let config =
        "{spec={streams={items={schema=[{name=n; type=int64}; {name=key; type=string}]}}}}";
    let mut test = TestComputation::new::<Rules>(App::new().config(config))?;
    assert_fails(
        test.send_batch("items", &[Rival { key: "a".into() }]),
        &["stream `items`", "column `n`", "null"],
    );
    Ok(())
}

#[test]
fn timestamps_are_read_and_subtracted() -> Result {
    let (earlier, later): (Timestamp, Timestamp) =
        ("1970-01-01 00:01:00".parse()?, "1970-01-01T01:02:00+01:00".parse()?);
    assert_eq!(
        (earlier.as_secs(), later - earlier, earlier - later),
        (60, Duration::from_secs(60), Duration::ZERO)
    );
    assert_fails("1969-12-31T00:00:00Z".parse::<Timestamp>(), &["after 1970"]);
    Ok(())
}
