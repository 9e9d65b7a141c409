//! Reading and writing the pages of one key's collection.

use std::ops::Range;

use crate::Result;
use crate::seam::{Backend, PageChange};

/// A backend, with a state's index in the contract and a key's in the batch.
type Owner<'a> = (&'a dyn Backend, usize, usize);

/// Where pages are read from. The default has none.
#[derive(Clone, Copy, Default)]
pub struct PageReader<'a>(Option<Owner<'a>>);

impl<'a> PageReader<'a> {
    #[inline]
    pub(crate) fn new(backend: &'a dyn Backend, state: usize, key: usize) -> Self {
        Self(Some((backend, state, key)))
    }

    pub(super) fn read(self, number: u64) -> Result<Vec<u8>> {
        let page = self.0.map(|(backend, state, key)| backend.page(state, key, number));
        page.transpose()?.flatten().ok_or_else(|| missing(number))
    }
}

pub(super) fn missing(number: u64) -> crate::Error {
    format!("page {number} of a collection is missing").into()
}

/// Where a value is encoded to, with its pages.
pub struct PageWriter<'a> {
    pub(crate) bytes: &'a mut Vec<u8>,
    /// Where the value begins, which is after its pages.
    pub(crate) start: usize,
    changes: Option<(&'a mut Vec<PageChange>, Owner<'a>)>,
}

impl<'a> PageWriter<'a> {
    #[inline]
    pub(crate) fn new(
        bytes: &'a mut Vec<u8>,
        changes: &'a mut Vec<PageChange>,
        owner: Owner<'a>,
    ) -> Self {
        Self { bytes, start: 0, changes: Some((changes, owner)) }
    }

    /// One that leaves pages inside the value.
    pub(crate) fn whole(bytes: &'a mut Vec<u8>) -> Self {
        Self { bytes, start: 0, changes: None }
    }

    pub(super) fn keeps_pages(&self) -> bool {
        self.changes.as_ref().is_some_and(|(_, (backend, ..))| backend.keeps_pages())
    }

    pub(super) fn change(
        &mut self,
        number: u64,
        old_length: Option<usize>,
        value: Option<Range<usize>>,
    ) {
        if let Some((changes, (_, state, key))) = &mut self.changes {
            let state = *state as u32;
            changes.push(PageChange { state, key: *key as u32, number, old_length, value });
        }
    }
}
