//! The shortcut for flat JSON gives the row, or the refusal, that the general parser gives.

use fastrand::Rng;
use flow_core::row::MAX_ROW_BYTES;
use flow_core::schema::{Column, Schema, Type};

use super::dialect::Dialect;
use super::flat_json::FlatJson;
use super::parser::RowParser;

const NAMES: &[&str] = &["a", "A", "ab", "user id", "é", "q\"", "b\\", "t\t", ""];
const FLAT_TYPES: &[Type] = &[
    Type::String,
    Type::Utf8,
    Type::Int32,
    Type::Int64,
    Type::Uint32,
    Type::Uint64,
    Type::Boolean,
];
const OTHER_TYPES: &[Type] =
    &[Type::Int8, Type::Uint16, Type::Double, Type::Json, Type::Uuid, Type::Timestamp, Type::Any];

const STRINGS: &[&str] = &[r#""""#, r#""a""#, r#"" a, b: {} ""#, r#""é😀""#, "\"\x7f\"", r#""12""#];
const BOOLEANS: &[&str] = &["true", "false"];
/// Both sides of each integer type's limit.
const INTEGERS: &[&str] = &[
    "0",
    "7",
    "128",
    "2147483647",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "9223372036854775808",
    "18446744073709551615",
    "18446744073709551616",
];
const NEAR_MISSES: &[&str] = &[
    "null",
    "-0",
    "-1",
    "00",
    "01",
    "1.0",
    "1e2",
    "1 2",
    "True",
    "tru",
    "falsey",
    "[]",
    "{}",
    r#""\n""#,
    r#""\"""#,
    r#""\u00e9""#,
    r#""\ud800""#,
    "\"\t\"",
];
const TELLING_BYTES: &[u8] = b"{}[]:,\"\\ \t\r\x00\x1f\x7f\x80\xc3\xff019.-+eEtfnaA";

fn pick<'a, T>(rng: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

fn schema(rng: &mut Rng) -> Schema {
    let mut names = NAMES.to_vec();
    rng.shuffle(&mut names);
    names.truncate(rng.usize(0..=4));

    let mut columns = Vec::new();
    for name in names {
        let types = if rng.u8(..10) == 0 { OTHER_TYPES } else { FLAT_TYPES };
        let ty = pick(rng, types).clone();
        let ty = match rng.u8(..20) {
            0 => Type::Optional(Box::new(ty.nullable())),
            1..6 => ty.nullable(),
            _ => ty,
        };
        columns.push(Column::new(name, ty));
    }
    Schema { columns }
}

fn value(rng: &mut Rng, ty: &Type) -> &'static str {
    let values = match ty.required() {
        _ if rng.u8(..10) == 0 => *pick(rng, &[STRINGS, BOOLEANS, INTEGERS, NEAR_MISSES]),
        Type::String | Type::Utf8 | Type::Json | Type::Uuid => STRINGS,
        Type::Boolean => BOOLEANS,
        _ => INTEGERS,
    };
    values[rng.usize(..values.len())]
}

fn line(rng: &mut Rng, schema: &Schema) -> Vec<u8> {
    let mut columns = Vec::from_iter(&schema.columns);
    match rng.u8(..20) {
        0 => rng.shuffle(&mut columns),
        1 => _ = columns.pop(),
        2 => columns.extend(schema.columns.first()),
        _ => {}
    }

    let gap = *pick(rng, &["", "", " ", "  "]);
    let mut entries = Vec::new();
    for column in columns {
        let key = serde_json::to_string(&column.name).unwrap();
        entries.push(format!("{gap}{key}{gap}:{gap}{}{gap}", value(rng, &column.ty)));
    }
    format!("{gap}{{{}}}{gap}", entries.join(",")).into_bytes()
}

fn mutate(rng: &mut Rng, line: &mut Vec<u8>) {
    let at = rng.usize(..=line.len());
    let byte = *pick(rng, TELLING_BYTES);
    match rng.u8(..10) {
        0 => line.truncate(at),
        1..4 if at < line.len() => _ = line.remove(at),
        4..7 if at < line.len() => line[at] = byte,
        _ => line.insert(at, byte),
    }
}

/// The row, after what the output already held; or the refusal.
fn outcome(parse: impl FnOnce(&mut Vec<u8>) -> flow_core::Result) -> Result<Vec<u8>, String> {
    let mut out = b"earlier rows".to_vec();
    parse(&mut out).map_err(|error| error.to_string())?;
    Ok(out)
}

fn agree(schema: &Schema, line: &[u8]) -> bool {
    let mut parser = RowParser::new(schema);
    let chosen = outcome(|out| parser.parse(&Dialect::JsonLines, line, out));
    let general = outcome(|out| parser.parse_general(&Dialect::JsonLines, line, out));
    chosen == general
}

#[test]
fn flat_json_agrees_with_the_general_parser_on_generated_and_mutated_lines() {
    const SEEDS: u64 = 20_000;
    const MUTATIONS: usize = 3;

    // By the number of mutations.
    let mut flat_lines = [0; MUTATIONS + 1];
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let schema = schema(&mut rng);
        let mut line = line(&mut rng, &schema);

        for count in &mut flat_lines {
            assert!(agree(&schema, &line), "seed {seed}: {schema} {}", line.escape_ascii());
            *count += u64::from(FlatJson::new(&schema).parse(&line, &mut Vec::new()).is_some());
            mutate(&mut rng, &mut line);
        }
    }

    let took_the_shortcut = flat_lines[0] > SEEDS / 10 && flat_lines[1] > SEEDS / 200;
    assert!(took_the_shortcut, "too few lines were flat to show anything: {flat_lines:?}");
}

#[test]
fn flat_json_refuses_a_row_past_the_limit() {
    let schema = Schema::from_iter([Column::new("a", Type::String)]);
    let line = format!(r#"{{"a":"{}"}}"#, "x".repeat(MAX_ROW_BYTES));

    let mut parser = RowParser::new(&schema);
    let refusal = parser.parse(&Dialect::JsonLines, line.as_bytes(), &mut Vec::new()).unwrap_err();

    assert!(refusal.to_string().contains("past the limit"), "{refusal}");
}
