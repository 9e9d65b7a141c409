use flow_runtime::prelude::*;

#[flow_message(streams = ["words"])]
struct Word {
    word: String,
}

#[flow_computation(id = "a", key = ["word"], rate = "20 a second")]
async fn unreadable(_word: Word) {}

#[flow_computation(id = "b", key = ["word"], rate = "20/s")]
fn not_async(_word: Word) {}

fn main() {}
