//! Which input a handler is at, for a thread that watches for one that does not return.

use std::sync::atomic::{AtomicU64, Ordering};

use super::MessageId;

/// It holds only a mark of the input, so that a call costs one store.
#[derive(Default)]
pub struct Busy(AtomicU64);

impl Busy {
    /// The code has the thread, for this input.
    #[inline]
    pub fn enter(&self, id: MessageId<'_>) {
        self.0.store(id.mark(), Ordering::Relaxed);
    }

    /// It has returned, or awaits.
    #[inline]
    pub fn leave(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    /// The [mark](MessageId::mark) of the input that the code is at.
    pub fn mark(&self) -> Option<u64> {
        Some(self.0.load(Ordering::Relaxed)).filter(|&mark| mark != 0)
    }
}

impl MessageId<'_> {
    /// A number other than 0 that tells it from the others of a batch. A text's is its address.
    #[inline]
    pub fn mark(self) -> u64 {
        let mixed = match self {
            Self::Text(text) => text.as_ptr().addr() as u64,
            Self::Number([root, path]) => root ^ path,
        };
        mixed << 1 | 1
    }
}
