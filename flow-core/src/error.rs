//! The error that handlers, sources, sinks and Flow itself return.

use std::error::Error as StdError;
use std::fmt;

/// The result of a handler, or of anything else in Flow that can fail.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Any error, with a trail of where it happened.
///
/// `?` converts every standard error into it, and `.into()` converts a string.
pub struct Error(Box<Inner>);

struct Inner {
    cause: Box<dyn StdError + Send + Sync>,
    /// Innermost first.
    places: Vec<String>,
}

impl Error {
    /// Says where the error happened. It then reads `place: cause`.
    #[must_use]
    pub fn context(mut self, place: impl fmt::Display) -> Self {
        self.0.places.push(place.to_string());
        self
    }

    /// The first error of type `E` in the chain of causes.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.causes().find_map(|cause| cause.downcast_ref())
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.0.cause;
        std::iter::successors(Some(first), |&cause| cause.source())
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Error {
    #[cold]
    fn from(cause: E) -> Self {
        Self(Box::new(Inner { cause: cause.into(), places: Vec::new() }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for place in self.0.places.iter().rev() {
            write!(f, "{place}: ")?;
        }
        let mut text = String::new();
        for cause in self.causes().map(ToString::to_string) {
            // Many errors already print their source.
            if !text.contains(&cause) {
                text += if text.is_empty() { "" } else { ": " };
                text += &cause;
            }
        }
        f.write_str(&text)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Adds a place to the error of a result, building the text only on failure.
pub trait Place<T> {
    /// See [`Error::context`].
    fn at<D: fmt::Display>(self, place: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Place<T> for Result<T, E> {
    #[inline]
    fn at<D: fmt::Display>(self, place: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| error.into().context(place()))
    }
}

/// Returns early with a formatted [`Error`].
#[macro_export]
macro_rules! bail {
    ($($text:tt)*) => {
        return Err($crate::Error::from(format!($($text)*)))
    };
}
