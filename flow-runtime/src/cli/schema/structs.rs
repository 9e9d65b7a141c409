//! Columns as Rust. Their names are others' text, so they reach it only as identifiers and literals.

use std::collections::BTreeSet;

use flow_core::schema::{Column, Schema, Type};

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false final fn \
    for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct super trait true try \
    type typeof unsafe unsized use virtual where while yield";
/// Those that the prelude has, or that a field's type may be.
const TAKEN: &str = "Self Option Vec String Box Result Error Row Message Change Context Output State Stream Window Timer Timestamp Duration Decimal App Resource Counter Secret";

struct Structs {
    names: BTreeSet<String>,
    /// Their declarations.
    nested: Vec<String>,
}

pub fn message(stream: &str, schema: &Schema) -> String {
    let mut structs =
        Structs { names: TAKEN.split(' ').map(str::to_owned).collect(), nested: Vec::new() };
    let mut key = Vec::from_iter(
        schema.columns.iter().filter_map(|column| Some((column.hints.key_place?, &column.name))),
    );
    key.sort();
    let key = Vec::from_iter(key.into_iter().map(|(_, name)| name));
    let key = if key.is_empty() { String::new() } else { format!(", primary_key = {key:?}") };
    let (_, own) = structs.declare(stream, &schema.columns);
    let message = format!("#[flow_message(streams = [{:?}]{key})]\n{own}", words(stream).join("_"));
    [vec![message], structs.nested].concat().join("\n\n")
}

/// In lower case: `orderID` and `Order Id` both have `order` and `id`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower = false;
    for own in name.chars() {
        spaced.extend((follows_lower && own.is_ascii_uppercase()).then_some(' '));
        spaced.push(if own.is_ascii_alphanumeric() { own.to_ascii_lowercase() } else { ' ' });
        follows_lower = own.is_ascii_lowercase() || own.is_ascii_digit();
    }
    let mut words = Vec::from_iter(spaced.split_whitespace().map(str::to_owned));
    if words.first().is_none_or(|first| first.starts_with(|digit: char| digit.is_ascii_digit())) {
        words.insert(0, "column".to_owned());
    }
    words
}

/// The name, with a number after it if it is taken.
fn unique(name: &str, taken: &mut BTreeSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}{number}"));
    std::iter::once(name.to_owned())
        .chain(numbered)
        .find(|name| taken.insert(name.clone()))
        .unwrap_or_default()
}

impl Structs {
    /// The struct's name, and its declaration.
    fn declare(&mut self, plural: &str, members: &[Column]) -> (String, String) {
        let name = String::from_iter(
            words(plural).iter().map(|word| word[..1].to_uppercase() + &word[1..]),
        );
        let is_plain_plural =
            !["ss", "us", "is", "ies", "ses"].iter().any(|end| name.ends_with(end));
        let name = unique(
            name.strip_suffix('s').filter(|_| is_plain_plural).unwrap_or(&name),
            &mut self.names,
        );
        let mut fields = BTreeSet::new();
        let mut text = format!("struct {name} {{\n");
        for member in members {
            let field = words(&member.name).join("_");
            let field = unique(
                &if KEYWORDS.split(' ').any(|word| word == field) { field + "_" } else { field },
                &mut fields,
            );
            let mut options = Vec::from_iter(
                (field != member.name).then(|| format!("rename = {:?}", member.name)),
            );
            let ty = self.rust_type(&member.ty, &member.name, &mut options);
            text.extend(
                (!options.is_empty()).then(|| format!("    #[column({})]\n", options.join(", "))),
            );
            text += &format!("    {field}: {ty},\n");
        }
        (name, text + "}")
    }

    /// `options` gets what its field must say of it.
    fn rust_type(&mut self, ty: &Type, field: &str, options: &mut Vec<String>) -> String {
        let plain = match ty {
            Type::Optional(inner) => {
                return format!("Option<{}>", self.rust_type(inner, field, options));
            }
            Type::List(item) => return format!("Vec<{}>", self.rust_type(item, field, options)),
            Type::Dict(key, value) => {
                return format!(
                    "std::collections::BTreeMap<{}, {}>",
                    self.rust_type(key, field, options),
                    self.rust_type(value, field, options)
                );
            }
            Type::Struct(members) if !members.is_empty() => {
                let (name, declaration) = self.declare(field, members);
                self.nested.push(format!("#[derive(FlowType)]\n{declaration}"));
                return name;
            }
            Type::Decimal { precision, scale } => {
                options.push(format!("decimal({precision}, {scale})"));
                "Decimal"
            }
            Type::Timestamp | Type::Timestamp64 | Type::Datetime | Type::Datetime64 => {
                options.push("wide".to_owned());
                "flow_runtime::jiff::Timestamp"
            }
            Type::Date | Type::Date32 => "flow_runtime::jiff::civil::Date",
            Type::Interval | Type::Interval64 => "flow_runtime::jiff::SignedDuration",
            Type::Uuid => "flow_runtime::uuid::Uuid",
            Type::Int8 | Type::Int16 => "i16",
            Type::Int32 => "i32",
            Type::Int64 => "i64",
            Type::Uint8 | Type::Uint16 | Type::Uint32 => "u32",
            Type::Uint64 => "u64",
            Type::Float => "f32",
            Type::Double => "f64",
            Type::Boolean => "bool",
            Type::String => "Vec<u8>",
            Type::Utf8 | Type::Json => "String",
            Type::Any | Type::Struct(_) | Type::Tuple(_) | Type::Opaque(_) => {
                "flow_runtime::yson::Yson"
            }
        };
        plain.to_owned()
    }
}
