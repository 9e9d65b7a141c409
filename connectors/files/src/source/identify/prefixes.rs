//! Which of many positions a text holds, found in one pass over it.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufReader, Read};

use crate::cursor::Cursor;
use crate::position::Position;

const HEAD: u64 = Position::HEAD as u64;

#[derive(Default)]
pub struct Prefixes {
    /// The owners of each position.
    owners: BTreeMap<(u64, u32), Vec<usize>>,
    /// Most texts are ruled out by these.
    heads: HashSet<u32>,
}

impl Prefixes {
    pub fn insert(&mut self, position: Position, owner: usize) {
        self.owners.entry(position.content()).or_default().push(owner);
        self.heads.insert(position.head());
    }

    pub fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    /// The owners of the positions that `text` holds, from the furthest.
    pub fn held_by(&self, text: impl Read) -> io::Result<Vec<&[usize]>> {
        let mut text = BufReader::new(text);
        let mut cursor = Cursor::default();
        let mut held = Vec::new();
        loop {
            let offset = cursor.position.offset;
            let next = self.owners.range((offset + 1, 0)..).next();
            let Some((&(next, _), _)) = next else { break };
            let next = if offset < HEAD { next.min(HEAD) } else { next };
            if offset == HEAD && !self.heads.contains(&cursor.position.head())
                || io::copy(&mut text.by_ref().take(next - offset), &mut cursor)? < next - offset
            {
                break;
            }
            held.extend(self.owners.get(&cursor.position.content()).map(Vec::as_slice));
        }
        held.reverse();
        Ok(held)
    }
}
