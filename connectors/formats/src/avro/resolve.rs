//! What a later version of a schema says of an earlier one's records: new names, and defaults.

use std::sync::Arc;

use serde_json::Value as Json;

use super::encode::{write_bytes, write_long};
use super::schema::{AvroSchema, Field, Node, Record};

/// The defaults of a record's fields may be records in turn, without end.
const MOST_STEPS: usize = 10_000;
const MOST_DEPTH: usize = 32;

impl AvroSchema {
    pub fn resolve_against(&mut self, later: &Arc<Self>) {
        for (index, node) in self.nodes.iter_mut().enumerate() {
            let Node::Record(own) = node else { continue };
            let is_root = |theirs| index == self.root && theirs == later.root;
            let mut records = later.nodes.iter().enumerate();
            let same = records.find_map(|(index, node)| match node {
                Node::Record(theirs) if is_root(index) || theirs.names.contains(&own.names[0]) => {
                    Some(theirs)
                }
                _ => None,
            });
            for field in same.into_iter().flat_map(|theirs| &theirs.fields) {
                own.learn_of(field, later);
            }
        }
    }
}

impl Record {
    fn learn_of(&mut self, theirs: &Field, later: &Arc<AvroSchema>) {
        let mut own = theirs
            .names
            .iter()
            .filter_map(|name| self.fields.iter().position(|own| own.names[0] == *name));
        if let Some(index) = own.next() {
            return self.fields[index].names.extend(theirs.names.iter().cloned());
        }
        let mut writer = DefaultWriter { schema: later, steps: 0, out: Vec::new() };
        if theirs
            .default
            .as_ref()
            .and_then(|default| writer.write(theirs.node, default, 0))
            .is_some()
        {
            let absent = Some((Arc::clone(later), writer.out));
            self.fields.push(Field {
                names: theirs.names.clone(),
                node: theirs.node,
                default: None,
                absent,
            });
        }
    }
}

/// Encodes a default, so that it is read as any value is.
struct DefaultWriter<'s> {
    schema: &'s AvroSchema,
    steps: usize,
    out: Vec<u8>,
}

impl DefaultWriter<'_> {
    /// `None` if it is not of that type.
    fn write(&mut self, node: usize, value: &Json, depth: usize) -> Option<()> {
        self.steps += 1;
        if self.steps > MOST_STEPS || depth > MOST_DEPTH {
            return None;
        }
        let out = &mut self.out;
        let double = || value.as_f64().or_else(|| value.as_str()?.parse().ok());
        match &self.schema.nodes[node] {
            Node::Null => value.as_null()?,
            Node::Boolean => out.push(value.as_bool()?.into()),
            Node::Int(_) | Node::Long(_) => write_long(value.as_i64()?, out),
            Node::Float => out.extend((double()? as f32).to_le_bytes()),
            Node::Double => out.extend(double()?.to_le_bytes()),
            Node::Text(_) => write_bytes(value.as_str()?.as_bytes(), out),
            Node::Bytes { size: None, .. } | Node::BigDecimal => write_bytes(&latin(value)?, out),
            Node::Bytes { size, .. } => {
                out.extend(latin(value).filter(|bytes| Some(bytes.len()) == *size)?)
            }
            Node::ScaledDecimal => {
                write_long(value["scale"].as_i64()?, out);
                write_bytes(&latin(&value["value"])?, out);
            }
            Node::Enum(symbols) => {
                write_long(symbols.iter().position(|symbol| value == symbol)? as i64, out)
            }
            &Node::Array(item) => {
                for value in value.as_array()? {
                    write_long(1, &mut self.out);
                    self.write(item, value, depth + 1)?;
                }
                self.out.push(0);
            }
            &Node::Map(item) => {
                for (key, value) in value.as_object()? {
                    write_long(1, &mut self.out);
                    write_bytes(key.as_bytes(), &mut self.out);
                    self.write(item, value, depth + 1)?;
                }
                self.out.push(0);
            }
            Node::Union(branches) => {
                let start = out.len();
                (0..).zip(branches).find_map(|(index, &branch)| {
                    self.out.truncate(start);
                    write_long(index, &mut self.out);
                    self.write(branch, value, depth + 1)
                })?
            }
            Node::Record(record) => {
                for field in &record.fields {
                    let own = value.as_object()?.get(&field.names[0]);
                    self.write(field.node, own.or(field.default.as_ref())?, depth + 1)?;
                }
            }
        }
        Some(())
    }
}

/// JSON has each byte as the character of that number.
fn latin(value: &Json) -> Option<Vec<u8>> {
    value.as_str()?.chars().map(|character| character.try_into().ok()).collect()
}
