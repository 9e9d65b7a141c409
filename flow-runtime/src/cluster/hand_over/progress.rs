//! How far a pass over the rows has come.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

/// How often a log gets a line.
const PERIOD: Duration = Duration::from_secs(5);

/// A bar on a terminal, and else lines in the log.
pub struct Progress {
    /// Such as "written".
    verb: &'static str,
    total: u64,
    done: u64,
    bar: Option<ProgressBar>,
    logged_at: Instant,
}

impl Progress {
    pub fn new(verb: &'static str, total: u64) -> Self {
        let style = ProgressStyle::with_template(
            "{bar:30} {human_pos} of {human_len} rows {msg}, {eta} left",
        );
        let style = style.ok().filter(|_| std::io::stderr().is_terminal());
        let bar = style.map(|style| ProgressBar::new(total).with_style(style).with_message(verb));
        Self { verb, total, done: 0, bar, logged_at: Instant::now() }
    }

    pub fn add(&mut self, rows: usize) {
        self.done += rows as u64;
        match &self.bar {
            Some(bar) => bar.set_position(self.done),
            None if self.logged_at.elapsed() > PERIOD => self.log(),
            None => {}
        }
    }

    pub fn finish(mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
        self.log();
    }

    fn log(&mut self) {
        self.logged_at = Instant::now();
        tracing::info!(
            "{} of {} rows {}",
            HumanCount(self.done),
            HumanCount(self.total),
            self.verb
        );
    }
}
