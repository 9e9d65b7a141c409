//! Successive runs on one disk, and what must hold after each.

use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use flow_simulation::{DATA, DISK, Fault, LEDGER, PowerCut, Script, Shadow, TOTALS, model};
use flow_tests::{Running, Sandbox, json_lines};
use serde_json::Value;

use crate::log::Log;

const OUTPUTS: [&str; 2] = [TOTALS, LEDGER];

pub struct Trial {
    sandbox: Sandbox,
    shadow: Shadow,
    random: Rng,
    logs: Vec<Log>,
    /// By output, the most whole lines that a reader has seen. They were committed, so even those
    /// that a power cut takes must come back the same.
    seen: [String; 2],
    /// By output, the whole lines that were synced. These are never missing, even for a while.
    synced: [String; 2],
    /// The last row that the source was told it may forget.
    committed: u64,
    story: Vec<String>,
}

fn whole_lines(text: &str) -> &str {
    &text[..text.rfind('\n').map_or(0, |end| end + 1)]
}

fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_key(Value::to_string);
    rows
}

impl Trial {
    /// `folder` names an archive of the disk to start from.
    pub fn new(folder: Option<&str>, random: Rng) -> Self {
        let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_simulated"));
        match folder {
            Some(name) => {
                sandbox.unpack(Path::new(env!("CARGO_MANIFEST_DIR")).join("folders").join(name))
            }
            None => std::fs::create_dir(sandbox.path(DISK)).unwrap(),
        }
        let shadow = Shadow::within(&sandbox.path(""));
        shadow.reset().unwrap();
        let mut trial = Self {
            sandbox,
            shadow,
            random,
            logs: Vec::new(),
            seen: Default::default(),
            synced: Default::default(),
            committed: 0,
            story: Vec::new(),
        };
        trial.watch_outputs();
        trial
    }

    pub fn run_into(&mut self, fault: Fault, step: u64) {
        let log = self.run(Some(fault), step);
        match log.code {
            Some(0) => self.assert_finished(),
            Some(1) => assert!(log.met_a_fault(), "it failed with no fault"),
            None => assert!(matches!(fault, Fault::Kill | Fault::PowerCut), "it crashed"),
            Some(code) => panic!("it exited with {code}"),
        }
        if fault == Fault::PowerCut {
            self.cut_power();
        }
    }

    /// Runs with no fault, and returns the logs of all runs.
    pub fn finish(mut self) -> Vec<Log> {
        assert_eq!(self.run(None, 0).code, Some(0), "a run with no fault failed");
        // What a run that has succeeded leaves is on the disk for good.
        self.cut_power();
        self.assert_finished();
        std::mem::take(&mut self.logs)
    }

    fn run(&mut self, fault: Option<Fault>, step: u64) -> &Log {
        let script = Script { run: self.logs.len() as u64 + 1, fault, step };
        let threads = self.random.usize(1..4);
        self.story.push(format!("{script:?}, on {threads} threads"));
        let mut command = self
            .sandbox
            .command(&format!("--output totals={TOTALS} --data-dir {DATA} --threads {threads}"));
        command.env(Script::VARIABLE, serde_json::to_string(&script).unwrap());
        let log = Log::from(Running::of(&mut command).wait());
        self.sandbox.write(&format!("run-{}.log", script.run), &log.text);
        self.story.push(format!("    {}\n    exit: {:?}", log.last_lines(), log.code));

        assert!(!log.text.contains("panicked"), "it panicked");
        for resumed in log.numbers("resumed") {
            assert!(resumed >= self.committed, "row {} was called committed", self.committed);
        }
        self.committed = log.numbers("committed").into_iter().fold(self.committed, u64::max);
        self.watch_outputs();
        self.logs.push_mut(log)
    }

    fn cut_power(&mut self) {
        let choices = PowerCut::strike(&self.shadow, &mut self.random).unwrap();
        self.story.push(format!("power cut\n    {}", choices.join("\n    ")));
        self.watch_outputs();
    }

    fn watch_outputs(&mut self) {
        for (index, name) in OUTPUTS.into_iter().enumerate() {
            let text = self.sandbox.read(name);
            let lines = whole_lines(&text);
            assert!(lines.starts_with(&self.synced[index]), "{name} lost synced lines");
            if lines.starts_with(&self.seen[index]) {
                self.seen[index] = lines.to_owned();
            }
            assert!(self.seen[index].starts_with(lines), "{name} changed lines that were seen");
            let synced = self.shadow.synced_bytes(&self.sandbox.path(name));
            let synced = whole_lines(str::from_utf8(&synced).unwrap());
            if synced.len() > self.synced[index].len() {
                self.synced[index] = synced.to_owned();
            }
        }
    }

    fn assert_finished(&self) {
        for (name, seen) in OUTPUTS.into_iter().zip(&self.seen) {
            assert!(self.sandbox.read(name) == *seen, "{name} is not what was seen of it");
        }
        assert!(self.sandbox.path(DATA).exists(), "the data folder is gone");
        assert!(self.rows(TOTALS) == model::totals(), "the output file is wrong");
        assert!(sorted(self.rows(LEDGER)) == sorted(model::windows()), "the sink's rows are wrong");
        assert_eq!(self.state("sum"), sorted(model::sums()));
        assert_eq!(self.state("open"), [] as [Value; 0]);
    }

    /// An output's rows, without their stamps.
    fn rows(&self, name: &str) -> Vec<Value> {
        let mut rows = json_lines(&self.sandbox.read(name));
        for row in &mut rows {
            row.as_object_mut().unwrap().remove("run");
        }
        rows
    }

    /// Read from a copy, as whatever the command tidied up would escape the shadow.
    fn state(&self, name: &str) -> Vec<Value> {
        let copy = Sandbox::new(env!("CARGO_BIN_EXE_simulated"));
        copy_tree(&self.sandbox.path(DATA), &copy.path("data"));
        sorted(copy.state("meter", name))
    }
}

fn copy_tree(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let name = format!("simulation-{:x}", fastrand::u32(..));
            let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
            copy_tree(&self.sandbox.path(""), &kept);
            eprintln!("{}\nits files are in {}", self.story.join("\n"), kept.display());
        }
    }
}
