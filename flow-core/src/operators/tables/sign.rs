/// Whether a row comes or goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    /// It comes.
    Add,
    /// It goes.
    Remove,
}

impl Sign {
    /// A count of rows after it; `None` if there was none to remove.
    #[inline]
    pub(super) fn count(self, before: u64) -> Option<u64> {
        if self == Self::Add { Some(before + 1) } else { before.checked_sub(1) }
    }
}
