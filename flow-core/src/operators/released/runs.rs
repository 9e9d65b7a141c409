//! Values by time, in up to four sorted runs: one in the operator's state, and three in pages.
//!
//! A run has the values, then 16 bytes for each, then their number.

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::PAGES;
use crate::operators::micros::Micros;
use crate::operators::waiting::Lane;
use crate::{Result, yson};

/// A key is the lane above the time.
const TIME_BITS: u32 = 56;

/// The stored values of a key's page states.
pub type Pages<'a> = [Option<&'a [u8]>; PAGES.len()];

#[derive(Deserialize)]
pub struct Runs {
    /// By lane, the time before which values count as removed.
    pub floors: [Micros; 2],
    /// Bit `n` is set if page `n` has entries.
    pages: u8,
    recent: ByteBuf,
}

impl Runs {
    /// By lane and time, and then in the order of insertion.
    pub fn entries(&self, pages: Pages<'_>) -> Result<Vec<(Lane, Micros, Vec<u8>)>> {
        let mut entries = Vec::new();
        for page in (0..PAGES.len()).rev().filter(|page| self.pages & 1 << page != 0) {
            let stored = pages[page].ok_or_else(|| format!("`{}` is missing", PAGES[page]))?;
            read_run(&yson::from_slice::<ByteBuf>(stored)?, &mut entries).ok_or(DAMAGED)?;
        }
        read_run(&self.recent, &mut entries).ok_or(DAMAGED)?;
        entries
            .retain(|&(lane, time, _)| self.floors.get(lane).is_some_and(|&floor| time >= floor));
        entries.sort_by_key(|&(lane, time, _)| (lane, time));
        Ok(entries)
    }
}

const DAMAGED: &str = "the rows that wait in it are damaged";

fn read_run(run: &[u8], entries: &mut Vec<(Lane, Micros, Vec<u8>)>) -> Option<()> {
    let Some((rest, count)) = run.split_last_chunk() else { return run.is_empty().then_some(()) };
    let index_size = u32::from_le_bytes(*count) as usize * size_of::<u128>();
    let (values, index) = rest.split_at(rest.len().checked_sub(index_size)?);
    for &entry in index.as_chunks().0 {
        let bits = u128::from_le_bytes(entry);
        let key = bits as u64;
        let start = (bits >> 64) as u32 as usize;
        let value = values.get(start..start + (bits >> 96) as usize)?;
        let time = (key & ((1 << TIME_BITS) - 1)) as Micros;
        entries.push(((key >> TIME_BITS) as Lane, time, value.to_vec()));
    }
    Some(())
}
