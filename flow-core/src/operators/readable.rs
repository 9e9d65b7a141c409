//! Operators' states as people read them: times as text, and rows by their columns.

use super::micros::Micros;
use super::names::{DEDUPE, JOIN, ORDER, PAGES, SEALED, TTL, WINDOW};
use super::{Expiries, Run, Sealed, Sightings, WaitingRows, Windows};
use crate::Result;
use crate::yson::{self, Map, Yson};

/// `None` if the state is no time operator's, or does not hold what such an operator writes.
pub fn readable_state(name: &str, stored: &[u8]) -> Option<Yson> {
    let read = || -> Result<Option<Map>> {
        Ok(Some(match name {
            WINDOW => yson::from_slice::<Windows<Yson>>(stored)?.readable(),
            SEALED => yson::from_slice::<Sealed<Yson>>(stored)?.readable(),
            JOIN | ORDER => yson::from_slice::<WaitingRows>(stored)?.readable()?,
            DEDUPE => {
                let kept = yson::from_slice::<Sightings>(stored)?.kept;
                Map::from_iter([("kept", Yson::from_iter(kept.into_iter().map(instant)))])
            }
            TTL => {
                let expiries = yson::from_slice::<Expiries>(stored)?.at.into_iter();
                let expiries = Map::from_iter(expiries.map(|(state, at)| (state, instant(at))));
                Map::from_iter([("expires", expiries)])
            }
            _ if PAGES.contains(&name) => {
                Map::from_iter([("entries", yson::from_slice::<Run>(stored)?.count()? as u64)])
            }
            _ => return Ok(None),
        }))
    };
    read().ok().flatten().map(Yson::from)
}

pub(super) fn instant(time: Micros) -> Yson {
    jiff::Timestamp::from_microsecond(time).map_or(time.into(), |time| time.to_string().into())
}
