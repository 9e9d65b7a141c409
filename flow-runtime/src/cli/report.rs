//! The progress bar, and the closing summary.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_core::definition::{table_of_edits, unkeyed};
use flow_core::wording::counted;
use flow_host::metrics::Stats;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::logging::LogFormat;

pub struct Report {
    stats: Stats,
    log: LogFormat,
    started: Instant,
    bar: Option<(Sender<()>, JoinHandle<()>)>,
}

pub struct Summary {
    stats: Stats,
    log: LogFormat,
    time: Duration,
}

impl Report {
    pub fn start(stats: Stats, log: LogFormat, writes_to_stdout: bool) -> Self {
        let started = Instant::now();
        // Rows on the same terminal would tear the bar.
        let has_bar = log == LogFormat::Text
            && std::io::stderr().is_terminal()
            && !(writes_to_stdout && std::io::stdout().is_terminal());
        let bar = has_bar.then(|| {
            let (alive, ticks) = channel();
            let stats = stats.clone();
            let draw = move || {
                let bar = ProgressBar::no_length();
                while ticks.recv_timeout(Duration::from_millis(200))
                    == Err(RecvTimeoutError::Timeout)
                {
                    draw(&bar, &stats, started);
                }
                bar.finish_and_clear();
            };
            (alive, std::thread::spawn(draw))
        });
        Self { stats, log, started, bar }
    }

    pub fn finish(self) -> Summary {
        Summary { stats: self.stats.clone(), log: self.log, time: self.started.elapsed() }
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.bar.take() {
            drop(alive);
            let _ = thread.join();
        }
    }
}

fn draw(bar: &ProgressBar, stats: &Stats, started: Instant) {
    let metrics = stats.lock();
    let rows: u64 = metrics.sources.values().map(|source| source.rows).sum();
    let backlog = metrics
        .sources
        .values()
        .map(|source| source.backlog.bytes)
        .sum::<Option<u64>>()
        .filter(|&bytes| bytes > 0);
    let waiting: u64 =
        metrics.computations.values().filter_map(|computation| computation.pending_timers).sum();
    drop(metrics);
    let total = bar.length().unwrap_or(0).max(backlog.unwrap_or(0));
    let template =
        if backlog.is_some() { "{wide_bar} {percent:>3}% {msg}" } else { "{spinner} {msg}" };
    bar.set_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()),
    );
    bar.set_length(total);
    bar.set_position(total - backlog.unwrap_or(0));
    let timers = if waiting > 0 {
        format!(", {} timers pending", HumanCount(waiting))
    } else {
        String::new()
    };
    bar.set_message(format!(
        "{} rows, {}/s{timers}",
        HumanCount(rows),
        HumanCount((rows as f64 / started.elapsed().as_secs_f64()) as u64)
    ));
    bar.tick();
}

fn human(count: u64, noun: &str) -> String {
    counted(HumanCount(count), noun)
}

impl Summary {
    pub fn print(&self, dead_letter_file: Option<&str>) {
        let metrics = self.stats.lock();
        let rows: u64 = metrics.sources.values().map(|source| source.rows).sum();
        let seconds = self.time.as_secs_f64();
        let computations = || metrics.computations.values();
        let rejected: u64 = computations().map(|computation| computation.errors).sum();
        let late: u64 = computations().map(|computation| computation.late_messages).sum();
        if self.log == LogFormat::Json {
            for (stream, rows) in &metrics.streams {
                tracing::info!(stream, rows, "stream");
            }
            return tracing::info!(rows, seconds, rejected, late, "finished");
        }
        let mut text = format!(
            "read {} in {seconds:.2} s ({} rows/s)\n",
            human(rows, "row"),
            HumanCount((rows as f64 / seconds) as u64)
        );
        let is_added = |stream: &str| {
            let mut named = metrics
                .computations
                .keys()
                .map(|id| unkeyed(stream, id))
                .chain([table_of_edits(stream)]);
            named.any(|named| named != stream && metrics.streams.contains_key(named))
        };
        let streams =
            Vec::from_iter(metrics.streams.iter().filter(|(stream, _)| !is_added(stream)));
        let width = streams.iter().map(|(stream, _)| stream.len()).max().unwrap_or(0);
        for (stream, &count) in streams {
            let _ = writeln!(text, "  {stream:width$}  {}", human(count, "row"));
        }
        for (id, own) in &metrics.computations {
            if own.dropped_messages > 0 {
                let dropped = human(own.dropped_messages, "message");
                let _ = writeln!(text, "`{id}` dropped {dropped} that came too late");
            }
            if own.kept_late_messages > 0 {
                let kept = human(own.kept_late_messages, "late row");
                let _ = writeln!(text, "`{id}` set {kept} aside");
            }
            // Rows that went to `--dead-letter` are counted in both, and have their own line.
            let given_up = own.dead_letters.saturating_sub(own.errors);
            if own.retries + given_up > 0 {
                let retries = human(own.retries, "retry");
                let given_up = human(given_up, "message");
                let _ = writeln!(text, "`{id}` scheduled {retries}, and gave up on {given_up}");
            }
        }
        if late > 0 {
            let _ = writeln!(
                text,
                "{} {} late",
                human(late, "message"),
                if late == 1 { "was" } else { "were" }
            );
        }
        if let (Some(path), 1..) = (dead_letter_file, rejected) {
            let _ = writeln!(text, "{} failed, and went to {path}", HumanCount(rejected));
        }
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
}
