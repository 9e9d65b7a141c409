//! A writer's schema, as a graph that the decoder walks.

use std::collections::HashMap;
use std::sync::Arc;

use flow_core::error::Place;
use flow_core::schema::TimeUnit;
use flow_core::{Result, bail};
use serde_json::Value as Json;

use crate::typed::{Meaning, Names};

/// Types name each other by their indexes, as a record may hold itself.
pub struct AvroSchema {
    pub(super) nodes: Vec<Node>,
    pub(super) root: usize,
}

pub(super) enum Node {
    Null,
    Boolean,
    Int(Meaning),
    Long(Meaning),
    Float,
    Double,
    Text(Meaning),
    /// With a decimal's precision. One that has a size is `fixed`.
    Bytes {
        size: Option<usize>,
        meaning: Meaning,
        precision: i32,
    },
    /// Each value has its own scale: Avro's `big-decimal`, and Debezium's `VariableScaleDecimal`.
    BigDecimal,
    ScaledDecimal,
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Record),
}

pub(super) struct Record {
    /// Its full name, and then its aliases.
    pub names: Vec<String>,
    pub fields: Vec<Field>,
}

pub(super) struct Field {
    /// Its own, and then its aliases.
    pub names: Vec<String>,
    pub node: usize,
    pub default: Option<Json>,
    /// For a field that only a later version has: that version, which `node` is of, and its default.
    pub absent: Option<(Arc<AvroSchema>, Vec<u8>)>,
}

impl Names for Record {
    fn name(&self, index: usize) -> Option<&str> {
        Some(&self.fields.get(index)?.names[0])
    }

    fn position(&self, name: &str) -> Option<usize> {
        let find = |is_it: &dyn Fn(&[String]) -> bool| {
            self.fields.iter().position(|field| is_it(&field.names))
        };
        find(&|names| names[0] == name)
            .or_else(|| find(&|names| names.iter().any(|own| own.eq_ignore_ascii_case(name))))
    }
}

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    /// By full name.
    named: HashMap<String, usize>,
}

impl AvroSchema {
    /// `references` define the names that it uses, and come after those that they use.
    pub fn parse(text: &str, references: &[&str]) -> Result<Self> {
        let mut parser = Parser::default();
        let mut root = 0;
        for text in references.iter().chain([&text]) {
            root = parser.add(&serde_json::from_str(text)?, "")?;
        }
        Ok(Self { nodes: parser.nodes, root })
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

fn texts(list: &Json) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Json::as_str)
}

/// Some writers put numbers in quotes.
fn number(json: &Json) -> Option<i32> {
    json.as_str().map_or_else(|| json.as_i64()?.try_into().ok(), |text| text.parse().ok())
}

/// One that is not known is skipped, as the specification says.
fn meaning(schema: &Json) -> Meaning {
    let logical = schema["logicalType"].as_str().unwrap_or_default();
    let (kind, unit) = match logical.rsplit_once('-') {
        Some((kind, "millis")) => (kind, TimeUnit::Millis),
        Some((kind, "micros")) => (kind, TimeUnit::Micros),
        Some((kind, "nanos")) => (kind, TimeUnit::Nanos),
        _ => (logical, TimeUnit::Seconds),
    };
    match (kind, unit == TimeUnit::Seconds) {
        ("decimal", true) => Meaning::Decimal { scale: number(&schema["scale"]).unwrap_or(0) },
        ("date", true) => Meaning::Date,
        ("uuid", true) => Meaning::Uuid,
        ("duration", true) => Meaning::Interval,
        ("duration", false) => Meaning::Duration(unit),
        ("time", false) => Meaning::TimeOfDay(unit),
        ("timestamp", false) => Meaning::Instant(unit),
        ("local-timestamp", false) => Meaning::Local(unit),
        _ => Meaning::of_connect(schema["connect.name"].as_str().unwrap_or_default()),
    }
}

fn bytes(schema: &Json, size: Option<usize>) -> Node {
    Node::Bytes {
        size,
        meaning: meaning(schema),
        precision: number(&schema["precision"]).unwrap_or(38),
    }
}

impl Parser {
    fn push(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn add(&mut self, schema: &Json, namespace: &str) -> Result<usize> {
        if let Json::Array(branches) = schema {
            let branches =
                branches.iter().map(|branch| self.add(branch, namespace)).collect::<Result<_>>()?;
            return Ok(self.push(Node::Union(branches)));
        }
        let kind = match (schema, &schema["type"]) {
            (Json::String(kind), _) | (_, Json::String(kind)) => kind.as_str(),
            (_, Json::Null) => bail!("a schema has no `type`"),
            (_, inner) => return self.add(inner, namespace),
        };
        let node = match kind {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int(meaning(schema)),
            "long" => Node::Long(meaning(schema)),
            "float" => Node::Float,
            "double" => Node::Double,
            "string" => Node::Text(meaning(schema)),
            "bytes" if schema["logicalType"] == "big-decimal" => Node::BigDecimal,
            "bytes" => bytes(schema, None),
            "array" => Node::Array(self.add(&schema["items"], namespace)?),
            "map" => Node::Map(self.add(&schema["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" => return self.define(kind, schema, namespace),
            name => {
                let known = self.named.get(&full_name(name, namespace)).or(self.named.get(name));
                return Ok(*known.ok_or_else(|| format!("the type `{name}` is not defined"))?);
            }
        };
        Ok(self.push(node))
    }

    fn define(&mut self, kind: &str, schema: &Json, namespace: &str) -> Result<usize> {
        let name = schema["name"].as_str().ok_or_else(|| format!("a {kind} has no `name`"))?;
        let name = full_name(name, schema["namespace"].as_str().unwrap_or(namespace));
        let namespace = name.rsplit_once('.').unwrap_or_default().0;
        let index = self.push(Node::Null);
        self.named.insert(name.clone(), index);
        self.nodes[index] = match kind {
            "enum" => Node::Enum(texts(&schema["symbols"]).map(str::to_owned).collect()),
            "fixed" => {
                let size = number(&schema["size"]).and_then(|size| size.try_into().ok());
                bytes(schema, Some(size.ok_or_else(|| format!("`{name}` has no `size`"))?))
            }
            _ if name == "io.debezium.data.VariableScaleDecimal" => Node::ScaledDecimal,
            _ => {
                let fields = schema["fields"]
                    .as_array()
                    .ok_or_else(|| format!("`{name}` has no `fields`"))?;
                let fields = fields
                    .iter()
                    .map(|field| self.field(field, namespace))
                    .collect::<Result<_>>()?;
                let names = [name.as_str()].into_iter().chain(texts(&schema["aliases"]));
                Node::Record(Record {
                    names: names.map(|name| full_name(name, namespace)).collect(),
                    fields,
                })
            }
        };
        Ok(index)
    }

    fn field(&mut self, field: &Json, namespace: &str) -> Result<Field> {
        let name = field["name"].as_str().ok_or("a field has no `name`")?;
        Ok(Field {
            names: [name].into_iter().chain(texts(&field["aliases"])).map(str::to_owned).collect(),
            node: self.add(&field["type"], namespace).at(|| format!("field `{name}`"))?,
            default: field.get("default").cloned(),
            absent: None,
        })
    }
}
