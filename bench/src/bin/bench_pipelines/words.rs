//! Pipelines that give each word back with a count.

use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

#[flow_message(streams = ["words"])]
pub struct Word<'a> {
    word: &'a str,
}

#[flow_message(streams = ["counts"])]
pub struct Count {
    word: String,
    count: u64,
}

#[flow_computation(id = "echo", key = ["word"])]
pub fn echo(message: Word<'_>, counts: Stream<Count>, out: &mut Output) {
    out.emit(counts, &Count { word: message.word.into(), count: 1 });
}

#[flow_computation(id = "call", key = ["word"], concurrency = 1000)]
pub async fn call(message: Word<'_>, counts: Stream<Count>, out: &mut Output<'_>) {
    tokio::time::sleep(Duration::from_millis(100)).await;
    out.emit(counts, &Count { word: message.word.into(), count: 1 });
}

/// No timer is due until the input has ended and `--fast-forward` moves the clock.
#[flow_computation(id = "later", key = ["word"])]
pub struct Later {
    #[timer("alarm", current_time)]
    alarm: Timer,
    counts: Stream<Count>,
}

impl RowFunction<Word<'_>> for Later {
    fn on_message(&self, _: Message<Word<'_>>, out: &mut Output, cx: &Context) -> Result {
        out.set_timer(self.alarm, cx.now() + Duration::from_secs(86_400));
        Ok(())
    }
}

impl TimerFunction for Later {
    fn on_timer(&self, _: Fired, out: &mut Output, cx: &Context) -> Result {
        out.emit(self.counts, &Count { word: cx.key("word")?, count: 1 });
        Ok(())
    }
}

#[flow_message(streams = ["texts"])]
pub struct Text {
    word: String,
    text: String,
}

#[flow_message(streams = ["copies"])]
pub struct Copied {
    word: String,
    text: String,
    count: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Kept {
    text: String,
    count: u64,
}

/// Makes the state and the output as large as the input.
#[flow_computation(id = "keep", key = ["word"])]
pub fn keep(row: Text, #[state("kept")] kept: &mut Kept, copies: Stream<Copied>, out: &mut Output) {
    kept.text.clone_from(&row.text);
    kept.count += 1;
    out.emit(copies, &Copied { word: row.word, text: row.text, count: kept.count });
}
