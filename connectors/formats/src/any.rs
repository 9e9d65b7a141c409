//! JSON in a column of type `any`.

use flow_core::yson::{Map, Yson};

/// JSON as YTsaurus reads it: integers are signed where they fit, and `$attributes` are attributes.
pub(super) fn from_json(value: Yson) -> Yson {
    match value {
        Yson::Uint(number) => i64::try_from(number).map_or(value, Yson::Int),
        Yson::List(items) => items.into_iter().map(from_json).collect(),
        Yson::Map(map) => match as_attributed(&map) {
            Some((attributes, inner)) => {
                Yson::Attributed(map_from_json(attributes), Box::new(from_json(inner.clone())))
            }
            None => Yson::Map(map_from_json(&map)),
        },
        other => other,
    }
}

fn map_from_json(map: &Map) -> Map {
    Map::from_iter(map.iter().map(|(key, value)| (key, from_json(value.clone()))))
}

/// The attributes and the value, if the map holds just those.
fn as_attributed(map: &Map) -> Option<(&Map, &Yson)> {
    let attributes = map.get("$attributes")?.as_map()?;
    let value = map.get("$value")?;
    (map.iter().len() == 2).then_some((attributes, value))
}
