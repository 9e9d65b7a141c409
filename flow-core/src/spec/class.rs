//! The classes of computation that work with a companion.

/// How a computation gets its input, and whether its output is stored or recomputed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Keyed, with state and timers.
    Transform,
    /// Stateless and deterministic.
    SwiftMap,
    /// Reads a source; stateless and deterministic.
    SwiftSource,
    /// Reads a source, with state per partition.
    TransformSource,
}

impl Family {
    /// Whether it reads sources and not streams.
    pub const fn is_source(self) -> bool {
        matches!(self, Self::SwiftSource | Self::TransformSource)
    }
}

/// A `computation_class_name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    /// Its family.
    pub family: Family,
    /// Whether it only copies messages, with no user code.
    pub passthrough: bool,
}

const CLASSES: [(&str, Family, bool); 7] = [
    ("NYT::NFlow::NCompanion::TTransformCompanionComputation", Family::Transform, false),
    ("NYT::NFlow::NCompanion::TSwiftMapCompanionComputation", Family::SwiftMap, false),
    ("NYT::NFlow::NCompanion::TSwiftOrderedSourceCompanionComputation", Family::SwiftSource, false),
    (
        "NYT::NFlow::NCompanion::TTransformOrderedSourceCompanionComputation",
        Family::TransformSource,
        false,
    ),
    ("NYT::NFlow::TPassthroughComputation", Family::Transform, true),
    ("NYT::NFlow::TSwiftPassthroughComputation", Family::SwiftMap, true),
    ("NYT::NFlow::TSwiftPassthroughOrderedSourceComputation", Family::SwiftSource, true),
];

impl Class {
    /// The class of this name, if it is one of the seven.
    pub fn named(name: &str) -> Option<Self> {
        CLASSES
            .iter()
            .find(|(known, ..)| *known == name)
            .map(|&(_, family, passthrough)| Self { family, passthrough })
    }

    /// Its name in a spec.
    pub fn name(self) -> &'static str {
        Self::names().find(|name| Self::named(name) == Some(self)).unwrap_or_default()
    }

    pub(super) fn names<'a>() -> impl Iterator<Item = &'a str> {
        CLASSES.iter().map(|(name, ..)| *name)
    }
}
