//! The loop of `async_request`, with a processor that fails and retries by hand, with state and a timer.
//!
//! A retry waits 5 s, which `--fast-forward` skips. `http_enrich` does the same job by declaration.

use std::process::ExitCode;

use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

const RETRY_DELAY: Duration = Duration::from_secs(5);

#[flow_message(streams = ["event"])]
struct Event<'a> {
    key: u64,
    #[column(default)]
    data: &'a str,
}

#[flow_message(streams = ["request"])]
struct Request<'a> {
    request_id: u64,
    key: u64,
    #[column(default)]
    request: &'a str,
}

#[flow_message(streams = ["response"])]
struct Response {
    request_id: u64,
    key: u64,
    length: i64,
}

#[derive(Default, FlowType)]
struct Total {
    total_length: i64,
}

#[flow_computation(id = "state", inputs = [Event, Response], key = ["key"])]
struct StateKeeper {
    #[external_state("/state")]
    total: State<Total>,
    #[output(from = [Event])]
    requests: Stream<Request<'static>>,
}

impl RowFunction<Event<'_>> for StateKeeper {
    fn on_message(&self, event: Message<Event>, out: &mut Output, _: &Context) -> Result {
        let request_id = fastrand::u64(..1 << 63);
        out.emit(self.requests, &Request { request_id, key: event.key, request: event.data });
        Ok(())
    }
}

impl RowFunction<Response> for StateKeeper {
    fn on_message(&self, response: Message<Response>, _: &mut Output, cx: &Context) -> Result {
        self.total.get(cx)?.get_or_insert_default().total_length += response.length;
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Pending {
    request_id: u64,
    key: u64,
    request: String,
    failed_attempts: u64,
}

#[flow_computation(id = "processor", key = ["request_id"])]
struct Processor {
    #[state("request-state")]
    pending: State<Pending>,
    #[timer("delay", current_time, rearms)]
    delay: Timer,
    responses: Stream<Response>,
}

impl RowFunction<Request<'_>> for Processor {
    fn on_message(&self, message: Message<Request>, out: &mut Output, cx: &Context) -> Result {
        let Request { request_id, key, request } = *message;
        self.attempt(
            Pending { request_id, key, request: request.into(), failed_attempts: 0 },
            out,
            cx,
        )
    }
}

impl TimerFunction for Processor {
    fn on_timer(&self, _: Fired, out: &mut Output, cx: &Context) -> Result {
        let pending = self.pending.get(cx)?.take().ok_or("no request is pending")?;
        self.attempt(pending, out, cx)
    }
}

impl Processor {
    fn attempt(&self, mut pending: Pending, out: &mut Output, cx: &Context) -> Result {
        let mut state = self.pending.get(cx)?;
        // A stand-in for a service that fails up to twice.
        if (pending.request_id % 3 + pending.failed_attempts).is_multiple_of(3) {
            let length = pending.request.encode_utf16().count() as i64;
            out.emit(
                self.responses,
                &Response { request_id: pending.request_id, key: pending.key, length },
            );
            *state = None;
        } else {
            pending.failed_attempts += 1;
            *state = Some(pending);
            out.set_timer(self.delay, cx.now() + RETRY_DELAY);
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    App::scan()
        .reader("injector", "event")
        .sample("event", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/events.jsonl"))
        .run()
}

#[cfg(test)]
mod tests {
    use flow_runtime::testing::{TestComputation, TestPipeline};

    use super::*;

    #[test]
    fn every_request_is_answered_through_a_crash() -> Result {
        let mut pipeline = TestPipeline::new(App::scan())?;
        for _ in 0..100 {
            pipeline.send(&Event { key: 7, data: "abc" })?;
        }
        pipeline.advance(RETRY_DELAY)?;
        assert!(pipeline.key_count("processor", "request-state")? > 0);
        pipeline.crash_and_restart()?;
        pipeline.advance(RETRY_DELAY)?;
        let total = pipeline.state::<Total>("state", "/state", 7)?;
        assert_eq!(total.map(|total| total.total_length), Some(300));
        assert_eq!(pipeline.key_count("processor", "request-state")?, 0);
        Ok(())
    }

    #[test]
    fn a_failed_attempt_is_due_again_in_five_seconds() -> Result {
        let mut processor = TestComputation::new::<Processor>(App::new())?;
        let failed = processor.send(&Request { request_id: 2, key: 7, request: "abc" })?;
        let trigger = failed.timers()[0].trigger;
        assert_eq!(trigger, processor.now() + RETRY_DELAY);
        assert_eq!(processor.fire("delay", 2, trigger)?.output::<Response>()?[0].length, 3);
        Ok(())
    }
}
