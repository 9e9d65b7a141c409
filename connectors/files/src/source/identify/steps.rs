//! Files are matched in turn: by inode; by content, where [kinship](super::matching) allows; as the
//! copy that rotation makes before it truncates a log. What is left is in doubt, or new.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flow_core::Result;
use flow_formats::FileFormat;

use super::class::{FileClass, Identified};
use super::doubts::{Doubt, Doubts, Verdict};
use super::matching::{Lost, Match};
use super::prefixes::Prefixes;
use crate::position::Position;
use crate::source::checkpoint::shown;
use crate::source::find::{Found, Identity, Input, Role, files_in, is_same_log, name_of, unpacked};
use crate::source::probe::{Likeness, Probe};
use crate::source::tracked::Tracked;

/// How much of a copy is compared while it is still being written.
const SAMPLE: u64 = 64 << 10;
/// How much later than the last row that was read a copy without that row can be dated.
const COPY_SLACK_NANOS: u64 = 1_000_000_000;

pub struct Look<'a> {
    pub known: &'a [Tracked],
    pub inputs: &'a [Input],
    /// By input. See [`Notes::rotated_before`](crate::source::checkpoint::Notes::rotated_before).
    pub rotated_before: &'a [Option<u64>],
    pub probe: &'a Probe,
    /// How long after its last write a copy is waited on to be followed by a truncation.
    pub copy_patience: Duration,
}

/// A file that has taken a known one's path, and does not begin with what was read.
enum Successor {
    New,
    /// It has no rows by which to tell.
    Empty,
    /// It may be the known one, edited.
    Doubtful,
}

struct Identifier<'a> {
    look: Look<'a>,
    files: &'a [Found],
    /// `New` until more is known.
    classes: Vec<FileClass>,
    by_path: HashMap<&'a Path, usize>,
    lost: HashMap<usize, Lost>,
    disputed: HashSet<usize>,
    /// The files that no input has, by folder and by inode.
    beside: HashMap<PathBuf, HashMap<Identity, Found>>,
}

/// `is_twin` says what an earlier look found, to save comparing two files again.
pub fn identify(
    look: Look<'_>,
    files: &[Found],
    is_twin: impl Fn(&Found) -> bool,
    doubts: &mut Doubts,
) -> Result<Identified> {
    let mut identifier = Identifier {
        look,
        files,
        classes: vec![FileClass::New; files.len()],
        by_path: files.iter().map(|file| file.path.as_path()).zip(0..).collect(),
        lost: HashMap::new(),
        disputed: HashSet::new(),
        beside: HashMap::new(),
    };
    identifier.match_inodes()?;
    identifier.hold_copies_back(is_twin, doubts)?;
    identifier.find_renamed()?;
    let unsure = identifier.match_content()?;
    identifier.match_copies()?;
    identifier.raise_doubts(unsure, doubts)?;
    identifier.finish()
}

impl<'a> Identifier<'a> {
    fn undecided(&self) -> Vec<(usize, &'a Found)> {
        self.files
            .iter()
            .enumerate()
            .filter(|(index, _)| self.classes[*index] == FileClass::New)
            .collect()
    }

    fn claim(&mut self, index: usize, known: usize, position: Position) {
        self.classes[index] = FileClass::Known(known, position);
        self.lost.remove(&known);
    }

    fn find(&self, found: &Found, known: usize) -> Result<Option<Position>> {
        let Tracked { format, checkpoint, .. } = &self.look.known[known];
        Ok(self.look.probe.find(found, *format, checkpoint)?)
    }

    fn lose(&mut self, known: usize, path: &Path) {
        self.lost.insert(known, Lost::new(path, self.look.inputs));
    }

    /// A file that has its inode and still begins with what was read is the same, under any name.
    fn match_inodes(&mut self) -> Result {
        let known = self.look.known;
        let mut by_inode = HashMap::<_, Vec<usize>>::with_capacity(known.len());
        for (index, file) in known.iter().enumerate() {
            if let Some(Identity { inode, born }) =
                file.checkpoint.notes.stat.map(|stat| stat.identity)
            {
                by_inode
                    .entry((inode, born, (inode == 0).then(|| file.checkpoint.path())))
                    .or_default()
                    .push(index);
            }
        }
        let mut is_placed = vec![false; known.len()];
        for (index, found) in self.files.iter().enumerate() {
            let Identity { inode, born } = found.stat.identity;
            let owners = by_inode.get(&(inode, born, (inode == 0).then_some(found.path.as_path())));
            let owners = owners.into_iter().flatten().copied().filter(|&owner| !is_placed[owner]);
            // Checkpoints are committed one by one, so after a kill several may have one inode.
            let mut owners = Vec::from_iter(owners);
            owners.sort_by_key(|&owner| {
                let checkpoint = &known[owner].checkpoint;
                let modified = checkpoint.notes.stat.map(|stat| stat.modified);
                Reverse((
                    checkpoint.has_rows(),
                    !checkpoint.notes.is_gone,
                    checkpoint.path() == found.path,
                    modified,
                ))
            });
            let mut rewritten = None;
            for owner in owners {
                let is_unchanged = known[owner].is_unchanged_in(found)?;
                // Without a time of birth, the inode may be a deleted file's.
                if born == 0
                    && !is_unchanged
                    && !is_same_log(known[owner].checkpoint.path(), &found.path)
                {
                    continue;
                }
                let Some(position) = self.position_in(found, owner, is_unchanged)? else {
                    rewritten.get_or_insert(owner);
                    continue;
                };
                is_placed[owner] = true;
                self.claim(index, owner, position);
                break;
            }
            if let Some(owner) = rewritten {
                is_placed[owner] = true;
                self.lose(owner, &found.path);
            }
        }
        for (index, file) in known.iter().enumerate().filter(|(index, _)| !is_placed[*index]) {
            self.lose(index, file.checkpoint.path());
        }
        Ok(())
    }

    /// Where a known file goes on in the file that has its inode, if it does.
    fn position_in(
        &self,
        found: &Found,
        known: usize,
        is_unchanged: bool,
    ) -> Result<Option<Position>> {
        let Tracked { format, checkpoint, .. } = &self.look.known[known];
        if checkpoint.has_rows() {
            return if is_unchanged {
                Ok(Some(checkpoint.position))
            } else {
                self.find(found, known)
            };
        }
        // What has come to be in an archive may have been read elsewhere.
        let is_same = is_unchanged || checkpoint.path() == found.path && !found.is_archive();
        Ok((is_same && *format == FileFormat::of(&found.path)).then_some(checkpoint.position))
    }

    /// The live log that a rotated part may have been copied from.
    fn original_of(&self, part: &Found) -> Option<usize> {
        let live = *self.by_path.get(part.live.as_deref()?)?;
        let born = self.files[live].stat.identity.born;
        let made = if part.is_packed() { part.stat.modified } else { part.stat.identity.born };
        (born == 0 || made > born).then_some(live)
    }

    /// While a log is copied or compressed, its rows are in two files.
    fn hold_copies_back(
        &mut self,
        is_twin: impl Fn(&Found) -> bool,
        doubts: &mut Doubts,
    ) -> Result {
        let Look { probe, rotated_before, copy_patience, .. } = self.look;
        for (index, found) in self.undecided() {
            let is_extra = found.role == Role::Rotated;
            let is_fresh = found.stat.was_written_within(copy_patience);
            let most = if is_fresh { SAMPLE } else { u64::MAX };
            let twin = unpacked(name_of(&found.path)).map(|name| found.path.with_file_name(name));
            let twin = twin.and_then(|twin| self.by_path.get(twin.as_path()).copied());
            let is_copy_of = |original: Option<usize>| {
                original.map_or(Ok(false), |at| probe.is_copy(found, &self.files[at], most))
            };

            self.classes[index] = match rotated_before[found.input] {
                Some(before) if is_extra && found.stat.modified <= before => FileClass::Earlier,
                None if is_extra => continue,
                _ if found.is_archive() && found.stat.length == 0 => FileClass::Empty,
                _ if twin.is_some() && is_twin(found) => FileClass::Twin,
                _ if is_copy_of(twin)? => {
                    if is_fresh {
                        FileClass::Unsettled
                    } else {
                        FileClass::Twin
                    }
                }
                _ if !is_copy_of(self.original_of(found))? => continue,
                _ if is_fresh => FileClass::Unsettled,
                // An empty log was compressed, and every text begins with that.
                _ if probe.end_of(found)?.offset == 0 => continue,
                _ => {
                    let live = shown(found.live.as_deref().unwrap_or(&found.path));
                    let problem =
                        format!("{} has the lines that {live} begins with", shown(&found.path));
                    match doubts.decide(&found.path, Doubt { problem, may_be_same: true })? {
                        None => FileClass::Unsettled,
                        Some(Verdict::Same) => FileClass::Copy(None, probe.end_of(found)?),
                        Some(Verdict::New) => FileClass::Other,
                    }
                }
            };
        }
        Ok(())
    }

    fn files_beside(&mut self, path: &Path) -> Result<&HashMap<Identity, Found>> {
        let folder = path.parent().unwrap_or(path);
        if !self.beside.contains_key(folder) {
            let is_input = |path: &Path| {
                self.by_path
                    .get(path)
                    .is_some_and(|&index| self.classes[index] != FileClass::Earlier)
            };
            let others = files_in(folder)?.into_iter().filter(|(path, _)| !is_input(path));
            let others = others.map(|(path, metadata)| Found::new(path, &metadata, Role::Aside, 0));
            let others = others.map(|found| (found.stat.identity, found)).collect();
            self.beside.insert(folder.to_owned(), others);
        }
        Ok(&self.beside[folder])
    }

    /// Looks for each lost file beside its old name: its inode, or a copy if that was truncated.
    fn find_renamed(&mut self) -> Result {
        for known in Vec::from_iter(self.lost.keys().copied()) {
            let file = &self.look.known[known];
            let lost = &self.lost[&known];
            if !lost.is_covered || file.checkpoint.notes.is_gone || !file.checkpoint.has_rows() {
                continue;
            }
            let path = lost.path.clone();
            let is_rewritten = lost.is_rewritten(&file.checkpoint);
            let beside = self.files_beside(&path)?;
            let renamed = file.checkpoint.notes.stat.and_then(|stat| beside.get(&stat.identity));
            let copies = is_rewritten.then(|| beside.values()).into_iter().flatten();
            let copies = copies.filter(|copy| copy.path.file_prefix() == path.file_prefix());
            let mut candidates = Vec::from_iter(renamed.into_iter().chain(copies).cloned());
            candidates.sort_by_key(|found| Reverse(found.stat.modified));
            for found in candidates {
                if file.is_unchanged_in(&found)? || self.find(&found, known)?.is_some() {
                    self.lost.entry(known).and_modify(|lost| lost.aside = Some(found));
                    break;
                }
            }
        }
        Ok(())
    }

    /// Returns the files that may be a lost one, each with that.
    fn match_content(&mut self) -> Result<HashMap<usize, (usize, Match)>> {
        let mut prefixes = Prefixes::default();
        let mut unsure = HashMap::new();
        let undecided = self.undecided();
        if undecided.is_empty() {
            return Ok(unsure);
        }
        let known = self.look.known;
        for index in (0..known.len()).filter(|index| self.lost.contains_key(index)) {
            if known[index].checkpoint.has_rows() {
                prefixes.insert(known[index].checkpoint.position, index);
            }
        }
        let mut open = Vec::new();
        for (index, found) in undecided.into_iter().filter(|_| !prefixes.is_empty()) {
            let held = prefixes.held_by(self.look.probe.text(found)?)?;
            match self.closest(&held, found, &[Match::Same, Match::Replaced]) {
                Some((owner, kin)) => {
                    if kin == Match::Replaced {
                        tracing::warn!(
                            "{} begins with the {} that were read from the file that was {}; reading on after them",
                            shown(&found.path),
                            known[owner].checkpoint.extent(),
                            shown(known[owner].checkpoint.path())
                        );
                    }
                    self.claim(index, owner, known[owner].checkpoint.position);
                }
                None => open.push((index, held)),
            }
        }
        // Only now, as a file that has been found raises no doubt about another.
        for (index, held) in open {
            let closest = self.closest(&held, &self.files[index], &[Match::Unsure, Match::Alike]);
            unsure.extend(closest.map(|closest| (index, closest)));
        }
        Ok(unsure)
    }

    /// The first lost file among `held` that is of the first of these kinds that any is of.
    fn closest(&self, held: &[&[usize]], found: &Found, kinds: &[Match]) -> Option<(usize, Match)> {
        let kins = held.iter().copied().flatten().filter_map(|&owner| {
            Some((owner, self.lost.get(&owner)?.kin(&self.look.known[owner].checkpoint, found)))
        });
        kinds.iter().find_map(|kind| kins.clone().find(|(_, kin)| kin == kind))
    }

    /// A log that was copied and truncated goes on in the copy, even if it begins as before.
    fn match_copies(&mut self) -> Result {
        for (index, part) in self.undecided() {
            let Some(live) = self.original_of(part) else { continue };
            if let FileClass::Known(known, _) = self.classes[live]
                && self.look.known[known].checkpoint.has_rows()
            {
                if let Some(position) = self.find(part, known)? {
                    self.classes[live] = FileClass::New;
                    self.claim(index, known, position);
                    continue;
                }
                if self.find(&self.files[live], known)?.is_none() {
                    self.classes[live] = FileClass::New;
                    self.lose(known, &self.files[live].path);
                }
            }
            if let Some(known) = self.lost_at(&self.files[live].path)
                && let Some(end) = self.end_of_short_copy(part, known)?
            {
                self.classes[index] = FileClass::Copy(Some(known), end);
                self.lost.remove(&known);
            }
        }
        Ok(())
    }

    /// Rows that are written between the copy and the truncation may have been read, and be in no file.
    fn end_of_short_copy(&self, part: &Found, known: usize) -> Result<Option<Position>> {
        let Tracked { format, checkpoint, .. } = &self.look.known[known];
        let is_older = checkpoint
            .notes
            .stat
            .is_some_and(|read| part.stat.modified <= read.modified + COPY_SLACK_NANOS);
        if !is_older
            || !self.lost[&known].is_rewritten(checkpoint)
            || self.look.probe.likeness(part, *format, checkpoint)? != Likeness::SameFirstRow
        {
            return Ok(None);
        }
        Ok(Some(self.look.probe.end_of(part)?)
            .filter(|end| end.offset < checkpoint.position.offset))
    }

    /// The lost file with rows that was last at this path.
    fn lost_at(&self, path: &Path) -> Option<usize> {
        let there = self.lost.iter().filter(|(_, lost)| lost.path == path);
        self.latest(there.map(|(&known, _)| known))
    }

    fn latest(&self, lost: impl Iterator<Item = usize>) -> Option<usize> {
        let checkpoint = |known: &usize| &self.look.known[*known].checkpoint;
        let lost =
            lost.filter(|known| checkpoint(known).has_rows() && !checkpoint(known).notes.is_gone);
        lost.max_by_key(|known| (checkpoint(known).notes.stat.map(|stat| stat.modified), *known))
    }

    fn raise_doubts(
        &mut self,
        unsure: HashMap<usize, (usize, Match)>,
        doubts: &mut Doubts,
    ) -> Result {
        let mut lost_by_path = HashMap::<_, Vec<_>>::new();
        for (&known, lost) in self.lost.iter().filter(|(_, lost)| lost.is_occupied()) {
            lost_by_path.entry(lost.path.clone()).or_default().push(known);
        }
        for (index, found) in self.undecided() {
            let name = shown(&found.path);
            let alike = unsure.get(&index).filter(|(known, _)| self.lost.contains_key(known));
            let there = lost_by_path.get(&found.path).into_iter().flatten().copied();
            let (known, doubt) = if let Some(&(known, kin)) = alike {
                let read = self.look.known[known].checkpoint.extent();
                let earlier = match shown(&self.lost[&known].path) {
                    earlier if earlier == name => "an earlier file of that name".to_owned(),
                    earlier => earlier,
                };
                let problem =
                    format!("{name} begins with the {read} that were read from {earlier}");
                if kin == Match::Alike {
                    tracing::warn!(
                        "{problem}, which is gone; it is taken for another file, and read whole"
                    );
                    continue;
                }
                (known, Doubt { problem, may_be_same: true })
            } else if let Some(known) =
                self.latest(there.filter(|known| self.lost.contains_key(known)))
            {
                match self.successor(found, known)? {
                    Successor::New => continue,
                    Successor::Empty => {
                        self.classes[index] = FileClass::Empty;
                        if self.lost[&known].aside.is_none() {
                            self.disputed.insert(known);
                        }
                        continue;
                    }
                    Successor::Doubtful => {}
                }
                let read = self.look.known[known].checkpoint.extent();
                let problem =
                    format!("{name} no longer begins with the {read} that were read from it");
                (known, Doubt { problem, may_be_same: false })
            } else {
                continue;
            };

            // Its copy may be what settles it.
            let awaits_copy = self.files.iter().zip(&self.classes).any(|(part, class)| {
                *class == FileClass::Unsettled && part.live.as_ref() == Some(&found.path)
            });
            match if awaits_copy { None } else { doubts.decide(&found.path, doubt)? } {
                Some(Verdict::New) => {}
                Some(Verdict::Same) => {
                    self.claim(index, known, self.look.known[known].checkpoint.position)
                }
                None => {
                    self.classes[index] = FileClass::Unsettled;
                    self.disputed.insert(known);
                }
            }
        }
        Ok(())
    }

    fn successor(&self, found: &Found, known: usize) -> Result<Successor> {
        let file = &self.look.known[known];
        let lost = &self.lost[&known];
        let is_at_hand = lost.aside.is_some() || file.is_open_and_intact()?;
        if lost.is_rewritten(&file.checkpoint) && !is_at_hand {
            return Ok(Successor::Doubtful);
        }
        Ok(match self.look.probe.likeness(found, file.format, &file.checkpoint)? {
            Likeness::NoRows => Successor::Empty,
            Likeness::Unlike if file.checkpoint.notes.is_read || is_at_hand => Successor::New,
            _ => Successor::Doubtful,
        })
    }

    fn finish(mut self) -> Result<Identified> {
        let mut files = Vec::from_iter(self.files.iter().cloned().zip(self.classes));
        let is_aside =
            |known: &usize, lost: &mut Lost| lost.aside.is_some() && !self.disputed.contains(known);
        for (known, lost) in self.lost.extract_if(is_aside) {
            let class = FileClass::Known(known, self.look.known[known].checkpoint.position);
            files.extend(lost.aside.map(|found| (found, class)));
        }
        Ok(Identified { files, lost: self.lost, disputed: self.disputed })
    }
}
