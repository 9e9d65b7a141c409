//! What one `--input` names: a file, a folder or a glob.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use flow_core::Result;
use flow_core::error::Place;
use glob::Pattern;

use super::rotation::{live_name, live_path};

pub struct Input {
    /// As it was typed.
    pub given: PathBuf,
    /// The path up to its first wildcard, made absolute.
    pub root: PathBuf,
    /// Each part after that.
    pattern: Vec<Pattern>,
}

/// How an input comes to have a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// By its very path.
    Named,
    /// In a folder, or by a glob.
    Listed,
    /// It does not, but has the log that this is a rotated part of.
    Rotated,
    /// It does not, but had it before it was renamed.
    Aside,
}

type Visit<'v> = &'v mut dyn FnMut(PathBuf, &Metadata, Role);

/// Names that mark a file as unfinished, or as no data.
fn is_hidden(name: &[u8]) -> bool {
    matches!(name, [b'.' | b'_', ..] | [.., b'~']) || name.ends_with(b".tmp")
}

fn matches(part: &Pattern, name: &OsStr) -> bool {
    (!is_hidden(name.as_bytes()) || is_hidden(part.as_str().as_bytes()))
        && part.matches(&name.to_string_lossy())
}

/// What is deleted while it is looked at was not there.
fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// In the order of their names.
fn entries(folder: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> Result<Vec<Entry>> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let mut found = Vec::new();
    for entry in
        unless_missing(fs::read_dir(folder)).at(|| cannot_read(folder))?.into_iter().flatten()
    {
        let entry = entry.at(|| cannot_read(folder))?;
        if !is_wanted(&entry.file_name()) {
            continue;
        }
        let path = entry.path();
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        let metadata = if is_link { fs::metadata(&path) } else { entry.metadata() };
        if let Some(metadata) = unless_missing(metadata).at(|| cannot_read(&path))? {
            found.push(Entry { path, metadata, is_link });
        }
    }
    found.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    Ok(found)
}

struct Entry {
    path: PathBuf,
    /// Of a link, its target's.
    metadata: Metadata,
    is_link: bool,
}

/// A file can be readable in a folder that is not.
fn is_closed(folder: &Path) -> bool {
    fs::read_dir(folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// The visible files that are directly in a folder.
pub fn files_in(folder: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
    if is_closed(folder) {
        return Ok(Vec::new());
    }
    let entries = entries(folder, |name| !is_hidden(name.as_bytes()))?.into_iter();
    Ok(entries
        .filter(|entry| entry.metadata.is_file())
        .map(|entry| (entry.path, entry.metadata))
        .collect())
}

/// The visible files of a folder and of those in it.
fn walk(folder: &Path, visit: Visit<'_>) -> Result {
    for Entry { path, metadata, is_link } in entries(folder, |name| !is_hidden(name.as_bytes()))? {
        if metadata.is_file() {
            visit(path, &metadata, Role::Listed);
        } else if metadata.is_dir() && !is_link {
            walk(&path, visit)?;
        }
    }
    Ok(())
}

/// Visits the files below `folder` that match the rest of a glob, and the rotated parts of such files.
fn search(folder: &Path, pattern: &[Pattern], visit: Visit<'_>) -> Result {
    let [part, rest @ ..] = pattern else { return walk(folder, visit) };
    if part.as_str() == "**" {
        search(folder, rest, visit)?;
        for inner in entries(folder, |name| !rest.is_empty() && !is_hidden(name.as_bytes()))? {
            if inner.metadata.is_dir() && !inner.is_link {
                search(&inner.path, pattern, visit)?;
            }
        }
        return Ok(());
    }
    let is_wanted = |name: &OsStr| matches(part, name) || matches(part, live_name(name));
    for Entry { path, metadata, .. } in entries(folder, is_wanted)? {
        let is_match = path.file_name().is_some_and(|name| matches(part, name));
        if metadata.is_dir() && is_match {
            search(&path, rest, visit)?;
        } else if metadata.is_file() && rest.is_empty() {
            visit(path, &metadata, if is_match { Role::Listed } else { Role::Rotated });
        }
    }
    Ok(())
}

/// Whether a path, or a folder above it, has the pattern's parts.
fn fits(pattern: &[Pattern], names: &[&OsStr]) -> bool {
    match (pattern, names) {
        ([], _) => true,
        ([any, rest @ ..], _) if any.as_str() == "**" => {
            (0..=names.len()).any(|skipped| fits(rest, &names[skipped..]))
        }
        ([part, rest @ ..], [name, names @ ..]) => matches(part, name) && fits(rest, names),
        (_, []) => false,
    }
}

impl Input {
    /// A path that exists is no glob, whatever is in its name.
    pub fn new(given: &Path) -> Result<Self> {
        let is_wild = |part: &OsStr| part.as_bytes().iter().any(|byte| b"*?[".contains(byte));
        let is_there = |path: &&Path| path.exists() || path.as_os_str().is_empty();
        let existing = given.ancestors().find(is_there).map_or(0, |path| path.iter().count());
        let fixed =
            existing + given.iter().skip(existing).take_while(|part| !is_wild(part)).count();

        let part = |part: &OsStr| {
            Pattern::new(&part.to_string_lossy()).map_err(|error| {
                format!("{} is no file, and no glob: {}", given.display(), error.msg)
            })
        };
        let root = Path::new(".").join(PathBuf::from_iter(given.iter().take(fixed)));
        Ok(Self {
            given: given.to_owned(),
            root: std::path::absolute(root)?,
            pattern: given.iter().skip(fixed).map(part).collect::<Result<_, _>>()?,
        })
    }

    /// For the key of an object, of a folder of them, or a glob. Its root is no absolute path.
    pub fn of_key(key: &str) -> Result<Self> {
        let fixed = key.split('/').take_while(|part| !part.contains(['*', '?', '['])).count();
        let part =
            |part| Pattern::new(part).map_err(|error| format!("it is no glob: {}", error.msg));
        Ok(Self {
            given: key.into(),
            root: key.split('/').take(fixed).collect(),
            pattern: key.split('/').skip(fixed).map(part).collect::<Result<_, _>>()?,
        })
    }

    pub fn has_key(&self, key: &str) -> bool {
        let Ok(rest) = Path::new(key).strip_prefix(&self.root) else { return false };
        let is_asked_for = |name: &OsStr| self.pattern.iter().any(|part| matches(part, name));
        fits(&self.pattern, &Vec::from_iter(rest))
            && rest.iter().all(|name| !is_hidden(name.as_bytes()) || is_asked_for(name))
    }

    pub fn is_glob(&self) -> bool {
        !self.pattern.is_empty()
    }

    /// Whether it would have a file at this absolute path, in any role.
    pub fn covers(&self, path: &Path) -> bool {
        let has = |path: &Path| {
            path.strip_prefix(&self.root)
                .is_ok_and(|rest| fits(&self.pattern, &Vec::from_iter(rest)))
        };
        has(path) || live_path(path).is_some_and(|live| has(&live))
    }

    /// Visits the files that it has now.
    pub fn list(&self, visit: Visit<'_>) -> Result {
        let metadata = unless_missing(fs::metadata(&self.root))
            .at(|| format!("cannot read {}", self.given.display()))?;
        if self.is_glob() || metadata.as_ref().is_some_and(Metadata::is_dir) {
            return search(&self.root, &self.pattern, visit);
        }
        if let Some(metadata) = metadata.filter(Metadata::is_file) {
            visit(self.root.clone(), &metadata, Role::Named);
        }
        let Some((folder, live)) = self.root.parent().zip(self.root.file_name()) else {
            return Ok(());
        };
        if is_closed(folder) {
            return Ok(());
        }
        for entry in entries(folder, |name| name != live && live_name(name) == live)? {
            if entry.metadata.is_file() {
                visit(entry.path, &entry.metadata, Role::Rotated);
            }
        }
        Ok(())
    }
}
