//! Compressed files, rolling parts and Parquet. `FLOW_TEST_KILLS` and `FLOW_TEST_SEED` set the kills.

mod packed;
#[cfg(feature = "parquet")]
mod parquet;
mod rolling;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use flow_tests::Sandbox;

use crate::{item, sandbox};

/// A file's text, by the reference decoder of its compression.
#[track_caller]
fn unpacked(path: &Path) -> String {
    let text = match path.extension().unwrap().to_str().unwrap() {
        "gz" => {
            let ended = Command::new("gzip").arg("-dc").arg(path).output().unwrap();
            assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
            ended.stdout
        }
        "zst" => zstd::decode_all(fs::File::open(path).unwrap()).unwrap(),
        _ => fs::read(path).unwrap(),
    };
    String::from_utf8(text).unwrap()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().unwrap().as_encoded_bytes().starts_with(b".")
}

/// The files at any depth that are not hidden, in the order of their paths.
fn parts(folder: &Path) -> Vec<PathBuf> {
    let shown = entries(folder).into_iter().filter(|path| !is_hidden(path));
    shown.flat_map(|path| if path.is_dir() { parts(&path) } else { vec![path] }).collect()
}

/// Moves the parts in `out` to `taken`.
fn carry_away(run: &Sandbox) {
    fs::create_dir_all(run.path("taken")).unwrap();
    for part in parts(&run.path("out")) {
        let taken = run.path("taken").join(part.file_name().unwrap());
        assert!(!taken.exists(), "{} came twice", part.display());
        fs::rename(&part, taken).unwrap();
    }
}

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Kills runs of `sums` at seeded moments.
struct Killer {
    input: &'static str,
    random: fastrand::Rng,
    kills_left: u64,
    whole_run: Duration,
    /// What an unbroken run writes, as JSON Lines.
    expected: String,
}

impl Killer {
    fn new() -> Self {
        let run = Self::sandbox();
        let started = Instant::now();
        run.ok(crate::DURABLE);
        Self {
            input: "in.jsonl",
            random: fastrand::Rng::with_seed(variable("FLOW_TEST_SEED", 7)),
            kills_left: variable("FLOW_TEST_KILLS", 12),
            whole_run: started.elapsed(),
            expected: run.read("out.jsonl"),
        }
    }

    fn sandbox() -> Sandbox {
        let run = sandbox("sums");
        run.write_rows("in.jsonl", (1..=100_000).map(|n| item(&format!("k{}", n * n % 1009), n)));
        run
    }

    /// Runs until one run ends by itself, and calls `meanwhile` all the time.
    fn finish(&mut self, run: &Sandbox, flags: &str, mut meanwhile: impl FnMut()) {
        for attempt in 1.. {
            let mut running =
                run.start(&format!("--input items={} --data-dir data {flags}", self.input));
            let started = Instant::now();
            // Later attempts get longer, so that a slow machine gets to the end too.
            let life =
                self.whole_run.mul_f64(self.random.f64() * (0.8 + f64::from(attempt) / 10.0));
            while started.elapsed() < life && !running.has_ended() {
                meanwhile();
                std::thread::sleep(Duration::from_millis(2));
            }
            let ended = running.stop("KILL");
            meanwhile();
            match ended.code {
                None => self.kills_left = self.kills_left.saturating_sub(1),
                Some(0) => return,
                Some(_) => panic!("{}", ended.err),
            }
        }
    }
}
