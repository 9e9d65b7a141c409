//! Counts words: the smallest pipeline with state.

use std::process::ExitCode;

use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

#[flow_message(streams = ["words"])]
struct Word<'a> {
    word: &'a str,
}

#[derive(Default, Serialize, Deserialize)]
struct WordCount {
    word: String,
    count: i64,
}

#[flow_computation(id = "mapper", key = ["word"])]
fn count(message: Word<'_>, #[state("word-state")] seen: &mut WordCount) {
    message.word.clone_into(&mut seen.word);
    seen.count += 1;
}

fn main() -> ExitCode {
    App::scan()
        .reader("reader", "words")
        .sample("words", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/words.jsonl"))
        .run()
}

#[test]
fn counts_each_word_through_a_crash() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(App::scan())?;
    for word in ["to", "be", "or", "not", "to", "be", "To"] {
        pipeline.send(&Word { word })?;
    }
    pipeline.crash_and_restart()?;
    for (word, expected) in [("to", 2), ("be", 2), ("or", 1), ("To", 1)] {
        let seen = pipeline.state::<WordCount>("mapper", "word-state", word)?;
        assert_eq!(seen.map(|seen| seen.count), Some(expected));
    }
    Ok(())
}
