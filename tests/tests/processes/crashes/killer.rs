//! Kills a pipeline of ticks all along its input, and checks that each restart keeps its progress.

use std::time::{Duration, Instant};

use fastrand::Rng;
use flow_tests::{Running, Sandbox, eventually};

use super::{random, wanted_kills};
use crate::sandbox;

/// Any more in one pass over the input would leave little progress between them.
const KILLS_IN_A_PASS: u64 = 100;

pub struct Scenario {
    pub handler: &'static str,
    pub rows: u64,
    pub keys: u64,
    /// With event time, a multiple of 1,000, where the watermark moves whether or not input pauses.
    pub burst: u64,
    pub variables: &'static [(&'static str, &'static str)],
    /// It ends up in the file `STREAM.csv`.
    pub stream: &'static str,
    /// From this row on, the pipeline is in the condition that the test is about.
    pub ripe_at: u64,
}

/// The number on the last whole line of a log that begins with `word`, or else 0.
fn last(log: &str, word: &str) -> u64 {
    let number = |line: &str| line.strip_prefix(word)?.strip_suffix('\n')?.trim().parse().ok();
    log.split_inclusive('\n').rev().find_map(number).unwrap_or(0)
}

impl Scenario {
    pub fn sandbox(&self) -> Sandbox {
        let mut run = sandbox("ticks");
        run.set("HANDLER", self.handler);
        run.set("ROWS", &self.rows.to_string());
        run.set("KEYS", &self.keys.to_string());
        run.set("BURST", &self.burst.to_string());
        for (name, value) in self.variables {
            run.set(name, value);
        }
        run
    }

    pub fn arguments(&self) -> String {
        let output = match self.handler {
            "ledger" => String::new(),
            _ => format!("--output {0}={0}.csv", self.stream),
        };
        format!("--data-dir data --fast-forward {output}")
    }

    pub fn output(&self, run: &Sandbox) -> String {
        run.read(&format!("{}.csv", self.stream))
    }

    /// `check` sees each pass over the input once it has ended.
    pub fn survives_kills(&self, check: impl Fn(&Sandbox)) {
        let mut random = random();
        let mut kills = 0;
        let mut ripe_restarts = 0;
        while kills < wanted_kills() || ripe_restarts == 0 {
            assert!(kills < wanted_kills() + 100, "no kill fell between two late commits");
            let mut pass = Pass::new(self, random.fork());
            pass.kill_along(wanted_kills().saturating_sub(kills).clamp(4, KILLS_IN_A_PASS));
            check(&pass.run);
            kills += pass.kills;
            ripe_restarts += pass.ripe_restarts;
        }
        println!("{}: {kills} kills, {ripe_restarts} late restarts", self.handler);
    }
}

struct Pass<'a> {
    scenario: &'a Scenario,
    run: Sandbox,
    random: Rng,
    seen: String,
    committed: u64,
    kills: u64,
    ripe_restarts: u64,
}

impl<'a> Pass<'a> {
    fn new(scenario: &'a Scenario, random: Rng) -> Self {
        let run = scenario.sandbox();
        Self {
            scenario,
            run,
            random,
            seen: String::new(),
            committed: 0,
            kills: 0,
            ripe_restarts: 0,
        }
    }

    /// The moments follow the run's own progress, so they fit any build and any machine.
    fn kill_along(&mut self, kills: u64) {
        let mut took = Duration::ZERO;
        for index in 1..=kills {
            let started = Instant::now();
            let mut running = self.start();
            // The others fall on the opening, or soon after it.
            if index % 4 != 2 {
                let row = self.scenario.rows * index / kills;
                eventually(|| {
                    let log = running.err();
                    let reached = last(&log, "gave").max(last(&log, "resumed"));
                    (reached >= row || running.has_ended()).then_some(())
                });
                took = started.elapsed();
            }
            std::thread::sleep(took.mul_f64(self.random.f64().powi(2)));
            let ended = running.stop("KILL");
            self.observe(&ended.err);
            match ended.code {
                None => self.kills += 1,
                Some(0) => return self.assert_read_the_rest(&ended.err),
                Some(_) => panic!("{}", ended.err),
            }
        }
        let ended = self.start().wait();
        assert_eq!(ended.code, Some(0), "{}", ended.err);
        self.observe(&ended.err);
        self.assert_read_the_rest(&ended.err);
    }

    fn start(&mut self) -> Running {
        let threads = self.random.usize(1..6);
        self.run.start(&format!("{} --threads {threads}", self.scenario.arguments()))
    }

    fn observe(&mut self, log: &str) {
        if log.contains("resumed ") {
            let resumed = last(log, "resumed");
            assert!(resumed >= self.committed, "it went back from {} to {resumed}", self.committed);
            let is_ripe = (self.scenario.ripe_at..self.scenario.rows).contains(&resumed);
            self.ripe_restarts += u64::from(is_ripe);
        }
        self.committed = self.committed.max(last(log, "committed"));
        let output = self.scenario.output(&self.run);
        assert!(output.starts_with(&self.seen), "output was taken back");
        self.seen = output;
    }

    fn assert_read_the_rest(&self, log: &str) {
        let rest = self.scenario.rows - last(log, "resumed");
        assert!(log.replace(',', "").contains(&format!("read {rest} rows")), "{rest}: {log}");
    }
}
