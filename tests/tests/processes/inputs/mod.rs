//! Input files as they really come: compressed, joined, renamed, rotated and by the thousand.

mod exports;
mod formats;
mod identity;
mod many;
mod paths;
mod random;
mod rotation;

use std::fs;
use std::io::Write;
use std::ops::Range;

use flow_tests::{Sandbox, eventually, json_lines};

use crate::line;

/// A durable run of `sums` over the folder `in`.
const FOLDER: &str = "--input items=in --output totals=out.jsonl --data-dir data";

/// Rows that each have their number as their key.
fn rows(numbers: Range<i64>) -> String {
    numbers.map(|number| line(&number.to_string(), 1)).collect()
}

/// The keys of the rows that have taken effect, in order.
fn keys(run: &Sandbox) -> Vec<String> {
    let text = run.read("out.jsonl");
    let whole_lines = &text[..text.rfind('\n').map_or(0, |last| last + 1)];
    json_lines(whole_lines).iter().map(|row| row["key"].as_str().unwrap().to_owned()).collect()
}

fn numbers(run: &Sandbox) -> Vec<i64> {
    keys(run).iter().map(|key| key.parse().unwrap()).collect()
}

#[track_caller]
fn wait_for(run: &Sandbox, count: usize) {
    eventually(|| (keys(run).len() >= count).then_some(()));
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_ref()).unwrap();
    packer.finish().unwrap()
}

fn rename(run: &Sandbox, from: &str, to: &str) {
    fs::rename(run.path(from), run.path(to)).unwrap();
}

fn remove(run: &Sandbox, name: &str) {
    fs::remove_file(run.path(name)).unwrap();
}

/// As `gzip NAME` does it.
fn pack(run: &Sandbox, name: &str) {
    let modified = fs::metadata(run.path(name)).unwrap().modified().unwrap();
    let mut packed = fs::File::create(run.path(format!("{name}.gz"))).unwrap();
    packed.write_all(&gzip(run.read(name))).unwrap();
    packed.set_modified(modified).unwrap();
    remove(run, name);
}
