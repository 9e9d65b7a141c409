//! The two syntaxes of a value that is given as text.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    /// Its integers have a sign of their own, and its times are integers.
    Yson,
}

/// The message without its position, which counts lines within the record.
pub(super) fn json_message(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message).to_owned()
}
