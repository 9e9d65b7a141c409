//! The error that handlers, sources, sinks and Flow itself return.

use std::error::Error as StdError;
use std::fmt;

/// The result of a handler, or of anything else in Flow that can fail.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Any error, with a trail of where it happened.
///
/// `?` converts every standard error into it, and `.into()` converts a string.
///
/// That rules out its being a standard error itself. `?` does convert it into `Box<dyn Error>`;
/// for `anyhow::Error` or `Box<dyn Error + Send + Sync>`, write `.map_err(Error::into_std)?`.
pub struct Error(Box<Inner>);

struct Inner {
    cause: Box<dyn StdError + Send + Sync>,
    /// Innermost first.
    places: Vec<String>,
    kind: Option<ErrorKind>,
}

/// What a [`RetryPolicy`](crate::retry::RetryPolicy) sees in an error. Its text never counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// No answer came in time.
    Timeout,
    /// The connection was refused, lost or had no route.
    Network,
    /// Anything else that may pass, such as an HTTP 503. An error of an unknown type is this.
    Transient,
    /// Another attempt would fail alike. So would one after a panic, or on a message that does not fit.
    Permanent,
    /// A step was accepted but not confirmed in time. It is never retried: it may yet take effect.
    ConfirmationTimeout,
}

/// Classifies an error type that this crate cannot name.
pub struct Classifier(pub fn(&(dyn StdError + 'static)) -> Option<ErrorKind>);

inventory::collect!(Classifier);

fn kind_of(cause: &(dyn StdError + 'static)) -> Option<ErrorKind> {
    use std::io::ErrorKind::*;
    if let Some(Standard(error)) = cause.downcast_ref() {
        return Some(error.kind());
    }

    let Some(error) = cause.downcast_ref::<std::io::Error>() else {
        return inventory::iter::<Classifier>().find_map(|classify| classify.0(cause));
    };
    match error.kind() {
        TimedOut => Some(ErrorKind::Timeout),
        ConnectionRefused | ConnectionReset | ConnectionAborted | NotConnected | BrokenPipe
        | HostUnreachable | NetworkUnreachable | NetworkDown => Some(ErrorKind::Network),
        NotFound | PermissionDenied | AlreadyExists | InvalidInput | InvalidData | Unsupported => {
            Some(ErrorKind::Permanent)
        }
        // `source` skips the error that an `io::Error` wraps.
        _ => kind_of(error.get_ref()?),
    }
}

impl Error {
    /// An error of a stated kind, where its type does not tell.
    pub fn new(kind: ErrorKind, cause: impl Into<Self>) -> Self {
        let mut error = cause.into();
        error.0.kind = Some(kind);
        error
    }

    /// The stated kind, or else that of the first I/O error or tokio timeout among its causes,
    /// or else [`Transient`](ErrorKind::Transient).
    pub fn kind(&self) -> ErrorKind {
        self.0.kind.or_else(|| self.causes().find_map(kind_of)).unwrap_or(ErrorKind::Transient)
    }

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

    /// The same as a standard error, which `?` converts into `anyhow::Error` and the like.
    ///
    /// It has the same text, and its `source` is the cause.
    pub fn into_std(self) -> impl StdError + Send + Sync + 'static {
        Standard(self)
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.0.cause;
        std::iter::successors(Some(first), |&cause| cause.source())
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Error {
    #[cold]
    fn from(cause: E) -> Self {
        Self(Box::new(Inner { cause: cause.into(), places: Vec::new(), kind: None }))
    }
}

impl From<Error> for Box<dyn StdError> {
    fn from(error: Error) -> Self {
        Box::new(error.into_std())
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

struct Standard(Error);

impl StdError for Standard {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.causes().next()
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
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

/// Returns early with a formatted [`Error`]. What Flow itself refuses, it would refuse again.
#[macro_export]
macro_rules! bail {
    ($($text:tt)*) => {
        return Err($crate::Error::new($crate::ErrorKind::Permanent, format!($($text)*)))
    };
}
