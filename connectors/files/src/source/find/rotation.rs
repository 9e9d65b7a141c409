//! The names that rotation gives a log: `app.log.1`, `app.log-20240131`, `app.log.2.gz`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Also those that cannot be read, so that such a part of a log is refused and not skipped.
const PACKED: [&str; 7] = ["gz", "gzip", "zst", "zstd", "xz", "bz2", "lz4"];
/// A shorter number is a date only after a dot, where it may also be a count.
const DATE_DIGITS: usize = 8;

/// The name that a compressed file had before it was compressed.
pub fn unpacked(name: &OsStr) -> Option<&OsStr> {
    let name = Path::new(name);
    let extension = name.extension()?;
    PACKED.iter().any(|packed| extension.eq_ignore_ascii_case(packed)).then(|| name.file_stem())?
}

/// The name that a log has while it is written: `name`, if rotation has not changed that.
pub fn live_name(name: &OsStr) -> &OsStr {
    let name = unpacked(name).unwrap_or(name).as_bytes();
    let is_separator = |byte: &u8| b".-_".contains(byte);
    let tail = name.iter().rev().take_while(|byte| byte.is_ascii_digit() || is_separator(byte));
    let is_suffix = |suffix: &[u8]| match suffix {
        [b'.', count @ ..] if count.iter().all(u8::is_ascii_digit) => !count.is_empty(),
        [first, date @ ..] if is_separator(first) => {
            date.iter().take(4).all(u8::is_ascii_digit)
                && date.iter().filter(|byte| byte.is_ascii_digit()).count() >= DATE_DIGITS
        }
        _ => false,
    };
    let end = ((name.len() - tail.count()).max(1)..name.len()).find(|&at| is_suffix(&name[at..]));
    OsStr::from_bytes(&name[..end.unwrap_or(name.len())])
}

pub fn name_of(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

/// Where the log that `path` is a rotated or compressed part of is written.
pub fn live_path(path: &Path) -> Option<PathBuf> {
    let name = name_of(path);
    Some(live_name(name)).filter(|live| *live != name).map(|live| path.with_file_name(live))
}

/// As [`live_path`], and also for a count or a date before the extension, as in `app.1.log`.
/// Many files that are no logs have such names, so this alone never makes a file an input.
pub fn likely_live_path(path: &Path) -> Option<PathBuf> {
    let plain = live_path(path);
    let name = Path::new(name_of(plain.as_deref().unwrap_or(path)));
    let inner = name.file_stem().zip(name.extension()).and_then(|(stem, extension)| {
        let live = Some(live_name(stem)).filter(|live| *live != stem)?;
        Some(path.with_file_name(live).with_added_extension(extension))
    });
    inner.or(plain)
}

/// Whether two files may be parts of one log, by their names.
pub fn is_same_log(a: &Path, b: &Path) -> bool {
    let is_part_of = |part: &Path, live: &Path| {
        likely_live_path(part).is_some_and(|path| name_of(&path) == name_of(live))
    };
    live_name(name_of(a)) == live_name(name_of(b)) || is_part_of(a, b) || is_part_of(b, a)
}

/// The `2` of `app.log.2.gz`, which is older than `app.log.1`.
pub fn count(path: &Path) -> u64 {
    let name = name_of(path);
    let suffix = Path::new(unpacked(name).unwrap_or(name)).extension().and_then(OsStr::to_str);
    suffix
        .filter(|count| count.len() < DATE_DIGITS)
        .and_then(|count| count.parse().ok())
        .unwrap_or(0)
}
