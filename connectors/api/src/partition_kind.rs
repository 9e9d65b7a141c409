//! What the built-in sources tell the engine of a partition, for the sake of event time.

/// It decides how long a partition holds event time back once it is read to its end.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum PartitionKind {
    /// Nothing is known but what its reads say.
    #[default]
    Stream,
    /// A broker's log, which gets rows whether or not a run is reading.
    Log {
        /// Rows have been written that cannot be read yet.
        has_open_transaction: bool,
    },
    /// Its unread rows can be [peeked](super::Source::peek) at.
    File(FileFacts),
}

/// Times are in seconds.
#[derive(Clone, Copy, PartialEq)]
pub struct FileFacts {
    /// Whether rows may be added to it, or to a file that has yet to take its place.
    pub may_grow: bool,
    pub length: u64,
    /// Rounded up.
    pub modified: u64,
    /// From its creation to its last write; 0 where that is not known.
    pub written_for: u64,
    /// Whether an input has it by its very path.
    pub is_named: bool,
    /// Whether it took the place of an earlier part of its log.
    pub is_successor: bool,
}

impl PartitionKind {
    /// Whether it may get rows after its source has said that it is finished for this run.
    pub fn may_grow(self) -> bool {
        match self {
            Self::Stream => false,
            Self::Log { .. } => true,
            Self::File(file) => file.may_grow,
        }
    }

    pub fn file(self) -> Option<FileFacts> {
        if let Self::File(file) = self { Some(file) } else { None }
    }
}

impl FileFacts {
    /// Whether its rows are written as they happen, unlike a drop's, which arrive all at once.
    /// Writing a drop takes less than `seconds`.
    pub fn is_log(self, seconds: u64) -> bool {
        self.is_named || self.is_successor || self.written_for >= seconds
    }
}

/// What a [peek](super::Source::peek) has found.
pub struct Peeked {
    /// How many rows lie between the last one that was read and those that it has added.
    pub after: u64,
    pub rest: Rest,
}

/// What follows the rows of a peek.
#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    More,
    Nothing,
    /// It cannot be read at present. A read that gets there will say why.
    Unknown,
}
