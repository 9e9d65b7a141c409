//! What a stream or a state is to one computation.

/// What a stream is to a computation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Messages from another computation.
    Input,
    /// Rows from outside the pipeline.
    Source,
    /// Its own timers.
    Timer,
    /// Visits to its stored keys.
    Visitor,
    /// Messages that it emits.
    Output,
}

/// Who owns a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateKind {
    /// Opaque bytes that Flow keeps.
    Internal,
    /// The user's table, which this computation alone writes.
    External,
    /// A table that this computation only reads.
    Joined,
}
