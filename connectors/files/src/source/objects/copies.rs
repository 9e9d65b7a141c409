//! The copies of the objects that are being read, or soon will be.

use std::fs::File;
use std::sync::Arc;
use std::thread::JoinHandle;

use flow_connector_api::objects::{Listed, Objects, Waiting};
use flow_core::Result;

/// Past either of these, the copy that was used longest ago goes, and is fetched again if need be.
const MOST_COPIES: usize = 128;
const MOST_BYTES: u64 = 4 << 30;
/// How many are fetched ahead of their turn, unless they have this size.
const AHEAD: usize = 8;
const AHEAD_BYTES: u64 = 256 << 20;

pub struct Copies {
    pub objects: Waiting,
    /// From the one that was used longest ago.
    held: Vec<(Listed, Copy)>,
}

enum Copy {
    Arriving(JoinHandle<Result<Option<File>>>),
    Whole(Arc<File>),
}

impl Copies {
    pub fn new(objects: Waiting) -> Self {
        Self { objects, held: Vec::new() }
    }

    pub fn has(&self, object: &Listed) -> bool {
        self.held.iter().any(|(held, _)| held == object)
    }

    pub fn release(&mut self, key: &str) {
        self.held.retain(|(held, _)| held.key != key);
    }

    fn fetch(&mut self, object: &Listed) -> Result {
        if !self.has(object) {
            let objects = self.objects.clone();
            let own = object.clone();
            let thread = std::thread::Builder::new()
                .name("flow-download".into())
                .spawn(move || objects.download(&own))?;
            self.held.push((object.clone(), Copy::Arriving(thread)));
        }
        Ok(())
    }

    /// `None` if that version is gone. `next` are those whose turns are likely to follow.
    pub fn get<'l>(
        &mut self,
        object: &Listed,
        next: impl Iterator<Item = &'l Listed>,
    ) -> Result<Option<Arc<File>>> {
        self.fetch(object)?;
        let Some(index) = self.held.iter().position(|(held, _)| held == object) else {
            return Ok(None);
        };
        let file = match self.held.remove(index).1 {
            Copy::Arriving(thread) => {
                thread.join().map_err(|_| "a download has panicked")??.map(Arc::new)
            }
            Copy::Whole(file) => Some(file),
        };
        let mut bytes = 0;
        for next in next.take(AHEAD) {
            if bytes < AHEAD_BYTES {
                self.fetch(next)?;
            }
            bytes += next.size;
        }
        self.held.extend(file.clone().map(|file| (object.clone(), Copy::Whole(file))));
        let is_whole = |(_, copy): &(Listed, Copy)| matches!(copy, Copy::Whole(_));
        while self.held.len() > MOST_COPIES
            || self.held.iter().map(|(held, _)| held.size).sum::<u64>() > MOST_BYTES
        {
            let Some(oldest) = self.held[..self.held.len() - 1].iter().position(is_whole) else {
                break;
            };
            self.held.remove(oldest);
        }
        Ok(file)
    }
}
