//! The framework allocates per round and per parcel, and never per message.
//!
//! It is a program of its own, because it runs the real `main` on a real file under a counting allocator.

use std::alloc::System;
use std::process::ExitCode;

use flow_runtime::prelude::*;
use flow_tests::Sandbox;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[flow_message(streams = ["words", "copies"])]
struct Word<'a> {
    word: &'a str,
}

#[flow_computation(id = "count", key = ["word"])]
fn count(
    #[input("words")] word: Word<'_>,
    #[state("count")] count: &mut u64,
    #[output("copies")] copies: Stream<Word<'_>>,
    out: &mut Output,
) {
    *count += 1;
    out.emit(copies, &word);
}

fn allocations(rows: usize) -> usize {
    let mut run = Sandbox::new(std::env::current_exe().unwrap());
    run.set("IS_PIPELINE", "1");
    run.write_rows("in.jsonl", (0..rows).map(|row| format!("{{\"word\":\"w{}\"}}", row % 100)));
    let counted =
        run.ok("--input words=in.jsonl --output copies=out.jsonl --data-dir data --threads 2").out;
    assert_eq!(run.read("out.jsonl").lines().count(), rows);
    counted.trim().parse().unwrap()
}

fn main() -> ExitCode {
    if std::env::var_os("IS_PIPELINE").is_some() {
        let status = flow_runtime::run();
        println!("{}", ALLOCATOR.stats().allocations + ALLOCATOR.stats().reallocations);
        return status;
    }
    let (few, many) = (allocations(50_000), allocations(250_000));
    let per_thousand = many.saturating_sub(few) / 200;
    assert!(per_thousand < 100, "{per_thousand} allocations per 1,000 more messages");
    println!("{per_thousand} allocations per 1,000 more messages");
    ExitCode::SUCCESS
}
