//! The stored positions of the built-in sources, as people read and give them.

use std::fmt::Write as _;

use flow_connector_api::positions::{
    AT_TIME, Described, EARLIEST, HISTORY, Positions, Target, is_pushed,
};
use flow_core::schema::Schema;
use flow_core::{Result, bail, jiff};
use flow_yt::queue;
use serde_json::{Map, Value};

/// A position of a table or a queue says its `kind`. Those of files and of Kafka are older, and their form tells.
pub struct BuiltInPositions;

fn of_kafka(position: &[u8]) -> Option<Map<String, Value>> {
    serde_json::from_slice(position)
        .ok()
        .filter(|fields: &Map<_, _>| fields.contains_key("first_partitions"))
}

fn of_queue(position: &[u8]) -> Option<queue::Position> {
    let is_queue = serde_json::from_slice::<Value>(position).ok()?["kind"] == "queue";
    queue::Position::decode(position).ok().filter(|_| is_queue)
}

fn since_of(fields: &Map<String, Value>) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_millisecond(fields.get("since")?.as_i64()?).ok()
}

/// A table's position in words. Its rows are those of a copy, so no other place can be given for it.
fn of_table(position: &[u8]) -> Option<Described> {
    let fields: Value = serde_json::from_slice(position).ok()?;
    let (name, position) = match fields["kind"].as_str()? {
        "postgres" => {
            let name = format!(
                "{}, by the slot {}",
                fields["layout"]["name"].as_str()?,
                fields["slot"].as_str()?
            );
            let place = if fields["copied_at"].is_null() { "in its copy as of" } else { "at" };
            (name, format!("{place} {}", fields["lsn"].as_str()?))
        }
        "copies" => (
            "files".to_owned(),
            format!("after row {} of file {}", fields["rows"], fields["files"].as_u64()? + 1),
        ),
        _ => return None,
    };
    Some(Described { name, position })
}

impl Positions for BuiltInPositions {
    fn describe(&self, partition: &str, position: Option<&[u8]>) -> Described {
        let partition = partition.trim_start_matches(HISTORY);
        if let Some(described) = position.and_then(of_table) {
            return described;
        }
        if let Some(queue::Position { offset, .. }) = position.and_then(of_queue) {
            let position =
                offset.map_or("at the start".to_owned(), |offset| format!("at offset {offset}"));
            return Described { name: format!("partition {partition}"), position };
        }
        if let Some(described) = flow_files::describe(partition, position) {
            return described;
        }
        let position = match (position, position.and_then(of_kafka)) {
            _ if is_pushed(partition) => "as rows come".to_owned(),
            (_, Some(fields))
                if fields["offset"] == AT_TIME
                    && let Some(since) = since_of(&fields) =>
            {
                format!("at the first record from {since} on")
            }
            (_, Some(fields)) if fields["offset"] != EARLIEST => {
                format!("at offset {}", fields["offset"])
            }
            (Some(bytes), None) => {
                bytes.iter().take(64).fold("at 0x".to_owned(), |mut text, byte| {
                    _ = write!(text, "{byte:02x}");
                    text
                })
            }
            _ => "at the start".to_owned(),
        };
        let name = if is_pushed(partition) {
            partition.trim_matches(['<', '>']).into()
        } else {
            format!("partition {partition}")
        };
        Described { name, position }
    }

    fn sibling(&self, partition: &str, position: &[u8], number: &str) -> Option<String> {
        let is_log = of_kafka(position).is_some() || of_queue(position).is_some();
        let (topic, _) = partition.rsplit_once('/').filter(|_| is_log)?;
        Some(format!("{topic}/{}", number.parse::<u32>().ok()?))
    }

    fn moved(
        &self,
        partition: &str,
        position: &[u8],
        target: &Target,
        schema: &Schema,
    ) -> Result<Option<Vec<u8>>> {
        if partition.starts_with(HISTORY) {
            return Ok(Some(position.to_vec()));
        }
        if flow_files::describe(partition, Some(position)).is_some() {
            return flow_files::moved(partition, position, target, schema).map(Some);
        }
        if let Some(position) = of_queue(position) {
            let offset = match *target {
                Target::Start => None,
                Target::Number(offset) => Some(offset),
                Target::Time(_) | Target::Bytes(_) => bail!("give it an offset, or `start`"),
            };
            return Ok(Some(queue::Position { offset, is_rewound: true, ..position }.encode()));
        }
        if of_table(position).is_some() {
            bail!(
                "a table that is compared with its source has nothing to read again; --resync copies one of PostgreSQL anew"
            );
        }
        let Some(mut fields) = of_kafka(position) else {
            return match target {
                Target::Start => Ok(None),
                Target::Bytes(bytes) => Ok(Some(bytes.clone())),
                Target::Number(_) | Target::Time(_) => {
                    bail!(
                        "its positions are its source's own; give `start`, or bytes such as 0x01ff"
                    )
                }
            };
        };
        fields.remove("since");
        let offset = match *target {
            Target::Time(time) if time > jiff::Timestamp::now() => bail!("{time} has not come yet"),
            Target::Time(time) => {
                fields.insert("since".to_owned(), time.as_millisecond().into());
                AT_TIME
            }
            Target::Start => EARLIEST,
            Target::Number(offset) => offset.try_into()?,
            Target::Bytes(_) => bail!("give it an offset, a time, or `start`"),
        };
        fields.extend(
            [("offset", offset.into()), ("topic", Value::Null), ("witness", Value::Null)]
                .map(|(name, value)| (name.to_owned(), value)),
        );
        Ok(Some(serde_json::to_vec(&fields)?))
    }
}
