//! JSON in a column of type `any`.

use flow_core::wording::excerpt;
use flow_core::yson::{Map, Yson};
use flow_core::{Result, bail};

use super::json_variants::string_length;
use super::syntax::json_message;

/// Refuses an integer past 64 bits, which floating point would round.
pub(super) fn parse_json(json: &str) -> Result<Yson> {
    let mut rest = json.as_bytes();
    while let Some(&first) = rest.first() {
        let in_number = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let length = match first {
            b'"' => string_length(rest).unwrap_or(rest.len()),
            _ => rest.iter().take_while(in_number).count().max(1),
        };
        let token = json
            .get(json.len() - rest.len()..)
            .and_then(|text| text.get(..length))
            .unwrap_or_default();
        let is_integer = || token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        if length > 18
            && is_integer()
            && token.parse::<i64>().is_err()
            && token.parse::<u64>().is_err()
        {
            bail!(
                "{} is past 64 bits; put it in quotes, or make the field a `Decimal`",
                excerpt(token.as_bytes())
            );
        }
        rest = &rest[length..];
    }
    Ok(from_json(serde_json::from_str(json).map_err(|error| json_message(&error))?))
}

/// JSON as YTsaurus reads it: integers are signed where they fit, and `$attributes` are attributes.
fn from_json(value: Yson) -> Yson {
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
