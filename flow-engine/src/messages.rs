//! Messages of one stream, encoded end to end.

use std::sync::Arc;

use smallvec::SmallVec;

use super::ids::Id;

/// The most that one [`Messages`] holds, which is the unit of parallel work outside the handlers.
pub const CHUNK: usize = 1024;

/// An encoded key.
pub type Key = SmallVec<[u8; 24]>;

#[derive(Clone, Default)]
pub struct Messages {
    pub bytes: Vec<u8>,
    pub headers: Vec<Header>,
}

/// All of a message but its payload. The payload of a timer or a visit is its key.
#[derive(Clone, Copy, Default)]
pub struct Header {
    /// Where its payload ends.
    pub end: usize,
    /// Which of the round's rows, timers or visits it descends from.
    pub origin: u32,
    /// Its parent's place among the inputs of the node that emitted it.
    pub order: u32,
    pub event_time: u64,
    pub trigger: u64,
    pub id: Id,
}

/// Messages on their way to a stream's readers, or to one of them.
#[derive(Clone)]
pub struct Delivery {
    /// Its index in the plan; or, once it is with a node, in that node's contract.
    pub stream: usize,
    pub messages: Arc<Messages>,
}

impl Messages {
    pub fn with_capacity(count: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), headers: Vec::with_capacity(count) }
    }

    pub fn len(&self) -> usize {
        self.headers.len()
    }

    /// Ends a message whose payload has been appended to `bytes`.
    #[inline]
    pub fn seal(&mut self, header: Header) {
        self.headers.push(Header { end: self.bytes.len(), ..header });
    }

    #[inline]
    pub fn push(&mut self, payload: &[u8], header: Header) {
        self.bytes.extend_from_slice(payload);
        self.seal(header);
    }

    #[inline]
    pub fn payload(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.headers[before].end);
        &self.bytes[start..self.headers[index].end]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Header)> {
        self.headers.iter().enumerate().map(|(index, header)| (self.payload(index), header))
    }

    pub fn deliver_to(self, stream: usize) -> Delivery {
        Delivery { stream, messages: Arc::new(self) }
    }
}
