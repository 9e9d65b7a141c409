//! Operators' states as people read them: times as text, and rows by their columns.

use super::micros::Micros;
use super::names::{DEDUPE, JOIN, ORDER, SEALED, TTL, WINDOW};
use super::{Expiries, Sightings, waiting, window};
use crate::Result;
use crate::collections::{ReadPage, Untyped};
use crate::yson::{self, Map, Yson};

/// `None` if the state is no time operator's.
pub fn readable_state(name: &str, stored: &[u8], pages: ReadPage<'_>) -> Result<Option<Yson>> {
    Ok(Some(Yson::from(match name {
        WINDOW => window::readable_windows(Untyped::read(stored, pages)?)?,
        SEALED => window::readable_sealed(Untyped::read(stored, pages)?)?,
        JOIN | ORDER => waiting::readable(Untyped::read(stored, pages)?)?,
        DEDUPE => {
            let kept = yson::from_slice::<Sightings>(stored)?.kept;
            Map::from_iter([("kept", Yson::from_iter(kept.into_iter().map(instant)))])
        }
        TTL => {
            let expiries = yson::from_slice::<Expiries>(stored)?.at.into_iter();
            let expiries = Map::from_iter(expiries.map(|(state, at)| (state, instant(at))));
            Map::from_iter([("expires", expiries)])
        }
        _ => return Ok(None),
    })))
}

pub(super) fn instant(time: Micros) -> Yson {
    jiff::Timestamp::from_microsecond(time).map_or(time.into(), |time| time.to_string().into())
}
