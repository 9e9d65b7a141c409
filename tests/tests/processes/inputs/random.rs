//! Seeded appends, rotations, renames, deletions and kills. `FLOW_TEST_SEEDS` sets how many seeds.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::time::Duration;

use flow_tests::{Running, Sandbox, eventually};

use super::{FOLDER, gzip, numbers, pack, remove, rename, rows};
use crate::sandbox;

const STEPS: usize = 60;
/// A scene mostly sleeps, so several play at once.
const AT_ONCE: u64 = 8;
const LOG: &str = "in/app.jsonl";

/// A folder with a log, and files that are dropped beside it.
struct Scene {
    run: Sandbox,
    running: Option<Running>,
    random: fastrand::Rng,
    written: i64,
    /// How many times the log has been rotated.
    rotations: usize,
    dropped: Vec<(String, Range<i64>)>,
    story: Vec<String>,
}

impl Scene {
    fn next_rows(&mut self) -> Range<i64> {
        let most = if self.random.bool() { 4 } else { 2000 };
        let first = self.written;
        self.written += self.random.i64(1..most);
        first..self.written
    }

    /// A line may come in two writes.
    fn append(&mut self) {
        let text = rows(self.next_rows());
        let (first, second) = text.split_at(self.random.usize(..text.len()));
        self.run.append(LOG, first);
        self.pause();
        self.run.append(LOG, second);
    }

    fn rotate(&mut self) {
        for number in (1..=self.rotations).rev() {
            let packed = self.run.path(format!("{LOG}.{number}.gz")).exists();
            let suffix = if packed { ".gz" } else { "" };
            let name = |number| format!("{LOG}.{number}{suffix}");
            rename(&self.run, &name(number), &name(number + 1));
        }
        self.rotations += 1;
        let part = format!("{LOG}.1");
        let copies = self.random.bool();
        self.story.push(format!("copies: {copies}"));
        if copies {
            fs::copy(self.run.path(LOG), self.run.path(&part)).unwrap();
        } else {
            rename(&self.run, LOG, &part);
        }
        self.pause();
        self.run.write(LOG, "");

        let older = format!("{LOG}.{}", self.random.usize(1..4));
        if self.run.path(&older).exists() {
            self.story.push(format!("pack {older}"));
            pack(&self.run, &older);
        }
    }

    /// Few names, so that they come again.
    fn free_name(&mut self, extension: &str) -> Option<String> {
        let stem = format!("in/export-{}.", self.random.lowercase().min('d'));
        let is_taken = self.dropped.iter().any(|(name, _)| name.starts_with(&stem));
        (!is_taken).then(|| stem + extension)
    }

    fn drop_file(&mut self) {
        let is_packed = self.random.bool();
        let Some(name) = self.free_name(if is_packed { "jsonl.gz" } else { "jsonl" }) else {
            return;
        };
        let own = self.next_rows();
        let text = rows(own.clone());
        self.run.write(&name, if is_packed { gzip(text) } else { text.into() });
        self.story.push(name.clone());
        self.dropped.push((name, own));
    }

    fn rename_file(&mut self) {
        let Some((old, _)) = self.dropped.last().cloned() else { return };
        let Some(new) = self.free_name(old.split_once('.').unwrap().1) else { return };
        rename(&self.run, &old, &new);
        self.story.push(format!("{old} to {new}"));
        self.dropped.last_mut().unwrap().0 = new;
    }

    fn delete_files_that_were_read(&mut self) {
        let read = HashSet::<i64>::from_iter(numbers(&self.run));
        for (name, _) in self.dropped.extract_if(.., |(_, own)| read.contains(&(own.end - 1))) {
            remove(&self.run, &name);
            self.story.push(name);
        }
    }

    /// Kills the run, or starts one.
    fn switch(&mut self) {
        match self.running.take() {
            Some(running) => {
                let ended = running.stop("KILL");
                assert!(ended.code != Some(1), "{}\n{:#?}", ended.err, self.story);
            }
            None => {
                let until = if self.random.u8(..4) == 0 { "--until-caught-up" } else { "--follow" };
                self.story.push(until.to_owned());
                self.running = Some(self.run.start(&format!("{FOLDER} {until}")));
            }
        }
    }

    fn pause(&mut self) {
        let most = if self.random.u8(..5) == 0 { 250 } else { 10 };
        std::thread::sleep(Duration::from_millis(self.random.u64(..most)));
    }

    fn step(&mut self) {
        let (name, action): (_, fn(&mut Self)) = match self.random.u8(..12) {
            0..4 => ("append", Self::append),
            4..6 => ("rotate", Self::rotate),
            6..8 => ("drop", Self::drop_file),
            8 => ("rename", Self::rename_file),
            9 => ("delete", Self::delete_files_that_were_read),
            _ if self.running.is_some() => ("kill", Self::switch),
            _ => ("start", Self::switch),
        };
        self.story.push(format!("{name}, after {} rows", self.written));
        action(self);
        self.pause();
    }
}

fn play(seed: u64) {
    let mut scene = Scene {
        run: sandbox("sums"),
        running: None,
        random: fastrand::Rng::with_seed(seed),
        written: 1,
        rotations: 0,
        dropped: Vec::new(),
        story: vec![format!("seed {seed}")],
    };
    scene.run.write(LOG, rows(0..1));
    scene.switch();
    eventually(|| numbers(&scene.run).pop());
    for _ in 0..STEPS {
        scene.step();
    }
    if scene.running.is_some() {
        scene.switch();
    }

    let ended = scene.run.run(FOLDER);
    let mut times_read = vec![0; scene.written as usize];
    for number in numbers(&scene.run) {
        times_read[number as usize] += 1;
    }
    let wrong = times_read.iter().enumerate().find(|(_, times)| **times != 1);
    assert_eq!((ended.code, wrong), (Some(0), None), "{}\n{:#?}", ended.err, scene.story);
}

#[test]
fn every_row_that_is_written_takes_effect_once() {
    let seeds = std::env::var("FLOW_TEST_SEEDS").map_or(16, |count| count.parse().unwrap());
    std::thread::scope(|scope| {
        for first in 0..AT_ONCE {
            scope.spawn(move || (first..seeds).step_by(AT_ONCE as usize).for_each(play));
        }
    });
}
