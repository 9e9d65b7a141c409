//! The names of a rolling output's parts.

use std::path::{Path, PathBuf};

use flow_core::jiff;
use flow_core::time::Timestamp;

const NUMBER: &str = "{n}";
const DATE: &str = "{date}";
const DAY_SECONDS: u64 = 86_400;

/// A path with `{n}` in it, and maybe `{date}`.
#[derive(Clone)]
pub struct Template {
    /// The folders before the first placeholder.
    prefix: PathBuf,
    rest: String,
}

/// Days since 1970, in UTC.
pub type Day = u64;

pub fn day_of(time: Timestamp) -> Day {
    time.as_secs() / DAY_SECONDS
}

/// Each `{word}` or `{word:...}`. Other braces are part of a name.
fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('{').filter_map(|(start, _)| {
        let end = start + text[start..].find('}')?;
        let word = text[start + 1..end].split(':').next()?;
        let is_word = word.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        is_word.then(|| &text[start..=end])
    })
}

impl Template {
    /// `None` for a path with no placeholder.
    pub fn parse(path: &Path) -> Result<Option<Self>, String> {
        let text = path.to_string_lossy();
        let Some(first) = placeholders(&text).next().and_then(|first| text.find(first)) else {
            return Ok(None);
        };
        if let Some(unknown) = placeholders(&text).find(|name| ![NUMBER, DATE].contains(name)) {
            return Err(format!(
                "{text}: there is no placeholder {unknown}; use {NUMBER} and {DATE}"
            ));
        }
        if !text.contains(NUMBER) {
            return Err(format!(
                "{text}: a day may take several files, so {DATE} needs {NUMBER} too, as in out/{DATE}/part-{NUMBER}.jsonl"
            ));
        }
        if path.to_str().is_none() || text.ends_with('/') {
            return Err(format!(
                "{text}: give the parts a file name in UTF-8, such as part-{NUMBER}.jsonl"
            ));
        }
        let (prefix, rest) = text.split_at(text[..first].rfind('/').map_or(0, |slash| slash + 1));
        Ok(Some(Self { prefix: prefix.into(), rest: rest.to_owned() }))
    }

    /// The template as it was given.
    pub fn whole(&self) -> PathBuf {
        self.prefix.join(&self.rest)
    }

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    pub fn has_date(&self) -> bool {
        self.rest.contains(DATE)
    }

    pub fn path(&self, number: u64, day: Day) -> PathBuf {
        let time = jiff::Timestamp::from(Timestamp::from_secs(day * DAY_SECONDS));
        let date = jiff::tz::Offset::UTC.to_datetime(time).date().to_string();
        self.prefix.join(self.rest.replace(NUMBER, &format!("{number:08}")).replace(DATE, &date))
    }

    /// The path of some part.
    pub fn sample(&self) -> PathBuf {
        self.path(0, 0)
    }

    /// The number of the part that has this path, if it is a part's.
    pub fn number_in(&self, path: &str) -> Option<u64> {
        let start = self.whole().to_string_lossy().replace(DATE, "0000-00-00").find(NUMBER)?;
        glob::Pattern::new(&self.pattern())
            .ok()?
            .matches(path)
            .then(|| path.get(start..start + 8)?.parse().ok())?
    }

    fn pattern(&self) -> String {
        let digits = |count| "[0-9]".repeat(count);
        glob::Pattern::escape(&self.whole().to_string_lossy())
            .replace(NUMBER, &digits(8))
            .replace(DATE, &[digits(4), digits(2), digits(2)].join("-"))
    }

    /// A file that has a part's name, if there is one.
    pub fn find_part(&self) -> Option<PathBuf> {
        // A folder that cannot be read fails later, if a part is to go there.
        glob::glob(&self.pattern()).ok()?.flatten().next()
    }
}
