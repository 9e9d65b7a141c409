use std::fmt;

/// How deep lists, maps and attributes may nest, in reading and in writing.
pub const MAX_DEPTH: usize = 128;

/// Why YSON could not be read or written, and where.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    message: String,
    position: Option<(usize, usize)>,
    cut_short: bool,
}

impl Error {
    #[cold]
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Inner { message: message.to_string(), position: None, cut_short: false }))
    }

    /// Marks an error that more input might have prevented.
    pub(super) fn cut_short(mut self) -> Self {
        self.0.cut_short = true;
        self
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.0.cut_short
    }

    pub(super) fn too_deep() -> Self {
        Self::new(format_args!("values nest deeper than the limit of {}", MAX_DEPTH))
    }

    /// Places the error just after `before`, unless it has a place already.
    #[cold]
    pub(super) fn after(mut self, before: &[u8]) -> Self {
        self.0.position.get_or_insert_with(|| {
            let line = before.iter().filter(|&&byte| byte == b'\n').count();
            let last_line = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
            (line + 1, String::from_utf8_lossy(last_line).chars().count() + 1)
        });
        self
    }

    /// What went wrong, without the position.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line and column, both from 1. An error in writing has none.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.0.position
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((line, column)) = self.position() {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}
