//! Whether a file that begins with what was read from another is that one. Content alone never says.

use std::fs;
use std::path::{Path, PathBuf};

use flow_formats::Compression;

use crate::source::checkpoint::FileCheckpoint;
use crate::source::find::{Found, Input, Role, Stat, is_same_log, live_path, name_of};

#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    Same,
    /// The same, but the user is told.
    Replaced,
    Unsure,
    /// Another, but the user is told.
    Alike,
    Other,
}

/// A file that was read, and was not found by its inode with its content.
pub struct Lost {
    /// Where its inode is now, or else where it was last seen.
    pub path: PathBuf,
    /// What is at that path now.
    occupant: Option<Stat>,
    /// Whether an input would have a file at that path.
    pub is_covered: bool,
    /// It was renamed to something beside that path which no input has.
    pub aside: Option<Found>,
}

impl Lost {
    pub fn new(path: &Path, inputs: &[Input]) -> Self {
        Self {
            path: path.to_owned(),
            occupant: fs::metadata(path).ok().map(|metadata| Stat::of(&metadata)),
            is_covered: inputs.iter().any(|input| input.covers(path)),
            aside: None,
        }
    }

    pub fn is_occupied(&self) -> bool {
        self.occupant.is_some()
    }

    /// Whether its inode is in place, with other content. Format 1 kept no inodes.
    pub fn is_rewritten(&self, checkpoint: &FileCheckpoint) -> bool {
        let has_inode =
            |now: Stat| checkpoint.notes.stat.is_none_or(|then| then.identity == now.identity);
        self.is_covered && self.occupant.is_some_and(has_inode)
    }

    /// What `found` is, given that it holds the checkpoint.
    pub fn kin(&self, checkpoint: &FileCheckpoint, found: &Found) -> Match {
        let then = checkpoint.notes.stat;
        let is_format_1 = then.is_none();
        let is_in_place = found.path == self.path;
        let is_elsewhere_too = self.is_occupied() && !is_in_place && !self.is_covered;
        let has_moved_out = !self.is_occupied() && !self.is_covered;
        let is_beside = found.path.parent() == self.path.parent();
        let has_name = name_of(&found.path) == name_of(&self.path);
        let is_part =
            !has_name && is_same_log(&found.path, &self.path) && (is_beside || has_moved_out);
        let was_packed_since =
            is_part && found.is_packed() && Compression::of(&self.path).is_none();
        let has_length = then.is_some_and(|then| then.length == found.stat.length);
        let has_time = then.is_some_and(|then| then.modified == found.stat.modified);
        let has_inode = then.is_some_and(|then| then.identity == found.stat.identity);

        // Moved to another disk, or restored from a backup.
        if has_time && (has_name && has_length || was_packed_since) && !is_elsewhere_too {
            return Match::Same;
        }
        if checkpoint.notes.is_gone {
            return if has_name && has_length { Match::Alike } else { Match::Other };
        }
        if was_packed_since || is_part && is_format_1 || is_beside && self.is_rewritten(checkpoint)
        {
            return Match::Same;
        }
        // A log that was copied and truncated, and whose inode a later rotation has removed.
        if live_path(&found.path).as_ref() == Some(&self.path) && self.aside.is_none() {
            return Match::Replaced;
        }
        if is_in_place {
            return match found.role {
                _ if self.aside.is_some() => Match::Unsure,
                // An editor has saved a fixed row.
                _ if !checkpoint.notes.is_read => Match::Same,
                Role::Named => Match::Replaced,
                _ => Match::Unsure,
            };
        }
        match (has_name, self.is_occupied()) {
            (true, _) if is_format_1 || has_moved_out && has_length => Match::Same,
            (true, _) => Match::Unsure,
            (false, true) => Match::Other,
            (false, false) if is_format_1 || has_length || has_inode => Match::Unsure,
            (false, false) => Match::Alike,
        }
    }
}
