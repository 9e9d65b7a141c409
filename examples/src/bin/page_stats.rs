//! Drops repeated page views, and counts the rest by the minute, by five minutes and by the hour.

use std::cmp::Reverse;
use std::process::ExitCode;

use flow_runtime::jiff;
use flow_runtime::prelude::*;

#[flow_message(streams = ["views", "unique_views", "late_views"])]
struct View<'a> {
    event_id: &'a str,
    user: &'a str,
    page: &'a str,
    #[event_time(out_of_orderness = "30s")]
    time: jiff::Timestamp,
}

#[flow_message(streams = ["per_minute", "per_five_minutes"])]
#[derive(Default, Merge)]
struct Traffic {
    #[window(key)]
    page: String,
    #[window(start)]
    start: Timestamp,
    views: u64,
    users: Distinct<String>,
}

#[flow_message(streams = ["per_hour"])]
#[derive(Default)]
struct Hourly {
    #[window(key)]
    page: String,
    views: u64,
}

#[flow_message(streams = ["top_pages"])]
struct TopPage<'a> {
    start: Timestamp,
    rank: u64,
    page: &'a str,
    views: u64,
}

#[flow_computation(id = "dedupe", key = ["event_id"], dedupe = "1h", late = "stale_views")]
fn dedupe(
    #[input("views")] view: View<'_>,
    #[output("unique_views")] unique: Stream<View<'_>>,
    out: &mut Output,
) {
    out.emit(unique, &view);
}

#[flow_computation(id = "minutes", key = ["page"], window = tumbling("1m"), late = "late_views")]
fn minutes(#[input("unique_views")] view: View<'_>, #[window("per_minute")] traffic: &mut Traffic) {
    traffic.views += 1;
    traffic.users.insert(view.user);
}

// A view that is late for a longer window is late for its minute too, so `late_views` has it.
#[flow_computation(id = "five_minutes", key = ["page"], window = sliding("5m", every = "1m"), late = drop)]
fn five_minutes(
    #[input("unique_views")] view: View<'_>,
    #[window("per_five_minutes")] traffic: &mut Traffic,
) {
    traffic.views += 1;
    traffic.users.insert(view.user);
}

#[flow_computation(id = "hours", key = ["page"], window = tumbling("1h"), late = drop)]
fn hours(#[input("unique_views")] _: View<'_>, #[window] hourly: &mut Hourly) {
    hourly.views += 1;
}

type Podium = Top<(u64, Reverse<String>), 3>;

/// All pages meet under one key, but only once an hour each.
#[flow_computation(id = "ranking", key = [], window = tumbling("1h"), late = drop)]
struct Ranking {
    #[window]
    podium: Accumulator<Podium>,
    top_pages: Stream<TopPage<'static>>,
}

impl RowFunction<Hourly> for Ranking {
    fn on_message(&self, hourly: Message<Hourly>, _: &mut Output, cx: &Context) -> Result {
        self.podium.get(cx)?.insert((hourly.views, Reverse(hourly.page.clone())));
        Ok(())
    }
}

impl WindowFunction<Podium> for Ranking {
    fn close(&self, hour: Window, podium: &Podium, out: &mut Output, _: &Context) -> Result {
        for (rank, &(views, Reverse(ref page))) in (1..).zip(podium.get()) {
            out.emit(self.top_pages, &TopPage { start: hour.start.into(), rank, page, views });
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    App::scan().sample("views", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/views.csv")).run()
}

#[test]
fn a_repeat_counts_once_and_a_late_view_is_set_aside() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(App::scan())?;
    for (event_id, user, time) in [
        ("a", "ada", "10:00:00"),
        ("b", "ada", "10:00:59.999"),
        ("a", "ada", "10:01:00"),
        ("c", "bob", "10:01:30"),
        ("d", "bob", "10:00:30"),
    ] {
        let time = format!("2024-05-01T{time}Z").parse()?;
        pipeline.send_to("views", &View { event_id, user, page: "/", time })?;
        pipeline.advance(Duration::from_secs(1))?;
    }
    pipeline.finish()?;

    let mut counts = |stream| -> Result<Vec<_>> {
        let rows = pipeline.output_of::<Traffic>(stream)?;
        Ok(rows.iter().map(|row| (row.views, row.users.count())).collect())
    };
    assert_eq!(counts("per_minute")?, [(2, 1), (1, 1)]);
    assert_eq!(counts("per_five_minutes")?, [(2, 1), (4, 2), (4, 2), (4, 2), (4, 2), (1, 1)]);
    assert_eq!(pipeline.output_of::<Row>("late_views")?.len(), 1);
    assert_eq!(pipeline.output_of::<Row>("top_pages")?.len(), 1);
    Ok(())
}
