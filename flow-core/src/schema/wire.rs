//! The kinds of cell that values travel in.

/// How a type's values travel: the variant of [`Cell`](crate::row::Cell) that holds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are those of `Cell`")]
pub enum Wire {
    Int,
    Uint,
    Double,
    Bool,
    String,
    Any,
    Composite,
}
