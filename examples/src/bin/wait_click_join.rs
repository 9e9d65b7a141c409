//! A join in event time: each hit waits 10 s for its show and its click.

use std::process::ExitCode;

use flow_runtime::prelude::*;

#[flow_message(streams = ["hit"])]
struct Hit<'a> {
    hit_id: &'a str,
    #[event_time(out_of_orderness = "10s")]
    hit_time: u64,
    hit_payload: &'a str,
}

#[flow_message(streams = ["action"])]
struct Action<'a> {
    hit_id: &'a str,
    hit_time: u64,
    is_click: bool,
    #[event_time(out_of_orderness = "10s")]
    action_time: u64,
}

#[flow_message(streams = ["joined_action"])]
struct JoinedAction {
    hit_id: String,
    hit_time: u64,
    is_click: bool,
    show_time: u64,
    click_time: u64,
    hit_payload: String,
}

#[derive(Default, FlowType)]
struct Parts {
    show_time: Option<u64>,
    click_time: Option<u64>,
    hit_payload: Option<String>,
}

#[flow_computation(id = "join", inputs = [Hit, Action], key = ["hit_id", "hit_time"])]
struct Join {
    #[parameter(default = Duration::from_secs(10))]
    wait_for_actions: Duration,
    #[external_state("/join-state")]
    parts: State<Parts>,
    #[timer("timer", event_time)]
    timer: Timer,
    joined: Stream<JoinedAction>,
}

impl Join {
    /// Keeps a part, unless it is past the hit's deadline or late.
    fn keep(
        &self,
        time: Timestamp,
        out: &mut Output,
        cx: &Context,
        fill: impl FnOnce(&mut Parts),
    ) -> Result {
        let hit_time = Timestamp::from_secs(cx.key("hit_time")?);
        let deadline = hit_time + self.wait_for_actions;
        if (cx.watermark()..deadline).contains(&time) {
            fill(self.parts.get(cx)?.get_or_insert_default());
            // Timers with one key and trigger merge, so each part may set it.
            out.set_timer(self.timer, deadline).event_time(hit_time);
        }
        Ok(())
    }
}

impl RowFunction<Hit<'_>> for Join {
    fn on_message(&self, hit: Message<Hit>, out: &mut Output, cx: &Context) -> Result {
        self.keep(hit.event_time(), out, cx, |parts| {
            parts.hit_payload = Some(hit.hit_payload.into())
        })
    }
}

impl RowFunction<Action<'_>> for Join {
    fn on_message(&self, action: Message<Action>, out: &mut Output, cx: &Context) -> Result {
        self.keep(action.event_time(), out, cx, |parts| match action.is_click {
            true => parts.click_time = Some(action.action_time),
            false => parts.show_time = Some(action.action_time),
        })
    }
}

impl TimerFunction for Join {
    fn on_timer(&self, _: Fired, out: &mut Output, cx: &Context) -> Result {
        let parts = self.parts.get(cx)?.take().ok_or("the hit has no state")?;
        if let (Some(hit_payload), Some(show_time)) = (parts.hit_payload, parts.show_time) {
            let (hit_id, hit_time) = (cx.key("hit_id")?, cx.key("hit_time")?);
            let (is_click, click_time) =
                (parts.click_time.is_some(), parts.click_time.unwrap_or(0));
            out.emit(
                self.joined,
                &JoinedAction { hit_id, hit_time, is_click, show_time, click_time, hit_payload },
            );
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    App::scan()
        .sample("hit", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/hits.csv"))
        .sample("action", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/actions.csv"))
        .run()
}

#[test]
fn only_shown_hits_come_out_and_only_timely_clicks_count() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(App::scan())?;
    let hit_time = 1_714_215_000;
    for hit_id in ["clicked", "clicked too late", "never shown"] {
        pipeline.send(&Hit { hit_id, hit_time, hit_payload: "ad" })?;
    }
    for (hit_id, delay) in [("clicked", 9), ("clicked too late", 10)] {
        pipeline.send(&Action { hit_id, hit_time, is_click: false, action_time: hit_time })?;
        pipeline.send(&Action {
            hit_id,
            hit_time,
            is_click: true,
            action_time: hit_time + delay,
        })?;
    }
    assert!(pipeline.output::<JoinedAction>()?.is_empty());
    pipeline.finish()?;
    let joined = pipeline.output::<JoinedAction>()?;
    let clicks = Vec::from_iter(joined.iter().map(|row| (row.hit_id.as_str(), row.is_click)));
    assert_eq!(clicks, [("clicked", true), ("clicked too late", false)]);
    assert_eq!(pipeline.key_count("join", "/join-state")?, 0);
    Ok(())
}
