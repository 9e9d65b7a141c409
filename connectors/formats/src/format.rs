use std::path::Path;

use super::compression::Compression;

/// A file's format, which its extension gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    JsonLines,
    /// Read also as an array, or with objects over several lines. Written as JSON Lines.
    Json,
    Csv,
    Tsv,
    Yson,
    Text,
}

impl FileFormat {
    /// Looks past compression, and the number or date that rotation appends, as in `access.log.1.gz`.
    pub fn of(path: &Path) -> Self {
        Self::named_by(path).unwrap_or(Self::JsonLines)
    }

    /// `None` for an extension that is no format's.
    pub fn named_by(path: &Path) -> Option<Self> {
        let name =
            if Compression::of(path).is_some() { path.file_stem() } else { path.file_name() };
        let name = name.unwrap_or_default().to_string_lossy().to_lowercase();
        let unrotated = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
        Some(match unrotated.rsplit_once('.')?.1 {
            "jsonl" | "ndjson" => Self::JsonLines,
            "json" => Self::Json,
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "yson" => Self::Yson,
            "txt" | "text" | "log" => Self::Text,
            _ => return None,
        })
    }
}
