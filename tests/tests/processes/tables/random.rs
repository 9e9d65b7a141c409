//! Every operator of tables against its model: on random changes and threads, through kills, and in a
//! companion.

use fastrand::Rng;
use serde_json::{Value, json};

use super::contents;
use super::model::{self, Table};
use crate::operators::histories::{run_somehow, seeds, sorted};
use crate::sandbox;

const INPUTS: [&str; 3] = ["people", "badges", "purchases"];

fn row(input: &str, random: &mut Rng, people: i64) -> Value {
    let person = (random.u8(..10) > 0).then(|| random.i64(0..people));
    match input {
        "people" => {
            let country = ["de", "fr", "es", "it"][random.usize(..4)];
            json!({ "id": random.i64(0..people), "country": country, "referrer": person })
        }
        "badges" => json!({ "id": random.i64(0..people), "level": random.i64(0..3) }),
        _ => {
            json!({ "id": random.i64(0..people * 20), "person": person, "cents": random.i64(-5..30) })
        }
    }
}

/// Changes the table, and gives the line that says so. Some lines are about rows that are not there.
fn change(table: &mut Table, row: Value, random: &mut Rng) -> Value {
    let id = row["id"].as_i64().unwrap();
    match random.u16(..1000) {
        0 => {
            table.clear();
            json!({ "op": "t" })
        }
        1..250 => {
            table.remove(&id);
            json!({ "op": "d", "before": { "id": id } })
        }
        250..350 => {
            let old = random.i64(0..=id + 1);
            table.remove(&old);
            table.insert(id, row.clone());
            json!({ "op": "u", "before": { "id": old }, "after": row })
        }
        _ => {
            table.insert(id, row.clone());
            json!({ "op": "u", "before": null, "after": row })
        }
    }
}

fn countries_of(tables: &[Table; 3]) -> Vec<Value> {
    model::outputs(tables).into_iter().find(|output| output.0 == "countries").unwrap().2
}

fn check_history(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let people = [3, 40, 300][seed as usize % 3];
    let mut tables = <[Table; 3]>::default();
    let run = sandbox("tables");
    let mut arguments = "--data-dir data".to_owned();
    arguments.extend(INPUTS.map(|input| format!(" --input {input}={input}.jsonl")));
    for (output, ..) in model::outputs(&tables) {
        arguments += &format!(" --output {output}={output}.jsonl");
    }
    for part in 0..3 {
        for (input, table) in INPUTS.iter().zip(&mut tables) {
            let lines = (0..random.usize(1..500)).map(|_| {
                format!("{}\n", change(table, row(input, &mut random, people), &mut random))
            });
            run.append(&format!("{input}.jsonl"), &String::from_iter(lines));
        }
        match part {
            1 => drop(run.ok(&format!("{arguments} --companion SELF"))),
            _ => run_somehow(&run, &arguments, &mut random, true),
        }
        for (output, key, rows) in model::outputs(&tables) {
            let found = contents(&run.read(&format!("{output}.jsonl")), key);
            assert_eq!(sorted(found), sorted(rows), "seed {seed}, part {part}, `{output}`");
        }
    }

    for input in INPUTS {
        run.append(&format!("{input}.jsonl"), "{\"op\": \"t\"}\n");
    }
    run.ok(&arguments);
    let status: Value = serde_json::from_str(&run.ok("status --data-dir data --json").out).unwrap();
    for (id, computation) in status["computations"].as_object().unwrap() {
        assert!(
            computation["states"].as_object().unwrap().values().all(|keys| keys == 0),
            "{id}: {computation}"
        );
    }
}

#[test]
fn every_operator_agrees_with_its_query_and_leaves_nothing_behind() {
    seeds().for_each(check_history);
}

#[test]
fn extremes_of_thousands_of_values_stay_right_as_rows_go_from_either_end() {
    let mut random = Rng::with_seed(1);
    let mut tables = <[Table; 3]>::default();
    tables[0].insert(1, json!({ "id": 1, "country": "de" }));
    let run = sandbox("tables");
    run.write_rows("people.jsonl", tables[0].values());
    run.write("badges.jsonl", "");
    let arguments = "--data-dir data --input people=people.jsonl --input badges=badges.jsonl --input purchases=purchases.jsonl \
        --output countries=countries.jsonl";
    for (part, kept) in [3000, 2990, 2900, 400, 150, 2, 0].into_iter().enumerate() {
        let purchases = &mut tables[2];
        let mut changes = Vec::new();
        for _ in 0..if part < 4 { 4000 } else { 0 } {
            let id = random.i64(0..6000);
            purchases.insert(id, json!({ "id": id, "person": 1, "cents": random.i64(0..5000) }));
            changes.push(json!({ "op": "u", "after": purchases[&id] }));
        }
        let mut ids = Vec::from_iter(purchases.keys().copied());
        ids.sort_by_key(|id| purchases[id]["cents"].as_i64());
        while ids.len() > kept {
            let id = ids.remove(if random.bool() { 0 } else { ids.len() - 1 });
            purchases.remove(&id);
            changes.push(json!({ "op": "d", "before": { "id": id } }));
        }
        run.append(
            "purchases.jsonl",
            &String::from_iter(changes.iter().map(|it| format!("{it}\n"))),
        );
        run.ok(&format!("{arguments}{}", if part == 4 { " --companion SELF" } else { "" }));

        let rows = countries_of(&tables);
        assert_eq!(contents(&run.read("countries.jsonl"), "country"), rows, "part {part}");
    }
    let status: Value = serde_json::from_str(&run.ok("status --data-dir data --json").out).unwrap();
    let states = status["computations"]["countries"]["states"].as_object().unwrap();
    assert!(states.values().all(|keys| keys == 0), "{states:?}");
}

#[test]
fn a_row_that_thousands_refer_to_is_changed_again_while_they_are_joined_anew() {
    let mut tables = <[Table; 3]>::default();
    tables[2]
        .extend((0..10_000).map(|id| (id, json!({ "id": id, "person": 1, "cents": id % 50 }))));
    let run = sandbox("tables");
    run.write_rows("purchases.jsonl", tables[2].values());
    run.write("badges.jsonl", "");
    let arguments = "--data-dir data --input people=people.jsonl --input badges=badges.jsonl --input purchases=purchases.jsonl \
        --output countries=countries.jsonl";
    for countries in [&["de"][..], &["fr", "es", "de", "it"]] {
        for country in countries {
            tables[0].insert(1, json!({ "id": 1, "country": country }));
            run.append(
                "people.jsonl",
                &format!("{}\n", json!({ "op": "u", "after": tables[0][&1] })),
            );
        }
        run.ok(arguments);
        let rows = countries_of(&tables);
        assert_eq!(contents(&run.read("countries.jsonl"), "country"), rows);
    }
}
