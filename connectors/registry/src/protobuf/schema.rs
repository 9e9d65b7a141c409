//! A writer's messages, as the decoder walks them.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flow_core::{Result, bail};
use flow_formats::typed::Names;
use prost::Message as _;
use prost_types::field_descriptor_proto::{Label, Type as Declared};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
};

use super::well_known::{self, WellKnown};

/// The parser of the text goes as deep as its braces do.
const MOST_NESTING: usize = 50;

/// Messages name each other by their indexes.
#[derive(Default)]
pub struct ProtoSchema {
    pub(super) messages: Vec<Message>,
    /// Those at the top of its own file, which a record chooses among.
    pub(super) top: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Message {
    pub full_name: String,
    pub fields: Vec<Field>,
    /// By number, each field's index.
    pub numbers: Vec<(u32, usize)>,
    /// Numbers below this may have been in use.
    pub next_number: u32,
    pub nested: Vec<usize>,
    pub is_map_entry: bool,
    pub well_known: Option<WellKnown>,
}

#[derive(Clone)]
pub(super) struct Field {
    /// Its own, and then that of a later version.
    pub names: Vec<String>,
    pub number: u32,
    pub kind: Kind,
    pub is_repeated: bool,
    /// Whether it is null when it is not set, and not its type's zero.
    pub has_presence: bool,
    pub oneof: Option<i32>,
    /// As its declaration spells it.
    pub default: Option<String>,
}

#[derive(Clone)]
pub(super) enum Kind {
    Scalar(Declared),
    /// Each value's number and name.
    Enum(Arc<[(i32, String)]>),
    Message(usize),
}

impl Names for Message {
    fn name(&self, index: usize) -> Option<&str> {
        Some(&self.fields.get(index)?.names[0])
    }

    fn position(&self, name: &str) -> Option<usize> {
        let find = |is_it: &dyn Fn(&[String]) -> bool| {
            self.fields.iter().position(|field| is_it(&field.names))
        };
        // A name that has gone to another number is that one's now.
        find(&|names| names.last().is_some_and(|own| own == name))
            .or_else(|| find(&|names| names.iter().any(|own| own.eq_ignore_ascii_case(name))))
    }
}

/// A registry has a file as text, or as the client that registered it sent it: its descriptor in Base64.
fn parse_file(text: &str) -> Result<FileDescriptorProto> {
    if let Ok(descriptor) = BASE64_STANDARD.decode(text) {
        return Ok(FileDescriptorProto::decode(&descriptor[..])?);
    }
    let mut depths = text.bytes().scan(0usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    });
    if depths.any(|depth| depth > MOST_NESTING) {
        bail!("it nests more than {MOST_NESTING} deep");
    }
    Ok(protox_parse::parse("schema.proto", text).map_err(|error| error.to_string())?)
}

fn qualified(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}

#[derive(Default)]
struct Builder<'f> {
    schema: ProtoSchema,
    /// By full name.
    types: HashMap<String, Kind>,
    /// By message: its declaration, and whether that is in the syntax `proto3`.
    declared: Vec<(&'f DescriptorProto, bool)>,
}

impl<'f> Builder<'f> {
    fn add(
        &mut self,
        scope: &str,
        messages: &'f [DescriptorProto],
        enums: &[EnumDescriptorProto],
        is_proto3: bool,
    ) -> Vec<usize> {
        for own in enums {
            let values = own.value.iter().map(|value| (value.number(), value.name().to_owned()));
            self.types.insert(qualified(scope, own.name()), Kind::Enum(values.collect()));
        }
        let add = |message: &'f DescriptorProto| {
            let index = self.declared.len();
            let full_name = qualified(scope, message.name());
            self.types.insert(full_name.clone(), Kind::Message(index));
            self.declared.push((message, is_proto3));
            self.schema.messages.push(Message::default());
            let used = message.field.iter().map(|field| field.number().saturating_add(1));
            let reserved =
                message.reserved_range.iter().map(|range| range.end()).filter(|&end| end < 19_000);
            self.schema.messages[index] = Message {
                nested: self.add(&full_name, &message.nested_type, &message.enum_type, is_proto3),
                next_number: used.chain(reserved).fold(1, i32::max).unsigned_abs(),
                is_map_entry: message.options.as_ref().is_some_and(|options| options.map_entry()),
                well_known: WellKnown::of(&full_name),
                full_name,
                ..Message::default()
            };
            index
        };
        messages.iter().map(add).collect()
    }

    /// A name is looked for in the innermost scope first.
    fn kind_named(&self, name: &str, scope: &str) -> Result<Kind> {
        let mut scopes = std::iter::successors(Some(scope), |scope| {
            (!scope.is_empty()).then(|| scope.rsplit_once('.').unwrap_or_default().0)
        });
        let found = match name.strip_prefix('.') {
            Some(full) => self.types.get(full),
            None => scopes.find_map(|scope| self.types.get(&qualified(scope, name))),
        };
        Ok(found.cloned().ok_or_else(|| format!("the type `{name}` is not defined"))?)
    }

    fn field(&self, field: &FieldDescriptorProto, scope: &str, has_zeros: bool) -> Result<Field> {
        let kind = match &field.type_name {
            _ if field.r#type == Some(Declared::Group as i32) => {
                bail!("`{}` is a group, which is not read", field.name())
            }
            Some(name) => self.kind_named(name, scope)?,
            None => Kind::Scalar(field.r#type()),
        };
        let has_zero = has_zeros && field.oneof_index.is_none() && !field.proto3_optional()
            || field.default_value.is_some();
        Ok(Field {
            names: vec![field.name().to_owned()],
            number: field.number().unsigned_abs(),
            is_repeated: field.label() == Label::Repeated,
            has_presence: !has_zero || matches!(kind, Kind::Message(_)),
            oneof: field.oneof_index,
            default: field.default_value.clone(),
            kind,
        })
    }
}

impl ProtoSchema {
    pub fn parse(text: &str, imports: &[&str]) -> Result<Self> {
        let known = well_known::files();
        let texts = known.iter().map(String::as_str).chain(imports.iter().copied()).chain([text]);
        let files = texts.map(parse_file).collect::<Result<Vec<_>>>()?;
        let mut builder = Builder::default();
        for file in &files {
            builder.schema.top = builder.add(
                file.package(),
                &file.message_type,
                &file.enum_type,
                file.syntax() == "proto3",
            );
        }
        for (index, &(declared, is_proto3)) in builder.declared.iter().enumerate() {
            let Message { full_name, is_map_entry, .. } = &builder.schema.messages[index];
            let fields = declared
                .field
                .iter()
                .map(|field| builder.field(field, full_name, is_proto3 || *is_map_entry));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            let message = &mut builder.schema.messages[index];
            message.numbers = fields.iter().map(|field| field.number).zip(0..).collect();
            message.numbers.sort_unstable();
            message.fields = fields;
        }
        Ok(builder.schema)
    }

    /// Takes a later version's names, by number, and the zeros of its new fields.
    pub fn resolve_against(&mut self, later: &Self) {
        for message in &mut self.messages {
            let same = later.messages.iter().rfind(|theirs| theirs.full_name == message.full_name);
            for theirs in same.into_iter().flat_map(|same| &same.fields) {
                if let Some(own) = message.fields.iter_mut().find(|own| own.number == theirs.number)
                {
                    own.names.extend(theirs.names.iter().cloned());
                } else if !message.fields.iter().any(|own| own.names[0] == theirs.names[0]) {
                    // No record has it, and the index of a message would be that of another schema.
                    let kind = if let Kind::Message(_) = theirs.kind {
                        Kind::Scalar(Declared::Bytes)
                    } else {
                        theirs.kind.clone()
                    };
                    message.fields.push(Field { kind, oneof: None, ..theirs.clone() });
                }
            }
        }
    }
}
