use flow_runtime::prelude::*;

#[flow_message(streams = ["words"])]
struct Word {
    word: String,
}

#[flow_computation(key = ["word"])]
fn no_id(_: Word) {}

#[flow_computation(id = "a", keys = ["word"])]
fn unknown_option(_: Word) {}

#[flow_computation(id = "b", key = "word")]
fn key_is_no_list(_: Word) {}

#[flow_computation(id = "c", batch, per_key)]
fn two_kinds(_: Word) {}

#[flow_computation(id = "d", swift)]
fn state_in_swift(_: Word, #[state("s")] _state: &mut u8) {}

#[flow_computation(id = "e", source, key = ["word"])]
fn keyed_source(_: Word) {}

#[flow_computation(id = "f")]
fn state_by_value(_: Word, #[state("s")] _state: u8) {}

#[flow_computation(id = "g")]
fn table_without_slash(_: Word, #[external_state("s")] _state: &mut u8) {}

#[flow_computation(id = "h")]
fn one_state_twice(_: Word, #[state("s")] _a: &mut u8, #[state("s")] _b: &mut u16) {}

#[flow_computation(id = "i")]
fn writes_joined_state(_: Word, #[joined_state("/s")] _row: &mut Word) {}

#[flow_computation(id = "j")]
fn timer_in_a_function(_: Word, #[timer("t")] _timer: Timer) {}

#[flow_computation(id = "k")]
fn undistributed_in_a_transform(_: Word, _: &mut SourceOutput) {}

#[flow_computation(id = "l", source, retry = RetryPolicy::default())]
fn retry_in_a_source(_: Word) {}

#[flow_computation(id = "m", dead_letters = "failed")]
fn dead_letters_without_retry(_: Word) {}

#[flow_computation(id = "n", timeout = "1s")]
fn timeout_without_async(_: Word) {}

#[flow_computation(id = "o")]
struct UnmarkedField {
    count: u64,
}

#[flow_computation(id = "p")]
enum NeitherStructNorFunction {}

#[flow_component]
fn returns_nothing() {}

#[flow_component]
struct PlainField {
    size: usize,
}

#[flow_config(prefix = "run")]
struct TakenPrefix {}

#[flow_resource(name = "x")]
struct UnknownResourceOption;

fn main() {}
