//! The files that a source knows, kept in step with those that are there.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use flow_core::Result;
use flow_formats::{Compression, FileFormat};

use super::checkpoint::{FileCheckpoint, shown};
use super::find::{Found, Input, Role, Stat, is_same_log, list, live_path, name_of, nanoseconds};
use super::identify::{Answers, Doubts, FileClass, Identified, Look, identify};
use super::logs;
use super::probe::Probe;
use super::tracked::{Tracked, Whereabouts, first_path};
use crate::position::Position;

/// How many files that are gone are remembered, in case they come back.
const MOST_GONE: usize = 1000;

pub struct Known {
    pub inputs: Vec<Input>,
    pub files: Vec<Tracked>,
    pub by_id: HashMap<Arc<str>, usize>,
    /// The files that were found, in the order to read them in, after those that were not.
    pub order: Vec<usize>,
    /// By input. See [`Notes::rotated_before`](super::checkpoint::Notes::rotated_before).
    rotated_before: Vec<Option<u64>>,
    doubts: Doubts,
    copy_patience: Duration,
    twins: HashMap<PathBuf, Stat>,
    /// The last listing, if all of it was settled.
    settled: Option<Vec<Found>>,
}

impl Known {
    pub fn new(inputs: Vec<Input>, answers: Answers, is_following: bool) -> Self {
        let seconds = |following, other| {
            Duration::from_secs_f32(if is_following { following } else { other })
        };
        Self {
            rotated_before: vec![None; inputs.len()],
            inputs,
            files: Vec::new(),
            by_id: HashMap::new(),
            order: Vec::new(),
            doubts: Doubts::new(answers, seconds(2.0, 0.05)),
            copy_patience: seconds(10.0, 2.0),
            twins: HashMap::new(),
            settled: None,
        }
    }

    pub fn restore(&mut self, id: &str, position: &[u8]) {
        // Anything else is a position of another kind of source, which had this name before.
        let Some(checkpoint) = FileCheckpoint::from_bytes(position, first_path(id)) else { return };
        if let Some(before) = checkpoint.notes.rotated_before {
            for (input, own) in self.inputs.iter().zip(&mut self.rotated_before) {
                if input.covers(checkpoint.path()) {
                    *own = Some(own.map_or(before, |own| own.min(before)));
                }
            }
        }
        self.add(Tracked::new(id.into(), first_path(id), checkpoint));
    }

    fn add(&mut self, file: Tracked) -> usize {
        self.by_id.insert(Arc::clone(&file.id), self.files.len());
        self.files.push(file);
        self.files.len() - 1
    }

    pub fn is_settled(&self) -> bool {
        self.settled.is_some()
    }

    pub fn has_found_any(&self, input: usize) -> Result<bool> {
        let mut has_any = self.settled.iter().flatten().any(|found| found.input == input);
        // Its files may all have been listed under another input.
        if !has_any {
            self.inputs[input].list(&mut |_, _, _| has_any = true)?;
        }
        Ok(has_any)
    }

    /// Lists the inputs, and tells each file from the others. Returns whether anything has changed.
    pub fn look(&mut self, probe: &Probe) -> Result<bool> {
        let listing = list(&self.inputs)?;
        let is_suspect = self.order.iter().any(|&index| self.files[index].is_suspect);
        if !is_suspect && self.settled.as_ref() == Some(&listing) {
            return Ok(false);
        }
        self.settled = None;
        self.doubts.begin_look();
        let look = Look {
            known: &self.files,
            inputs: &self.inputs,
            rotated_before: &self.rotated_before,
            probe,
            copy_patience: self.copy_patience,
        };
        let is_twin = |found: &Found| self.twins.get(&found.path) == Some(&found.stat);
        let identified = match identify(look, &listing, is_twin, &mut self.doubts) {
            // Reads fail then, which says nothing of the files.
            _ if probe.context.is_stopping() => return Ok(false),
            Err(error)
                if error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|it| it.kind() == ErrorKind::NotFound) =>
            {
                return Ok(false);
            }
            identified => identified?,
        };
        if identified.files.iter().all(|(_, class)| *class != FileClass::Unsettled) {
            self.settled = Some(listing);
        }
        self.apply(identified);
        let roles = logs::roles(&self.files, &self.inputs);
        for (file, role) in self.files.iter_mut().zip(roles) {
            file.log = role;
        }
        Ok(true)
    }

    fn apply(&mut self, mut identified: Identified) {
        self.draw_line_under_rotated(&mut identified.files);
        self.note_twins(&identified.files);
        let Identified { files, mut lost, disputed } = identified;

        let gone = self.files.iter().filter(|file| file.checkpoint.notes.is_gone).count();
        let mut unread = Vec::from_iter(lost.keys().copied().filter(|&index| {
            let checkpoint = &self.files[index].checkpoint;
            !checkpoint.has_rows() && !checkpoint.notes.is_gone
        }));
        let mut order = Vec::new();
        for (found, class) in files {
            let (known, position) = match class {
                FileClass::Known(known, position) => (Some(known), position),
                FileClass::Copy(known, end) => (known, end),
                FileClass::New | FileClass::Other => {
                    let same =
                        unread.iter().position(|&index| self.files[index].was_unread(&found));
                    (same.map(|same| unread.swap_remove(same)), Position::default())
                }
                FileClass::Earlier | FileClass::Twin | FileClass::Empty | FileClass::Unsettled => {
                    continue;
                }
            };
            let index = known.unwrap_or_else(|| self.add_new(&found, gone));
            lost.remove(&index);
            let rotated_before =
                self.rotated_before[found.input].filter(|_| found.role != Role::Aside);
            let file = &mut self.files[index];
            file.settle(found, position);
            file.edit(|checkpoint| {
                checkpoint.notes.rotated_before =
                    rotated_before.or(checkpoint.notes.rotated_before);
                checkpoint.notes.is_copy |= matches!(class, FileClass::Copy(..));
            });
            order.push(index);
        }

        for (&index, lost) in &lost {
            let is_deleted = !lost.is_occupied() && lost.path.parent().is_some_and(Path::exists);
            self.files[index].lose(match disputed.contains(&index) {
                true => Whereabouts::Disputed,
                false if lost.is_covered || is_deleted => Whereabouts::Missing,
                false => Whereabouts::Outside,
            });
        }
        // A file that is read where it was renamed to has the earlier rows. So has the rest of a
        // log that was rotated away with no new one in its place.
        order.sort_by_key(|&index| {
            let file = &self.files[index];
            file.found().is_some_and(|found| {
                let was_live = live_path(&found.path)
                    .is_some_and(|live| name_of(&live) == name_of(first_path(&file.id)));
                found.role != Role::Aside && !(was_live && found.live.is_none())
            })
        });
        self.order = Vec::from_iter(lost.into_keys());
        self.order.sort_unstable();
        self.order.extend(order);
    }

    fn add_new(&mut self, found: &Found, gone: usize) -> usize {
        // Message ids follow from this name, so that of a forgotten file must not come again.
        let Stat { identity, modified, .. } = found.stat;
        let first = if gone < MOST_GONE / 2 {
            1
        } else if identity.born > 0 {
            identity.born
        } else {
            modified
        };
        let mut ids = (first..).map(|number| format!("{}#{number}", found.path.display()));
        let id = ids.find(|id| !self.by_id.contains_key(id.as_str())).unwrap_or_default();
        self.add(Tracked::new(id.into(), &found.path, FileCheckpoint::at(&found.path)))
    }

    /// The first look at an input leaves out the parts of its logs that were rotated before.
    fn draw_line_under_rotated(&mut self, files: &mut [(Found, FileClass)]) {
        for input in 0..self.inputs.len() {
            if self.rotated_before[input].is_some() {
                continue;
            }
            let is_own = |found: &Found| found.input == input && found.role != Role::Aside;
            let known = |class: &FileClass| {
                if let FileClass::Known(known, _) = class {
                    Some(&self.files[*known])
                } else {
                    None
                }
            };
            let own = || files.iter().filter(|(found, _)| is_own(found));
            let parts = || own().filter(|(found, _)| found.role == Role::Rotated);
            let kept =
                own().filter_map(|(_, class)| known(class)?.checkpoint.notes.rotated_before).min();
            let first_read = parts().filter(|(_, class)| known(class).is_some());
            let first_read =
                first_read.map(|(found, _)| found.stat.modified.saturating_sub(1)).min();
            let last = parts().map(|(found, _)| found.stat.modified).max().unwrap_or(0);
            let before = kept.or(first_read).unwrap_or(last.min(nanoseconds(SystemTime::now())));
            self.rotated_before[input] = Some(before);

            let mut earlier = Vec::new();
            for (found, class) in files.iter_mut().filter(|(found, _)| is_own(found)) {
                if found.role == Role::Rotated && *class == FileClass::New {
                    let is_earlier = found.stat.modified <= before;
                    earlier.extend(is_earlier.then(|| shown(&found.path)));
                    *class = if is_earlier { FileClass::Earlier } else { FileClass::Unsettled };
                    self.settled = self.settled.take().filter(|_| is_earlier);
                }
            }
            if let Some(last) = earlier.last() {
                tracing::info!(
                    "{last} and any older part of its log were rotated before this run, and are not read; a glob that ends in `*` takes them too"
                );
            }
        }
    }

    fn note_twins(&mut self, files: &[(Found, FileClass)]) {
        let twins = files.iter().filter(|(_, class)| *class == FileClass::Twin);
        let twins = HashMap::from_iter(twins.map(|(found, _)| (found.path.clone(), found.stat)));
        for path in twins.keys().filter(|path| !self.twins.contains_key(*path)) {
            tracing::info!(
                "{} is a compressed copy of the file beside it, so only that is read",
                shown(path)
            );
        }
        self.twins = twins;
    }

    /// Drops all but the latest of the files that are gone, and gives their ids.
    pub fn forget(&mut self) -> Vec<String> {
        let mut gone =
            Vec::from_iter(self.files.iter().filter(|file| file.checkpoint.notes.is_gone));
        // With no file at all, the disk may be what is missing.
        let is_mounted = self.files.iter().any(|file| file.found().is_some());
        if gone.len() <= MOST_GONE || !is_mounted {
            return Vec::new();
        }
        gone.sort_by_key(|file| file.checkpoint.notes.stat.map(|stat| stat.modified));
        let dropped: HashSet<_> =
            gone[..gone.len() - MOST_GONE].iter().map(|file| Arc::clone(&file.id)).collect();

        let order =
            Vec::from_iter(self.order.iter().map(|&index| Arc::clone(&self.files[index].id)));
        self.files.retain(|file| !dropped.contains(&file.id));
        self.by_id = self.files.iter().map(|file| Arc::clone(&file.id)).zip(0..).collect();
        self.order = order.iter().filter_map(|id| self.by_id.get(id).copied()).collect();
        dropped.iter().map(|id| id.to_string()).collect()
    }
}

impl Tracked {
    /// Whether this file, of which nothing was read, has become `found` by a rename or by compression.
    fn was_unread(&self, found: &Found) -> bool {
        let has_inode =
            self.checkpoint.notes.stat.is_some_and(|stat| stat.identity == found.stat.identity);
        let path = self.checkpoint.path();
        let is_packed_now = || {
            found.is_packed()
                && Compression::of(path).is_none()
                && path.parent() == found.path.parent()
                && is_same_log(path, &found.path)
        };
        (has_inode || is_packed_now()) && self.format == FileFormat::of(&found.path)
    }
}
