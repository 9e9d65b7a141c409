use flow_runtime::prelude::*;

#[flow_message(streams = ["words"])]
struct Word {
    word: String,
}

#[flow_message(streams = ["left", "right"])]
struct Side {
    word: String,
}

struct Plain;

#[flow_computation(id = "a", key = ["wrod"])]
fn missing_key_column(_: Word) {}

#[flow_computation(id = "b")]
fn input_is_no_message(_: Plain) {}

#[flow_computation(id = "c")]
fn unclear_stream(_: Side) {}

#[flow_computation(id = "d")]
fn foreign_stream(_: Word, #[output("middle")] _sides: Stream<Side>) {}

#[flow_computation(id = "e")]
fn state_without_serde(_: Word, #[state("s")] _state: &mut Option<Plain>) {}

#[flow_computation(id = "f")]
fn returns_a_message(word: Word) -> Word {
    word
}

#[flow_computation(id = "g")]
struct NoHandler;

#[flow_computation(id = "h")]
struct TimerWithoutHandler {
    #[timer("t", current_time)]
    timer: Timer,
}

impl RowFunction<Word> for TimerWithoutHandler {
    fn on_message(&self, _: Message<Word>, _: &mut Output, _: &Context) -> Result {
        Ok(())
    }
}

#[flow_computation(id = "i", retry = 3)]
fn retry_is_no_policy(_: Word) {}

#[flow_config(prefix = "mail")]
struct ConfigWithoutSerde {}

fn main() {}
