//! What each operator of tables should have, computed anew from the whole input.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// Rows by their id.
pub type Table = BTreeMap<i64, Value>;

fn placed(row: &Value, person: Option<&Value>, amount: &Value) -> Value {
    json!({ "id": row["id"], "country": person.map(|person| &person["country"]), "amount": amount })
}

fn countries(rows: &[Value]) -> Vec<Value> {
    let mut groups = BTreeMap::<_, Vec<i64>>::new();
    for row in rows {
        groups.entry(row["country"].as_str()).or_default().push(row["amount"].as_i64().unwrap());
    }
    let summary = |(country, mut amounts): (_, Vec<i64>)| {
        amounts.sort_by(|a, b| b.cmp(a));
        let total: i64 = amounts.iter().sum();
        json!({
            "country": country,
            "rows": amounts.len(),
            "total": total,
            "quarters": total as f64 / 4.0,
            "least": amounts.last(),
            "most": amounts[0],
            "mean": total as f64 / amounts.len() as f64,
            "amounts": BTreeSet::from_iter(&amounts).len(),
            "top": amounts[..amounts.len().min(3)],
        })
    };
    groups.into_iter().map(summary).collect()
}

fn sizes(countries: &[Value]) -> Vec<Value> {
    let size = |is_even| {
        let has_size = |row: &&Value| row["rows"].as_u64().unwrap().is_multiple_of(2) == is_even;
        let count = countries.iter().filter(has_size).count();
        (count > 0).then(|| json!({ "is_even": is_even, "countries": count }))
    };
    [false, true].into_iter().filter_map(size).collect()
}

/// Each output, with its key's column and its rows.
pub fn outputs(
    [people, badges, purchases]: &[Table; 3],
) -> Vec<(&'static str, &'static str, Vec<Value>)> {
    let person = |id: &Value| people.get(&id.as_i64()?);
    let large = purchases.values().filter_map(|row| {
        let cents = row["cents"].as_i64().filter(|&cents| cents > 10)?;
        Some(json!({ "id": row["id"], "person": row["person"], "cents": cents * 2 }))
    });
    let left = Vec::from_iter(
        purchases.values().map(|row| placed(row, person(&row["person"]), &row["cents"])),
    );
    let inner = left.iter().filter(|row| !row["country"].is_null()).cloned();
    let referred = people
        .values()
        .filter_map(|row| Some(placed(row, Some(person(&row["referrer"])?), &Value::Null)));
    let badged = people.iter().map(|(id, row)| {
        placed(row, Some(row), badges.get(id).map_or(&Value::Null, |badge| &badge["level"]))
    });
    let countries = countries(&left);
    vec![
        ("large", "id", large.collect()),
        ("inner", "id", inner.collect()),
        ("referred", "id", referred.collect()),
        ("badged", "id", badged.collect()),
        ("mirrored", "id", purchases.values().cloned().collect()),
        ("sizes", "is_even", sizes(&countries)),
        ("countries", "country", countries),
        ("left", "id", left),
    ]
}
