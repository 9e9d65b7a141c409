//! A request-and-response loop: `state` asks `processor` for each event's length, and sums them.

use std::process::ExitCode;

use flow_runtime::prelude::*;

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
    // Only an event causes a request. That is what makes the loop end, and so makes it legal.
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

#[flow_computation(id = "processor", key = ["request_id"])]
fn measure(request: Request<'_>, responses: Stream<Response>, out: &mut Output) {
    // In UTF-16 units, as the Java example counts.
    let length = request.request.encode_utf16().count() as i64;
    out.emit(responses, &Response { request_id: request.request_id, key: request.key, length });
}

fn main() -> ExitCode {
    App::scan()
        .reader("injector", "event")
        .sample("event", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/events.jsonl"))
        .run()
}

#[test]
fn sums_the_lengths_per_key() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(App::scan())?;
    for (key, data) in [(u64::MAX, "abc"), (1, ""), (u64::MAX, "de")] {
        pipeline.send(&Event { key, data })?;
    }
    for (key, expected) in [(u64::MAX, 5), (1, 0)] {
        let total = pipeline.state::<Total>("state", "/state", key)?;
        assert_eq!(total.map(|total| total.total_length), Some(expected));
    }
    Ok(())
}
