//! Parses each input file on a thread of its own, a step ahead of the circuit.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::iter::Peekable;
use std::mem;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, IntoIter};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use dbsp::utils::Tup2;
use dbsp::{DBData, IndexedZSetHandle, ZWeight};

pub struct Rows<K, V>(Vec<Tup2<K, Tup2<V, ZWeight>>>);

impl<K, V> Rows<K, V> {
    pub fn push(&mut self, key: K, value: V, weight: ZWeight) {
        self.0.push(Tup2(key, Tup2(value, weight)));
    }
}

/// One file's share of a step.
struct Chunk {
    start: u64,
    append: Box<dyn FnOnce() + Send>,
}

pub struct Feeds {
    folder: PathBuf,
    step: u64,
    files: Vec<Peekable<IntoIter<Chunk>>>,
    readers: Vec<JoinHandle<Result<()>>>,
}

impl Feeds {
    pub fn new(folder: &Path, step: NonZeroU64) -> Self {
        Self { folder: folder.into(), step: step.get(), files: Vec::new(), readers: Vec::new() }
    }

    /// Reads a file, or all files of a folder. `parse` adds the rows of a line and gives its event
    /// time. Where it gives none, the line's number stands in.
    pub fn read<K: DBData, V: DBData>(
        &mut self,
        name: &str,
        input: IndexedZSetHandle<K, V>,
        parse: fn(&str, &mut Rows<K, V>) -> Result<Option<u64>>,
    ) -> Result<()> {
        for path in files(self.folder.join(name))? {
            let mut file = BufReader::with_capacity(1 << 18, File::open(path)?);
            let (sender, receiver) = mpsc::sync_channel(0);
            let input = input.clone();
            let step = self.step;
            let send = move |start, mut rows| {
                let input = input.clone();
                let chunk = Chunk { start, append: Box::new(move || input.append(&mut rows)) };
                sender.send(chunk).map_err(|_| anyhow!("the circuit has stopped"))
            };
            self.files.push(receiver.into_iter().peekable());
            self.readers.push(thread::spawn(move || {
                let mut line = String::new();
                let mut rows = Rows(Vec::new());
                let mut number = 0;
                let mut start = 0;
                while file.read_line(&mut line)? > 0 {
                    let earlier = rows.0.len();
                    let position = parse(&line, &mut rows)?.unwrap_or(number);
                    if position >= start + step {
                        let mut next = Vec::with_capacity(earlier + earlier / 8);
                        next.extend(rows.0.drain(earlier..));
                        send(start, mem::replace(&mut rows.0, next))?;
                        start = position - position % step;
                    }
                    number += 1;
                    line.clear();
                }
                send(start, rows.0)
            }));
        }
        Ok(())
    }

    /// Hands the next step's rows to the circuit, and gives the position where that step starts.
    pub fn advance(&mut self) -> Option<u64> {
        let start = self.files.iter_mut().filter_map(|file| Some(file.peek()?.start)).min()?;
        for file in &mut self.files {
            if let Some(chunk) = file.next_if(|chunk| chunk.start == start) {
                (chunk.append)();
            }
        }
        Some(start)
    }

    /// Fails if a file was not read to its end.
    pub fn finish(self) -> Result<()> {
        self.readers.into_iter().try_for_each(|reader| reader.join().expect("a reader panicked"))
    }
}

fn files(path: PathBuf) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect()
}
