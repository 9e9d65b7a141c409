use flow_runtime::prelude::*;

#[flow_message(streams = ["views"])]
struct View {
    page: String,
    #[event_time]
    time: Timestamp,
}

#[flow_message(streams = ["words"])]
struct Word {
    page: String,
}

#[flow_message(streams = ["edits"])]
struct Edit {
    page: u64,
    #[event_time]
    time: Timestamp,
}

#[flow_message(streams = ["counts"])]
#[derive(Default, Merge)]
struct Count {
    #[window(key)]
    page: String,
    views: u64,
}

#[flow_message(streams = ["lasts"])]
#[derive(Default)]
struct Last {
    #[window(key)]
    page: String,
}

#[flow_message(streams = ["unmarked"])]
#[derive(Default, Merge)]
struct Unmarked {
    page: String,
    #[window(start)]
    start: Timestamp,
}

#[flow_computation(id = "a", key = ["page"], window = tumbling("1m"))]
fn no_event_time(_: Word, #[window] _count: &mut Count) {}

#[flow_computation(id = "b", key = ["page"], window = sliding("1m", every = "5m"))]
fn slide_over_size(_: View, #[window] _count: &mut Count) {}

#[flow_computation(id = "c", key = ["page"], window = sliding("5m", every = "1m"))]
fn cannot_merge(_: View, #[window] _last: &mut Last) {}

#[flow_computation(id = "d", key = ["page"], join = interval("0s", "1m"))]
fn keys_differ(_: View, _: Edit) {}

#[flow_computation(id = "e", key = ["page"], join = interval("1m", "0s"))]
fn bounds_swapped(_: View, _: Last) {}

#[flow_computation(id = "f", key = ["page"], window = tumbling("1m"))]
fn key_not_filled(_: View, #[window] _result: &mut Unmarked) {}

#[flow_computation(id = "g", key = ["page"], window = tumbling("1m", early = "5s"))]
fn early_not_told(_: View, #[window] _count: &mut Count) {}

#[flow_computation(id = "h", key = ["page"], window = tumbling("1m"))]
fn no_accumulator(_: View) {}

#[flow_computation(id = "i", key = ["page"], window = daily("Berlin"))]
fn no_such_zone(_: View, #[window] _count: &mut Count) {}

#[flow_computation(id = "j", key = ["page"], window = tumbling("1m"), dedupe = "1h")]
fn two_operators(_: View, #[window] _count: &mut Count) {}

#[flow_computation(id = "k", key = ["page"], window = tumbling("0s"))]
fn empty_window(_: View, #[window] _count: &mut Count) {}

#[flow_computation(id = "l", key = ["page"], window = tumbling("1m"))]
fn dated_by_a_column(_: View, #[window] _count: &mut Count, _edits: Stream<Edit>) {}

#[flow_computation(id = "m", key = ["page"], in_order)]
async fn awaits_in_order(_: View) {}

#[flow_computation(id = "n", key = ["page"], window = tumbling("1m"))]
fn not_a_result(_: View, #[window] _count: &mut u64) {}

fn main() {}
