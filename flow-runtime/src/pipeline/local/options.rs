use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use flow_core::time::Timestamp;

use crate::pipeline::byte_size::ByteSize;
use crate::pipeline::run_options::{IfUnsure, RunOptions};
use crate::pipeline::settings::Layers;

/// How [`App::start`](crate::App::start) runs a pipeline.
///
/// Each method is the flag of the same name, and wins over the `run` section of `flow.toml`.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    pub(super) run: RunOptions,
    pub(super) layers: Layers,
}

impl Options {
    /// No data folder, no files, and a thread per core.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps state and progress here. Without it, nothing outlasts the pipeline.
    pub fn data_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.run.data_dir = Some(path.into());
        self
    }

    /// Copies each commit to a folder, or to `s3://BUCKET/PATH`, before it counts. An empty data folder
    /// is restored from there.
    pub fn replica(mut self, place: impl Into<PathBuf>) -> Self {
        self.run.replica = Some(place.into());
        self
    }

    /// Keeps the data folder current from the [replica](Self::replica), and starts only once no other
    /// copy is running.
    pub fn standby(mut self) -> Self {
        self.run.standby = true;
        self
    }

    /// Feeds a source, or its stream, from a file, a folder or a URL. Call it again to add a file.
    pub fn input(mut self, name: &str, path: impl Into<PathBuf>) -> Self {
        self.run.input.entry(name.into()).or_default().push(path.into());
        self
    }

    /// Takes a source's rows from its last [`input`](Self::input) from this event time on, and the
    /// earlier ones from the others.
    pub fn cut_over(mut self, name: &str, time: Timestamp) -> Self {
        self.run.cut_over.insert(name.into(), time.to_string());
        self
    }

    /// Writes a stream to a file, a URL, or parts such as `out/{date}/part-{n}.jsonl.gz`.
    pub fn output(mut self, stream: &str, path: impl Into<PathBuf>) -> Self {
        self.run.output.insert(stream.into(), path.into());
        self
    }

    /// Ends a part of a rolling output at this many bytes, before compression. The default is 64 MiB.
    pub fn roll_size(mut self, bytes: u64) -> Self {
        self.run.roll_size = Some(ByteSize(bytes));
        self
    }

    /// Ends a part of a rolling output this long after its first row. The default is a minute.
    pub fn roll_age(mut self, age: Duration) -> Self {
        self.run.roll_age = Some(age);
        self
    }

    /// Whether CSV and TSV output has `'` before text that a spreadsheet would run as a formula. It
    /// does by default; `false` writes the exact bytes.
    pub fn escape_formulas(mut self, escapes: bool) -> Self {
        self.run.escape_formulas = Some(escapes);
        self
    }

    /// Loads the rows of a file or a URL into an external or joined state.
    pub fn table(mut self, state: &str, path: impl Into<PathBuf>) -> Self {
        self.run.table.insert(state.into(), path.into());
        self
    }

    /// Writes rows that fail to this file, and goes on. Without it, one stops the pipeline.
    pub fn dead_letter(mut self, path: impl Into<PathBuf>) -> Self {
        self.run.dead_letter = Some(path.into());
        self
    }

    /// Reads no input, and gives each dead letter in this file to the computation that failed on it,
    /// once. The pipeline then ends. It is the command `replay`.
    pub fn replay(mut self, dead_letters: impl Into<PathBuf>) -> Self {
        self.run.replay = Some(dead_letters.into());
        self
    }

    /// Waits for files to grow, and for new ones, until the shutdown.
    pub fn follow(mut self) -> Self {
        self.run.follow = true;
        self
    }

    /// Ends once the input that there is now has been read. Event time stays where that leaves it,
    /// and timers that are not due wait for a later run.
    pub fn until_caught_up(mut self) -> Self {
        self.run.until_caught_up = true;
        self
    }

    /// Ends event time for good at the end of input, in a data folder that has followed or caught up.
    pub fn finish(mut self) -> Self {
        self.run.finish = true;
        self
    }

    /// Decides about an input file that may or may not have been read, which otherwise stops the
    /// pipeline. It answers one start: left on, it has no effect.
    pub fn if_unsure(mut self, answer: IfUnsure) -> Self {
        self.run.if_unsure = Some(answer);
        self
    }

    /// Lets a source or a stream go on, though its history does not match the data folder's. Rows
    /// may then be missing or repeated. It answers one start: left on, it has no effect.
    pub fn resync(mut self, name: &str) -> Self {
        self.run.resync.push(name.into());
        self
    }

    /// Jumps the clock to the next timer whenever the input has ended and nothing else is left to do.
    pub fn fast_forward(mut self) -> Self {
        self.run.fast_forward = true;
        self
    }

    /// Rehearses a stream: the rows of files are taken as they come, so those that are further out
    /// of order than `out_of_orderness` may be late.
    pub fn as_live(mut self) -> Self {
        self.run.as_live = true;
        self
    }

    /// The time zone of input times that have no offset: an IANA name, or an offset such as `+02:00`.
    /// The default is UTC, and a field's own `zone` wins.
    pub fn zone(mut self, name: impl Into<String>) -> Self {
        self.run.zone = Some(name.into());
        self
    }

    /// How many threads parse rows and run handlers that do not await. With 0, one per core.
    pub fn threads(mut self, count: usize) -> Self {
        self.run.threads = NonZeroUsize::new(count);
        self
    }

    /// Serves health, metrics and the live page at `HOST:PORT`. A bare port is on loopback.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.run.listen = Some(address.into());
        self
    }

    /// The password of the live page, which shows state and rows. Off loopback, the page is closed
    /// without one.
    pub fn listen_token(mut self, token: impl Into<String>) -> Self {
        self.run.listen_token = Some(token.into().into());
        self
    }

    /// How long something must hold the pipeline back to be a [`Holdup`](crate::Holdup). The default
    /// is ten seconds.
    pub fn stuck_after(mut self, time: Duration) -> Self {
        self.run.stuck_after = Some(time);
        self
    }

    /// Applies the settings file's `[profile.NAME]` over the rest of it.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.layers.profile = Some(name.into());
        self
    }

    /// Sets one key of the configuration, over the file and the environment.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.layers.set.push((key.into(), value.into()));
        self
    }
}

/// URLs and the values of [`set`](Options::set) are left out, as they may hold secrets.
impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let RunOptions { data_dir, input, output, follow, .. } = &self.run;
        f.debug_struct("Options")
            .field("data_dir", data_dir)
            .field("inputs", &input.keys())
            .field("outputs", &output.keys())
            .field("follow", follow)
            .finish_non_exhaustive()
    }
}
