//! JSON Schema. A record is read as any JSON is, so only defaults and logical types come from here.

use std::borrow::Cow;
use std::collections::BTreeMap;

use flow_core::Result;
use flow_core::schema::{Column, Hints, Notation, Schema, Type, Wire};
use flow_formats::typed::Meaning;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json, json};

/// A few references may stand for any number of schemas.
const MOST_STEPS: usize = 10_000;

pub struct JsonSchema {
    root: Shape,
    /// Those of the latest version, for properties that a record lacks.
    defaults: BTreeMap<String, Box<RawValue>>,
    /// As Kafka Connect describes values, if it has logical types of theirs.
    connect: Option<String>,
}

/// A schema with its references followed, and `null` taken out of its choices.
#[derive(Default)]
struct Shape {
    own: Map<String, Json>,
    kind: String,
    is_nullable: bool,
    properties: Vec<(String, Shape)>,
    items: Option<Box<Shape>>,
}

struct Documents {
    imports: BTreeMap<String, Json>,
    steps: std::cell::Cell<usize>,
}

impl Documents {
    fn shape(&self, schema: &Json, document: &Json, depth: usize) -> Shape {
        self.steps.set(self.steps.get() + 1);
        if depth > 2 * Schema::MOST_DERIVED_DEPTH || self.steps.get() > MOST_STEPS {
            return Shape::default();
        }
        let inner = |schema: &Json| self.shape(schema, document, depth + 1);
        if let Some(reference) = schema["$ref"].as_str() {
            let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
            let document = if name.is_empty() { Some(document) } else { self.imports.get(name) };
            let follow =
                |document: &Json| Some(self.shape(document.pointer(pointer)?, document, depth + 1));
            return document.and_then(follow).unwrap_or_default();
        }
        if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            let others = Vec::from_iter(choices.iter().filter(|choice| choice["type"] != "null"));
            let mut shape = if let [only] = others[..] { inner(only) } else { Shape::default() };
            shape.is_nullable |= others.len() < choices.len();
            shape.own.extend(
                schema.get("default").map(|default| ("default".to_owned(), default.clone())),
            );
            return shape;
        }
        let all =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        let kinds =
            Vec::from_iter(all.iter().filter_map(Json::as_str).filter(|kind| *kind != "null"));
        let is_required = |name: &String| {
            schema["required"].as_array().is_some_and(|all| all.iter().any(|own| own == name))
        };
        let property = |(name, schema): (&String, &Json)| {
            let shape = inner(schema);
            let may_lack = !is_required(name) && !shape.own.contains_key("default");
            (name.clone(), Shape { is_nullable: shape.is_nullable || may_lack, ..shape })
        };
        let is_own = |(key, _): &(&String, &Json)| {
            ["default", "format", "title"].contains(&key.as_str()) || key.starts_with("connect.")
        };
        Shape {
            own: schema
                .as_object()
                .into_iter()
                .flatten()
                .filter(is_own)
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            kind: if let [only] = kinds[..] { only.to_owned() } else { String::new() },
            is_nullable: kinds.len() < all.len(),
            properties: schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(property)
                .collect(),
            items: schema.get("items").map(|items| Box::new(inner(items))),
        }
    }
}

impl Shape {
    fn text(&self, key: &str) -> &str {
        self.own.get(key).and_then(Json::as_str).unwrap_or_default()
    }

    fn column_type(&self) -> Type {
        let ty = match (self.kind.as_str(), self.text("format"), &self.items) {
            _ if let Some(ty) = Meaning::of_connect(self.text("title")).column_type(0) => ty,
            ("boolean", ..) => Type::Boolean,
            ("integer", ..) => Type::Int64,
            ("number", ..) if self.text("title").ends_with("Decimal") => Schema::ANY_DECIMAL,
            ("number", ..) => Type::Double,
            ("string", "date", _) => Type::Date32,
            ("string", "date-time", _) => Type::Timestamp64,
            ("string", "uuid", _) => Type::Uuid,
            ("string", ..) => Type::Utf8,
            ("array", _, Some(items)) => Type::List(Box::new(items.column_type())),
            _ if self.properties.is_empty() => Type::Any,
            _ => Type::Struct(
                self.properties
                    .iter()
                    .map(|(name, own)| Column::new(name, own.column_type()))
                    .collect(),
            ),
        };
        if self.is_nullable { ty.nullable() } else { ty }
    }

    fn as_connect(&self, field: &str) -> Json {
        json!({
            "field": field,
            "type": self.text("connect.type"),
            "name": self.text("title"),
            "parameters": self.own.get("connect.parameters").unwrap_or(&json!({})),
            "fields": Vec::from_iter(self.properties.iter().map(|(name, own)| own.as_connect(name))),
            "items": self.items.as_ref().map(|items| items.as_connect("")),
        })
    }
}

impl JsonSchema {
    pub fn parse(text: &str, imports: &[(String, String)]) -> Result<Self> {
        let imports =
            imports.iter().map(|(name, text)| Ok((name.clone(), serde_json::from_str(text)?)));
        let documents = Documents { imports: imports.collect::<Result<_>>()?, steps: 0.into() };
        let document = serde_json::from_str(text)?;
        let root = documents.shape(&document, &document, 0);
        let connect = text.contains("\"connect.").then(|| root.as_connect("").to_string());
        Ok(Self { root, defaults: BTreeMap::new(), connect })
    }

    pub fn resolve_against(&mut self, later: &Self) {
        let default = |(name, shape): &(String, Shape)| {
            let default = shape.own.get("default").filter(|default| !default.is_null())?;
            Some((name.clone(), serde_json::value::to_raw_value(default).ok()?))
        };
        self.defaults = later.root.properties.iter().filter_map(default).collect();
    }

    pub fn columns(&self) -> Schema {
        Schema::of_records(self.root.column_type())
    }

    /// What is no object stays as it is, for the parser to refuse.
    #[inline]
    pub fn with_defaults<'j>(&self, json: &'j [u8]) -> Cow<'j, [u8]> {
        let fill = || {
            let mut record: BTreeMap<Cow<'_, str>, &RawValue> =
                serde_json::from_slice(json).ok()?;
            for (name, default) in &self.defaults {
                record.entry(name.into()).or_insert(default);
            }
            serde_json::to_vec(&record).ok()
        };
        (!self.defaults.is_empty()).then(fill).flatten().map_or(json.into(), Cow::Owned)
    }

    pub fn described<'j>(&self, json: &'j [u8]) -> Cow<'j, [u8]> {
        let wrap = |schema: &String| {
            [br#"{"schema":"#, schema.as_bytes(), br#","payload":"#, json, b"}"].concat().into()
        };
        self.connect.as_ref().map_or(json.into(), wrap)
    }
}

/// The schema of rows as they are written in JSON. It is closed, so a later one may add a property.
pub fn schema_json(name: &str, schema: &Schema) -> String {
    let mut json = object(&schema.columns);
    json["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    json["title"] = name.into();
    json.to_string()
}

fn object(members: &[Column]) -> Json {
    let properties =
        members.iter().map(|member| (member.name.clone(), type_json(&member.ty, &member.hints)));
    let required =
        members.iter().filter(|member| !member.ty.is_optional()).map(|member| &member.name);
    json!({ "type": "object", "properties": Map::from_iter(properties), "required": Vec::from_iter(required), "additionalProperties": false })
}

fn type_json(ty: &Type, hints: &Hints) -> Json {
    let of = |kind| json!({ "type": kind });
    let text = |format| json!({ "type": "string", "format": format });
    match (ty, &hints.notation) {
        (Type::Optional(inner), _) => json!({ "anyOf": [of("null"), type_json(inner, hints)] }),
        (Type::List(item), _) => json!({ "type": "array", "items": type_json(item, hints) }),
        (Type::Struct(members), _) => object(members),
        (Type::Dict(..) | Type::Tuple(_) | Type::Any | Type::Opaque(_), _) => json!({}),
        (_, Some(Notation::Unit(_))) | (Type::Decimal { .. }, _) => of("number"),
        (_, Some(Notation::Format(_)))
        | (Type::Utf8 | Type::Json | Type::Interval | Type::Interval64, _) => of("string"),
        (Type::Date | Type::Date32, _) => text("date"),
        _ if ty.time_scale().is_some() => text("date-time"),
        (Type::Uuid, _) => text("uuid"),
        // Bytes that are no text are a list of numbers.
        (Type::String, _) => json!({ "type": ["string", "array"] }),
        _ if ty.wire() == Wire::Bool => of("boolean"),
        _ if ty.wire() == Wire::Double => of("number"),
        _ => of("integer"),
    }
}
