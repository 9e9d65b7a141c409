//! What a disk may hold after the power is cut.
//!
//! All that was synced is there. Each other change of a file or of a folder's entry is there or
//! not, whatever became of the others, except that a rename is never half done.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use fastrand::Rng;

use crate::shadow::{Entries, Entry};
use crate::{DATA, Shadow};

/// Whether an output's unsynced end may turn to zeros, and a new folder whose parent was not synced
/// may vanish. The engine does not yet recover from either.
const HARSH: bool = true;

const PAGE: usize = 4096;

/// What becomes of a file's unsynced bytes.
#[derive(Clone, Copy, Debug)]
enum Fate {
    Lost,
    Kept,
    CutShort,
    /// The length is kept, and zeros stand for the end.
    Zeros,
    /// Each page is the old or the new one.
    SomePages,
}

/// A name in a folder that leads elsewhere than at the folder's last sync.
struct Change {
    folder: u64,
    name: String,
    now: Option<Entry>,
    /// Before and after. Changes that share one are the two ends of a rename.
    inodes: BTreeSet<u64>,
}

/// One cut, with seeded choices.
pub struct PowerCut<'a> {
    shadow: &'a Shadow,
    random: &'a mut Rng,
    /// By inode, the entries that survive.
    folders: BTreeMap<u64, Entries>,
    choices: Vec<String>,
}

impl<'a> PowerCut<'a> {
    /// Rebuilds the disk, which no process may be using, and returns the choices made, in words.
    pub fn strike(shadow: &'a Shadow, random: &'a mut Rng) -> io::Result<Vec<String>> {
        let mut cut = Self { shadow, random, folders: BTreeMap::new(), choices: Vec::new() };
        let root = Entry { inode: fs::metadata(&shadow.disk)?.ino(), is_folder: true };
        let changes = cut.changes_under(&shadow.disk)?;
        cut.keep_some(changes);
        // The old folders stay until the end, so that the new ones get other inodes.
        let old = shadow.disk.with_extension("old");
        fs::rename(&shadow.disk, &old)?;
        cut.rebuild(root, &shadow.disk)?;
        fs::remove_dir_all(old)?;
        shadow.reset()?;
        Ok(cut.choices)
    }

    fn changes_under(&self, path: &Path) -> io::Result<Vec<Change>> {
        let folder = fs::metadata(path)?.ino();
        let synced = self.shadow.entries(folder);
        let present = self.shadow.list(path)?;
        let mut changes = Vec::new();
        for name in BTreeSet::from_iter(synced.keys().chain(present.keys())) {
            let before = synced.get(name).copied();
            let now = present.get(name).copied();
            if before != now {
                let inodes = before.iter().chain(&now).map(|entry| entry.inode).collect();
                changes.push(Change { folder, name: name.clone(), now, inodes });
            }
            if now.is_some_and(|entry| entry.is_folder) {
                changes.extend(self.changes_under(&path.join(name))?);
            }
        }
        Ok(changes)
    }

    fn keep_some(&mut self, mut changes: Vec<Change>) {
        while let Some(first) = changes.pop() {
            let mut together = vec![first];
            while let Some(index) = changes.iter().position(|change| {
                together.iter().any(|other| !other.inodes.is_disjoint(&change.inodes))
            }) {
                together.push(changes.remove(index));
            }
            let is_new_folder =
                matches!(&together[..], [only] if only.now.is_some_and(|entry| entry.is_folder));
            let is_kept = self.random.bool() || is_new_folder && !HARSH;
            for Change { folder, name, now, .. } in together {
                let action = if now.is_some() { "naming" } else { "removal" };
                let fate = if is_kept { Fate::Kept } else { Fate::Lost };
                self.choices.push(format!("the {action} of {name}: {fate:?}"));
                match now {
                    _ if !is_kept => {}
                    Some(entry) => _ = self.entries(folder).insert(name, entry),
                    None => _ = self.entries(folder).remove(&name),
                }
            }
        }
    }

    fn entries(&mut self, folder: u64) -> &mut Entries {
        self.folders.entry(folder).or_insert_with(|| self.shadow.entries(folder))
    }

    fn rebuild(&mut self, entry: Entry, path: &Path) -> io::Result<()> {
        if !entry.is_folder {
            return fs::write(path, self.surviving_bytes(entry.inode, path)?);
        }
        fs::create_dir(path)?;
        for (name, child) in self.entries(entry.inode).clone() {
            self.rebuild(child, &path.join(name))?;
        }
        Ok(())
    }

    fn surviving_bytes(&mut self, inode: u64, path: &Path) -> io::Result<Vec<u8>> {
        let synced = self.shadow.bytes(inode);
        let written = fs::read(self.shadow.pinned(inode))?;
        if synced == written {
            return Ok(synced);
        }
        let is_output = !path.ancestors().any(|folder| folder.ends_with(DATA));
        let mut fates = vec![Fate::Lost, Fate::Kept, Fate::CutShort];
        if HARSH || !is_output {
            fates.push(Fate::Zeros);
        }
        if !is_output {
            fates.push(Fate::SomePages);
        }
        let fate = fates[self.random.usize(..fates.len())];
        let bytes = fate.apply(synced, written, self.random);
        self.choices.push(format!("{}: {fate:?}, {} bytes", path.display(), bytes.len()));
        Ok(bytes)
    }
}

impl Fate {
    fn apply(self, synced: Vec<u8>, written: Vec<u8>, random: &mut Rng) -> Vec<u8> {
        let same = synced.iter().zip(&written).take_while(|(old, new)| old == new).count();
        let reached = if random.bool() { same } else { random.usize(same..=written.len()) };
        let mut bytes = synced;
        match self {
            Self::Lost => {}
            Self::Kept => bytes = written,
            Self::CutShort | Self::Zeros => {
                let length = if matches!(self, Self::Zeros) { written.len() } else { reached };
                bytes.resize(bytes.len().max(length), 0);
                bytes[..reached].copy_from_slice(&written[..reached]);
            }
            Self::SomePages => {
                bytes.resize(bytes.len().max(written.len()), 0);
                for (old, new) in bytes.chunks_mut(PAGE).zip(written.chunks(PAGE)) {
                    if random.bool() {
                        old[..new.len()].copy_from_slice(new);
                    }
                }
            }
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every content that the disk has after a cut, over many seeds, given what `act` did to a
    /// disk with the synced file `old`.
    fn outcomes(act: impl Fn(&Shadow) -> io::Result<()>) -> io::Result<BTreeSet<String>> {
        let mut outcomes = BTreeSet::new();
        for seed in 0..64 {
            let sandbox = flow_tests::Sandbox::new("");
            let shadow = Shadow::within(&sandbox.path(""));
            sandbox.write("disk/old", "a");
            shadow.reset()?;
            act(&shadow)?;
            PowerCut::strike(&shadow, &mut Rng::with_seed(seed))?;
            let mut files = Vec::new();
            for name in shadow.list(&shadow.disk)?.keys() {
                files.push(format!("{name}={}", fs::read_to_string(shadow.disk.join(name))?));
            }
            outcomes.insert(files.join(" ").replace('\0', ""));
        }
        Ok(outcomes)
    }

    #[test]
    fn a_synced_file_may_lose_its_unsynced_name() -> io::Result<()> {
        let found = outcomes(|shadow| {
            fs::write(shadow.disk.join("new"), "b")?;
            shadow.keep(&shadow.capture(&shadow.disk.join("new"))?)
        })?;
        assert_eq!(Vec::from_iter(found), ["new=b old=a", "old=a"]);
        Ok(())
    }

    #[test]
    fn a_synced_name_may_lose_its_unsynced_bytes() -> io::Result<()> {
        let found = outcomes(|shadow| {
            fs::write(shadow.disk.join("new"), "b")?;
            fs::rename(shadow.disk.join("new"), shadow.disk.join("old"))?;
            shadow.keep(&shadow.capture(&shadow.disk)?)
        })?;
        assert_eq!(Vec::from_iter(found), ["old=", "old=b"]);
        Ok(())
    }

    #[test]
    fn a_rename_is_whole_or_undone() -> io::Result<()> {
        let found =
            outcomes(|shadow| fs::rename(shadow.disk.join("old"), shadow.disk.join("new")))?;
        assert_eq!(Vec::from_iter(found), ["new=a", "old=a"]);
        Ok(())
    }
}
