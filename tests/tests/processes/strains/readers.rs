use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use super::{strained, terminate, ticks, wait_for_rows};
use crate::crashes::model::assert_tallies;

/// Of 32 KiB each.
const KEYS: u64 = 64;
const REWRITES: u64 = 100;

/// A file may be gone by the time it is looked at.
fn bytes_under(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

#[test]
fn a_reader_that_is_stuck_does_not_make_the_folder_grow() {
    let run = strained("heavy");
    run.write("in.jsonl", ticks(1..=KEYS, KEYS));
    let mut running =
        run.start("--input ticks=in.jsonl --output tallies=out.csv --data-dir data --follow");
    wait_for_rows(&mut running, &run, "out.csv", KEYS);
    let mut reader =
        run.command("state tally padded --data-dir data").stdout(Stdio::piped()).spawn().unwrap();
    reader.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    let mut largest = 0;
    for done in (1..=REWRITES).map(|rewrite| rewrite * KEYS) {
        run.append("in.jsonl", &ticks(done + 1..=done + KEYS, KEYS));
        wait_for_rows(&mut running, &run, "out.csv", done + KEYS);
        largest = largest.max(bytes_under(&run.path("data")));
    }
    let listing = reader.wait_with_output().unwrap();
    terminate(running);
    assert!(largest < 80 << 20, "the folder grew to {} MiB", largest >> 20);
    assert!(listing.status.success());
    assert_eq!(String::from_utf8_lossy(&listing.stdout).lines().count() as u64, KEYS);
    assert_tallies(&run.read("out.csv"), (REWRITES + 1) * KEYS, KEYS);
}
