//! `status`.

use std::fmt::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use flow_core::Result;
use flow_core::definition::table_of_input;
use flow_core::table::StoredRow;
use flow_core::time::Timestamp;
use flow_core::wording::{counted, span};
use flow_engine::store::{Folder, LATE_FILE};
use flow_engine::{ComputationStatus, InputStatus, PartitionStatus, Status};
use flow_host::metrics::{
    Backlog, Holdup, Incident, PartitionMetrics, ReplicaMetrics, ReplicaRole, SetAside,
};
use serde::Serialize;

use super::output::print;
use crate::pipeline::{BuiltInPositions, RunReport};

/// Of an input's partitions, the text has this many. JSON has all.
const MOST_PARTITIONS: usize = 20;
/// A run reports every two seconds.
const SUSPECT_AGE: u64 = 10;

#[derive(Serialize)]
struct Answer {
    is_running: bool,
    /// These five are what the run has last reported.
    process: Option<u32>,
    phase: Option<String>,
    report_age_seconds: Option<u64>,
    holdups: Vec<Holdup>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replica: Option<ReplicaMetrics>,
    #[serde(flatten)]
    stored: Status,
}

pub fn print_status(path: &Path, is_json: bool) -> Result {
    let folder = Folder::at(path);
    let stored = folder.read(|stored| Status::read(stored, &BuiltInPositions))?;
    let is_running = folder.is_in_use()?;
    let mut answer = Answer {
        is_running,
        process: None,
        phase: None,
        report_age_seconds: None,
        holdups: Vec::new(),
        replica: None,
        stored,
    };
    if let Some(report) = RunReport::read(path).filter(|_| is_running) {
        answer.take(report);
    }
    print(&if is_json { serde_json::to_string_pretty(&answer)? } else { answer.to_string() })
}

impl Answer {
    fn take(&mut self, RunReport { process, at, phase, holdups, replica, inputs }: RunReport) {
        let now = Timestamp::from(SystemTime::now());
        self.process = Some(process);
        let age = *self.report_age_seconds.insert(now.as_secs().saturating_sub(at.as_secs()));
        if age >= SUSPECT_AGE {
            return;
        }
        self.phase = Some(phase);
        self.holdups = holdups;
        self.replica = replica;
        for (name, report) in inputs {
            let Some(input) = self.stored.inputs.get_mut(&name) else { continue };
            input.backlog = report.backlog;
            input.slot = report.slot;
            add_backlogs(&mut input.partitions, report.partitions);
        }
    }
}

/// Puts the run's partitions first, in its order. One may be behind that no commit has yet.
fn add_backlogs(stored: &mut Vec<PartitionStatus>, reported: Vec<PartitionMetrics>) {
    for PartitionMetrics { id, name, position, backlog, .. } in reported.into_iter().rev() {
        let own = match stored.iter().position(|own| own.id == id) {
            Some(index) => PartitionStatus { backlog, ..stored.remove(index) },
            None => {
                PartitionStatus { id, name, position, rows: 0, latest_event_time: None, backlog }
            }
        };
        stored.insert(0, own);
    }
}

/// `text` about a value that may be unknown.
fn part<T>(value: Option<T>, text: impl FnOnce(T) -> String) -> String {
    value.map(text).unwrap_or_default()
}

fn unread(backlog: Backlog) -> String {
    let Some(records) = backlog.records else {
        return part(backlog.bytes, |bytes| format!(", {} unread", counted(bytes, "byte")));
    };
    let age = backlog.seconds.filter(|_| records > 0);
    let age = part(age, |seconds| format!(" and {}", span(seconds)));
    format!(", {}{age} behind", counted(records, "record"))
}

fn write_input(out: &mut impl Write, name: &str, input: &InputStatus) -> fmt::Result {
    let rows: u64 = input.partitions.iter().map(|partition| partition.rows).sum();
    writeln!(out, "input `{name}`: {} read{}", counted(rows, "row"), unread(input.backlog))?;
    if let Some((lag, retained)) = input.slot.slot_lag_bytes.zip(input.slot.retained_log_bytes) {
        writeln!(
            out,
            "  its replication slot is {} behind, and holds {} of the server's log",
            counted(lag, "byte"),
            counted(retained, "byte")
        )?;
    }
    for own in input.partitions.iter().take(MOST_PARTITIONS) {
        let latest = part(own.latest_event_time, |time| format!(", latest event time {time}"));
        writeln!(out, "  {}: {}{}{latest}", own.name, own.position, unread(own.backlog))?;
    }
    match input.partitions.len().saturating_sub(MOST_PARTITIONS) {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more, which --json lists"),
    }
}

fn write_computation(out: &mut impl Write, id: &str, own: &ComputationStatus) -> fmt::Result {
    for (name, &keys) in &own.states {
        match table_of_input(id).filter(|_| name == StoredRow::STATE) {
            Some(table) => writeln!(out, "table `{table}`: {}", counted(keys, "row"))?,
            None => writeln!(out, "state `{name}` of `{id}`: {}", counted(keys, "key"))?,
        }
    }
    for (name, timer) in &own.timers {
        let next = part(timer.next, |time| format!(", the next for {time}"));
        writeln!(out, "timer `{name}` of `{id}`: {} pending{next}", timer.pending)?;
    }
    if own.inbox_messages > 0 {
        writeln!(out, "inbox of `{id}`: {}", counted(own.inbox_messages, "message"))?;
    }
    write_set_aside(out, id, &own.set_aside)
}

fn write_set_aside(out: &mut impl Write, id: &str, own: &SetAside) -> fmt::Result {
    let SetAside { late, dropped, kept_late, dead_letters } = own;
    if late + dropped + kept_late.count > 0 {
        let kept = kept_late.count;
        writeln!(
            out,
            "late rows of `{id}`: {late} behind the watermark, {kept} kept, {dropped} dropped"
        )?;
    }
    if dead_letters.count > 0 {
        writeln!(out, "dead letters of `{id}`: {}", dead_letters.count)?;
    }
    for Incident { at, place, key, row, cause } in &dead_letters.last {
        let place = part(place.as_ref(), |place| format!(", {place}"));
        let key = part(key.as_ref(), |key| format!(", key {key}"));
        let row = part(row.as_ref(), |row| format!(", row {row}"));
        // A row may hold anything, and this goes to a terminal.
        let line = format!("{at}{place}{key}{row}: {cause}").replace(char::is_control, " ");
        writeln!(out, "  {line}")?;
    }
    Ok(())
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.process.zip(self.report_age_seconds), &self.phase) {
            (Some((process, _)), Some(phase)) => writeln!(f, "{phase}, as process {process}")?,
            (Some((process, age)), None) => writeln!(
                f,
                "in use, but process {process} last reported {age} s ago; it may hang, or another is starting"
            )?,
            (None, _) if self.is_running => {
                writeln!(f, "in use by a run that is starting, or by a command")?
            }
            (None, _) => writeln!(f, "not running")?,
        }
        for holdup in &self.holdups {
            writeln!(f, "{}: {holdup}", if holdup.is_stuck() { "stuck" } else { "held back" })?;
        }

        match &self.replica {
            Some(ReplicaMetrics {
                place,
                role: ReplicaRole::Restoring,
                commit,
                fetched_bytes,
                ..
            }) => {
                let fetched = counted(fetched_bytes, "byte");
                writeln!(f, "replica {place}: restoring up to commit {commit}, {fetched} read")?;
            }
            Some(ReplicaMetrics { place, commit, .. }) => {
                writeln!(f, "replica {place}: at commit {commit}")?
            }
            None => {}
        }
        let Status { inputs, watermarks, computations, outputs, late_rows } = &self.stored;
        for (name, input) in inputs {
            write_input(f, name, input)?;
        }
        // What the next run will wait for depends on the inputs that it is given.
        let held = if self.is_running { "held" } else { "last held" };
        for (stream, own) in watermarks {
            let time = own.time.map_or("none yet".to_owned(), |time| time.to_string());
            writeln!(
                f,
                "watermark of `{stream}`: {time}{}",
                part(own.held_by.as_ref(), |by| format!(", {held} by {by}"))
            )?;
        }
        for (id, own) in computations {
            write_computation(f, id, own)?;
        }
        for (stream, own) in outputs {
            writeln!(
                f,
                "output `{stream}`: {}, {} unpublished{}",
                counted(own.rows, "row"),
                own.unpublished_rows,
                part(own.place.as_ref(), |place| format!(", to {place}"))
            )?;
        }
        if *late_rows > 0 {
            writeln!(f, "{} went to {LATE_FILE} in this folder", counted(late_rows, "late row"))?;
        }
        Ok(())
    }
}
