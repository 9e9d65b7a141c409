//! Cuts a web server's access log into sessions, which end after 30 quiet minutes of event time.

use std::process::ExitCode;

use flow_runtime::jiff;
use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

const QUIET: Duration = Duration::from_secs(30 * 60);

#[derive(FlowType)]
struct Line<'a> {
    line: &'a [u8],
}

#[flow_message(streams = ["visits"])]
struct PageVisit<'a> {
    visitor: &'a str,
    #[event_time(out_of_orderness = "1m", idle_after = "1m")]
    time: Timestamp,
}

#[flow_message(streams = ["sessions"])]
#[derive(Serialize, Deserialize)]
struct Session {
    visitor: String,
    start: Timestamp,
    end: Timestamp,
    requests: u64,
}

/// Reads the combined format: `address - user [10/Oct/2024:13:55:36 +0200] "GET / HTTP/1.1" ...`.
#[flow_computation(id = "log", source, swift)]
fn parse(row: Line<'_>, visits: Stream<PageVisit<'_>>, out: &mut Output) -> Result {
    let line = String::from_utf8_lossy(row.line);
    let fields = || Some((line.split_once(' ')?.0, line.split_once(" [")?.1.split_once(']')?.0));
    let (visitor, time) = fields().ok_or("the line is not in the combined log format")?;
    let time = jiff::Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", time)?.into();
    out.emit(visits, &PageVisit { visitor, time });
    Ok(())
}

#[flow_computation(id = "sessionizer", key = ["visitor"])]
struct Sessionizer {
    /// Several, because messages run ahead of the watermark that closes them.
    #[state("open-sessions")]
    open: State<Vec<Session>>,
    #[timer("quiet", event_time)]
    quiet: Timer,
    sessions: Stream<Session>,
}

impl RowFunction<PageVisit<'_>> for Sessionizer {
    fn on_message(&self, visit: Message<PageVisit>, out: &mut Output, cx: &Context) -> Result {
        let PageVisit { visitor, time } = *visit;
        let mut state = self.open.get(cx)?;
        let open = state.get_or_insert_default();
        // A visit that comes out of order may bridge two sessions.
        let mut session = Session { visitor: visitor.into(), start: time, end: time, requests: 1 };
        for near in
            open.extract_if(.., |other| time < other.end + QUIET && other.start < time + QUIET)
        {
            session.start = session.start.min(near.start);
            session.end = session.end.max(near.end);
            session.requests += near.requests;
        }
        out.set_timer(self.quiet, session.end + QUIET);
        open.push(session);
        Ok(())
    }
}

impl TimerFunction for Sessionizer {
    fn on_timer(&self, timer: Fired, out: &mut Output, cx: &Context) -> Result {
        let mut state = self.open.get(cx)?;
        let mut open = state.take().unwrap_or_default();
        // A timer cannot be cancelled. One whose session has grown since finds nothing to close.
        for session in open.extract_if(.., |session| session.end + QUIET <= timer.trigger()) {
            out.emit(self.sessions, &session);
        }
        *state = Some(open).filter(|open| !open.is_empty());
        Ok(())
    }
}

fn main() -> ExitCode {
    App::scan().sample("log", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/access.log")).run()
}

#[test]
fn thirty_quiet_minutes_end_a_session() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(App::scan())?;
    for time in ["10:00:00", "10:30:20", "10:29:59", "11:00:20", "12:00:00"] {
        let line =
            format!(r#"192.0.2.1 - - [01/May/2024:{time} +0000] "GET / HTTP/1.1" 200 5 "-" "-""#);
        pipeline.send_to("log", &Line { line: line.as_bytes() })?;
    }
    let sizes =
        |sessions: Vec<Session>| Vec::from_iter(sessions.iter().map(|session| session.requests));
    assert_eq!(sizes(pipeline.output()?), [3, 1]);
    pipeline.finish()?;
    assert_eq!(sizes(pipeline.output()?), [3, 1, 1]);
    assert_eq!(pipeline.key_count("sessionizer", "open-sessions")?, 0);
    Ok(())
}
