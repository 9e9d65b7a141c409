//! The pages of one shard's collections that the store does not show yet.

use foldhash::HashMap;

use crate::store::Changes;

/// A state, and the page's key in that state's table of pages.
type PageId = (usize, Vec<u8>);

struct Page {
    /// `None` if it is deleted.
    bytes: Option<Box<[u8]>>,
    /// That of what the store has, or is about to have.
    stored_length: Option<usize>,
}

#[derive(Default)]
pub struct Pages {
    unsent: HashMap<PageId, Page>,
    /// Those of the commit that is under way.
    sent: HashMap<PageId, Page>,
    /// What this round has overwritten.
    undo: Vec<(PageId, Option<Page>)>,
    unsent_bytes: usize,
    sent_bytes: usize,
}

impl Page {
    fn size(&self) -> usize {
        size_of::<(PageId, Self)>() + self.bytes.as_ref().map_or(0, |bytes| bytes.len())
    }
}

impl Pages {
    pub fn size(&self) -> usize {
        self.unsent_bytes + self.sent_bytes
    }

    /// `None` if the store is to be asked.
    pub fn get(&self, id: &PageId) -> Option<Option<&[u8]>> {
        Some(self.unsent.get(id).or_else(|| self.sent.get(id))?.bytes.as_deref())
    }

    /// `old_length` is that of the page's last value.
    pub fn write(&mut self, id: PageId, old_length: Option<usize>, bytes: Option<&[u8]>) {
        let stored_length = self.unsent.get(&id).map_or(old_length, |page| page.stored_length);
        let old = self.replace(&id, Some(Page { bytes: bytes.map(Box::from), stored_length }));
        self.undo.push((id, old));
    }

    fn replace(&mut self, id: &PageId, page: Option<Page>) -> Option<Page> {
        self.unsent_bytes += page.as_ref().map_or(0, Page::size);
        let old = match page {
            Some(page) => self.unsent.insert(id.clone(), page),
            None => self.unsent.remove(id),
        };
        self.unsent_bytes -= old.as_ref().map_or(0, Page::size);
        old
    }

    pub fn keep_round(&mut self) {
        self.undo.clear();
    }

    pub fn undo_round(&mut self) {
        while let Some((id, old)) = self.undo.pop() {
            self.replace(&id, old);
        }
    }

    /// Adds what changed to `changes`, which has one per state. The last commit must have ended.
    pub fn send(&mut self, changes: &mut [Changes]) {
        self.sent = std::mem::take(&mut self.unsent);
        self.sent_bytes = std::mem::take(&mut self.unsent_bytes);
        for ((state, key), Page { bytes, stored_length }) in &self.sent {
            if bytes.is_some() || stored_length.is_some() {
                changes[*state].replace(key, *stored_length, bytes.as_deref());
            }
        }
    }

    pub fn committed(&mut self) {
        self.sent = HashMap::default();
        self.sent_bytes = 0;
    }
}
