//! Which files may get more rows, given that a rotated log goes on in another file.

use std::collections::HashSet;
use std::path::Path;

use flow_formats::{BinaryFormat, Compression};

use super::find::{Input, Role};
use super::tracked::{LogRole, Tracked, Whereabouts, first_path};

/// Where a file is, if it can grow there.
fn live_at(file: &Tracked) -> Option<&Path> {
    let found = file.found().filter(|found| found.grows() && found.role != Role::Aside)?;
    Some(&found.path)
}

/// Where rows that follow those of a file that cannot grow would be written.
fn continued_at(file: &Tracked) -> Option<&Path> {
    let first = Some(first_path(&file.id))
        .filter(|first| Compression::of(first).is_none() && BinaryFormat::of(first).is_none());
    match &file.whereabouts {
        _ if live_at(file).is_some() => None,
        Whereabouts::At(found) => found.live.as_deref().or(first),
        Whereabouts::Missing | Whereabouts::Disputed => first,
        Whereabouts::Outside => None,
    }
}

/// By file.
pub fn roles(files: &[Tracked], inputs: &[Input]) -> Vec<LogRole> {
    let live = HashSet::<_>::from_iter(files.iter().filter_map(live_at));
    let continued = HashSet::<_>::from_iter(files.iter().filter_map(continued_at));
    let named = inputs.iter().filter(|input| !input.is_glob()).map(|input| input.root.as_path());
    let named = HashSet::<_>::from_iter(named);

    let role = |file: &Tracked| match (live_at(file), continued_at(file)) {
        (Some(path), _) => LogRole {
            is_open: true,
            is_named: named.contains(path),
            is_successor: continued.contains(path),
        },
        (None, Some(path)) => {
            let is_named = named.contains(path);
            // In a folder, a file that is gone was most likely a drop that has been cleared away.
            let is_awaited = is_named || file.whereabouts != Whereabouts::Missing;
            LogRole { is_open: is_awaited && !live.contains(path), is_named, is_successor: false }
        }
        (None, None) => LogRole::default(),
    };
    files.iter().map(role).collect()
}
