//! The watermarks of a data folder that was handed over.
//!
//! A cluster's start at 0, and no table of it takes them. Without these, a row that is late would
//! open a window which the folder had closed.

use std::collections::BTreeMap;

use super::entry::Entry;
use crate::spec::{HANDED_OVER_WATERMARKS, Problems, Spec};
use crate::wording::choices;
use crate::yson::{Map, Yson};

/// Moves them from the config's root, where `flow_server` would not know the key, to the computations.
pub fn add_watermarks(spec: &Spec, document: &mut Yson, problems: &mut Problems) {
    let Some(given) = document.as_map_mut().and_then(|root| root.remove(HANDED_OVER_WATERMARKS))
    else {
        return;
    };
    let watermarks: BTreeMap<String, u64> = match given.parse() {
        Ok(watermarks) => watermarks,
        Err(error) => {
            return problems.error(
                HANDED_OVER_WATERMARKS,
                format_args!("{error}; copy it from `hand-over --dry-run`"),
            );
        }
    };

    for stream in watermarks.keys().filter(|stream| !spec.streams.contains_key(*stream)) {
        let known = choices(stream, spec.streams.keys().map(String::as_str));
        problems.warning(
            HANDED_OVER_WATERMARKS,
            format_args!("there is no stream `{stream}`; {known}"),
        );
    }
    for computation in spec.computations.values().filter(|computation| computation.has_code()) {
        let own = watermarks.iter().filter(|(stream, _)| computation.inputs.contains(stream));
        let own = Map::from_iter(own.map(|(stream, &seconds)| (stream.as_str(), seconds)));
        if own.iter().len() > 0 {
            Entry(document, &computation.id).default(&["parameters"], HANDED_OVER_WATERMARKS, own);
        }
    }
}
