//! One flipped bit anywhere in a data folder. `FLOW_TEST_FLIPS` sets how many are tried.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use flow_tests::{Sandbox, sorted_lines};

use crate::crashes::{number, random};
use crate::{line, sandbox, totals};

const KEYS: usize = 300;
const PASSES: i64 = 3;
const RUN: &str = "--input items=in.jsonl --data-dir data";
const LIST: &str = "state sum sums --data-dir data";

type Files = BTreeMap<String, Vec<u8>>;

fn files_under(run: &Sandbox, folder: &str) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(run.path(folder)).unwrap() {
        let name = format!("{folder}/{}", entry.unwrap().file_name().display());
        if run.path(&name).is_dir() {
            files.extend(files_under(run, &name));
        } else {
            files.insert(name.clone(), fs::read(run.path(&name)).unwrap());
        }
    }
    files
}

/// Flips a bit, and says where. A file may be mostly padding, so a byte is chosen near one in use.
fn flip(files: &mut Files, random: &mut Rng) -> String {
    let mut filled = Vec::from_iter(files.iter_mut().filter(|(_, bytes)| !bytes.is_empty()));
    let (name, bytes) = filled.swap_remove(random.usize(..filled.len()));
    let used = Vec::from_iter((0..bytes.len()).filter(|&at| !matches!(bytes[at], 0 | 0xff)));
    let at = (random.choice(used).unwrap_or(0) + random.usize(..4)) % bytes.len();
    let bit = random.u8(..8);
    bytes[at] ^= 1 << bit;
    format!("{name}, byte {at}, bit {bit}")
}

/// Returns the command's output, or `None` if it refused the folder and left it alone.
fn output_or_refusal(run: &Sandbox, arguments: &str, place: &str) -> Option<String> {
    let before = files_under(run, "data");
    let ended = run.run(arguments);
    assert!(!ended.err.contains("panicked"), "{place}: {}", ended.err);
    if ended.code == Some(0) {
        return Some(ended.out);
    }
    let seems_newer = place.starts_with("data/FORMAT") && ended.err.contains("newer build");
    let is_refusal = ended.code == Some(1) && (ended.err.contains("damaged") || seems_newer);
    assert!(is_refusal, "{place}: {}", ended.err);
    assert!(files_under(run, "data") == before, "{place}: `{arguments}` wrote to the folder");
    None
}

#[test]
fn a_flipped_bit_is_reported_or_harmless() {
    let run = sandbox("sums");
    let pass = String::from_iter((0..KEYS).map(|key| line(&key.to_string(), 1)));
    for _ in 0..PASSES {
        run.append("in.jsonl", &pass);
        run.ok(RUN);
    }
    let listing = sorted_lines(&run.ok(LIST).out);
    assert_eq!(listing.len(), KEYS);
    let whole = files_under(&run, "data");
    run.append("in.jsonl", &pass);

    let mut random = random();
    let mut refusals = 0;
    for _ in 0..number("FLOW_TEST_FLIPS", 200) {
        let mut files = whole.clone();
        let place = flip(&mut files, &mut random);
        // Empty folders within it stay.
        for name in files_under(&run, "data").keys() {
            fs::remove_file(run.path(name)).unwrap();
        }
        for (name, bytes) in files {
            run.write(&name, bytes);
        }
        if let Some(found) = output_or_refusal(&run, LIST, &place) {
            assert!(sorted_lines(&found) == listing, "{place}: wrong state");
        }
        match output_or_refusal(&run, RUN, &place) {
            Some(found) => assert!(totals(&found) == [PASSES + 1; KEYS], "{place}: wrong output"),
            None => refusals += 1,
        }
    }
    assert!(refusals > 0, "no flip was noticed");
}
