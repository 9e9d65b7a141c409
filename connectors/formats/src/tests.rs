//! The shortcut for flat JSON gives the row, or the refusal, that the general parser gives.

use fastrand::Rng;
use flow_core::row::MAX_ROW_BYTES;
use flow_core::schema::{Column, Notation, Schema, TimeUnit, Type};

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
    Type::Int8,
    Type::Uint16,
    Type::Double,
    Type::Float,
    Type::Datetime,
];
const OTHER_TYPES: &[Type] = &[
    Type::Json,
    Type::Uuid,
    Type::Timestamp,
    Type::Date,
    Type::Decimal { precision: 18, scale: 2 },
    Type::Any,
];

const STRINGS: &[&str] = &[
    r#""""#,
    r#""a""#,
    r#"" a, b: {} ""#,
    r#""é😀""#,
    "\"\x7f\"",
    r#""12""#,
    r#""\"\\\/\b\f\n\r\t""#,
    r#""a\u00e9\u0000é\uD83D\ude00""#,
    r#""2024-04-27T10:50:00Z""#,
];
const FRACTIONS: &[&str] = &[
    "0.1",
    "-19.90",
    "-0.0",
    "1e2",
    "2.5E-3",
    "1e+38",
    "1e39",
    "1e308",
    "1e309",
    "4.9e-324",
    "1e-999",
    "9007199254740993",
    "1714215000.5",
    "0.1234567890123456789012345",
];
const CONTAINERS: &[&str] =
    &["[ ]", "{ }", r#"[1, -2.5e3, "]", null]"#, r#"{"a":{"b\n":[true,{}]} , "":"}"}"#];
const BOOLEANS: &[&str] = &["true", "false"];
/// Both sides of each integer type's limit.
const INTEGERS: &[&str] = &[
    "0",
    "7",
    "128",
    "9876543",
    "90817263",
    "100000009",
    "2147483647",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "9223372036854775808",
    "18446744073709551615",
    "18446744073709551616",
    "-128",
    "-129",
    "-2147483648",
    "-2147483649",
    "-9223372036854775808",
    "-9223372036854775809",
];
const NEAR_MISSES: &[&str] = &[
    "null",
    "-0",
    "-1",
    "00",
    "01",
    "1:",
    "1/",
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
    r#""\udc00\ud800""#,
    r#""\ud800\u0041""#,
    r#""\u+041""#,
    "1.",
    ".5",
    "1e",
    "+1",
    "[1,]",
    "[1}",
    r#"{"a"}"#,
    "\"\t\"",
];
const TELLING_BYTES: &[u8] = b"{}[]:,\"\\ \t\r\x00\x1f\x7f\x80\xc3\xff019.-+eEtfnuaA";

fn pick<'a, T>(rng: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

fn schema(rng: &mut Rng) -> Schema {
    let mut names = NAMES.to_vec();
    rng.shuffle(&mut names);
    names.truncate(rng.usize(0..=4));

    let mut columns = Vec::new();
    for name in names {
        let types = if rng.u8(..5) == 0 { OTHER_TYPES } else { FLAT_TYPES };
        let ty = pick(rng, types).clone();
        let ty = match rng.u8(..20) {
            0 => Type::Optional(Box::new(ty.nullable())),
            1..6 => ty.nullable(),
            _ => ty,
        };
        let mut column = Column::new(name, ty);
        if rng.u8(..20) == 0 {
            let notations = [Notation::Unit(TimeUnit::Millis), Notation::Time];
            column.hints.notation = Some(pick(rng, &notations).clone());
        }
        columns.push(column);
    }
    Schema { columns }
}

fn any_values(rng: &mut Rng) -> &'static [&'static str] {
    let kinds = [STRINGS, BOOLEANS, INTEGERS, FRACTIONS, CONTAINERS, NEAR_MISSES];
    kinds[rng.usize(..kinds.len())]
}

fn value(rng: &mut Rng, ty: &Type) -> &'static str {
    let values = match ty.required() {
        _ if rng.u8(..10) == 0 => any_values(rng),
        _ if ty.is_optional() && rng.u8(..4) == 0 => &["null"],
        Type::Double | Type::Float | Type::Decimal { .. } if rng.bool() => FRACTIONS,
        Type::String | Type::Utf8 | Type::Json | Type::Uuid => STRINGS,
        Type::Boolean => BOOLEANS,
        _ => INTEGERS,
    };
    values[rng.usize(..values.len())]
}

fn line(rng: &mut Rng, schema: &Schema) -> Vec<u8> {
    let mut columns = Vec::from_iter(&schema.columns);
    match rng.u8(..20) {
        0..6 => rng.shuffle(&mut columns),
        6 | 7 => _ = columns.pop(),
        8 => columns.extend(schema.columns.first()),
        _ => {}
    }

    let gap = *pick(rng, &["", "", " ", "  "]);
    let mut entries = Vec::new();
    for column in columns {
        let key = serde_json::to_string(&column.name).unwrap();
        entries.push(format!("{gap}{key}{gap}:{gap}{}{gap}", value(rng, &column.ty)));
    }
    while rng.u8(..3) == 0 {
        let key = *pick(rng, &["extra", "extra", "AB", "\\u0061"]);
        let values = any_values(rng);
        let entry = format!("\"{key}\":{gap}{}", pick(rng, values));
        entries.insert(rng.usize(..=entries.len()), entry);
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

fn is_flat(schema: &Schema, line: &[u8]) -> bool {
    FlatJson::new(schema).and_then(|mut flat| flat.parse(line, &mut Vec::new())).is_some()
}

#[test]
fn ordinary_rows_take_the_shortcut() {
    let schema = Schema::from_iter([
        Column::new("a", Type::Int64),
        Column::new("b", Type::Double.nullable()),
        Column::new("c", Type::Utf8.nullable()),
        Column::new("d", Type::Timestamp.nullable()),
    ]);
    for line in [
        r#"{"a":-1,"b":-2.5e-3,"c":"\"\u00e9\ud83d\ude00\n","d":"2024-04-27T10:50:00Z"}"#,
        r#"{"a": 1, "b": null, "c": null, "d": null}"#,
        r#"{"c":"x","b":1,"a":0}"#,
        r#"{"x":{"y":[1.5,"}",{}]},"a":1,"z":false}"#,
        r#"{"a":1}"#,
    ] {
        assert!(is_flat(&schema, line.as_bytes()), "{line}");
        assert!(agree(&schema, line.as_bytes()), "{line}");
    }
}

#[test]
fn a_deep_extra_value_is_left_to_the_general_parser() {
    let schema = Schema::from_iter([Column::new("a", Type::Int64)]);
    let line = format!(r#"{{"a":1,"x":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));

    assert!(!is_flat(&schema, line.as_bytes()));
    assert!(agree(&schema, line.as_bytes()));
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
            *count += u64::from(is_flat(&schema, &line));
            mutate(&mut rng, &mut line);
        }
    }

    let took_the_shortcut = flat_lines[0] > SEEDS / 20 && flat_lines[1] > SEEDS / 200;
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
