//! An inner join of a sparse input and a dense one, most of whose rows need not wait.

use fastrand::Rng;
use flow_tests::{Sandbox, json_lines};
use serde_json::{Value, json};

use crate::sandbox;

const START: u64 = 1_714_557_600;
const ARGUMENTS: &str =
    "--input offers=offers.jsonl --input bids=bids.jsonl --output texts=out.jsonl --data-dir data";

/// A key, and seconds from the start.
type Notice = (u64, u64);

fn rows(notices: &[Notice]) -> impl Iterator<Item = Value> {
    notices.iter().enumerate().map(|(number, (key, time))| {
        json!({ "key": key.to_string(), "text": number.to_string(), "time": START + time })
    })
}

fn pairs(run: &Sandbox) -> Vec<String> {
    let rows = json_lines(&run.read("out.jsonl"));
    let mut pairs = Vec::from_iter(rows.iter().map(|row| row["text"].as_str().unwrap().to_owned()));
    pairs.sort();
    pairs
}

#[test]
fn it_finds_every_pair() {
    let mut random = Rng::with_seed(1);
    let mut notices = |count: u64| {
        let notice = |row| (random.u64(..200), row * 3000 / count + random.u64(..20));
        Vec::from_iter((0..count).map(notice))
    };
    let offers = notices(2500);
    let bids = notices(12_000);
    let mut expected = Vec::new();
    for (offer, (key, time)) in offers.iter().enumerate() {
        let is_near = |bid: &Notice| bid.0 == *key && (*time..=time + 65).contains(&(bid.1 + 5));
        let near = bids.iter().enumerate().filter(|(_, bid)| is_near(bid));
        expected.extend(near.map(|(bid, _)| format!("{offer} {bid}")));
    }
    expected.sort();

    for flags in ["--threads 1", "--threads 3", "--companion SELF"] {
        let run = sandbox("pairs");
        run.write_rows("offers.jsonl", rows(&offers));
        run.write_rows("bids.jsonl", rows(&bids));
        run.ok(&format!("{ARGUMENTS} {flags}"));
        assert!(pairs(&run) == expected, "{flags}");
        assert!(run.state("pairs", "flow-join").is_empty());
    }
}

#[test]
fn a_row_that_is_added_after_its_partner_was_let_go_is_late() {
    let run = sandbox("pairs");
    let offers = [vec![(1, 0)], vec![(2, 500); 1999]].concat();
    run.write_rows("offers.jsonl", rows(&offers));
    let poison = json!({ "key": "1", "text": "poison", "time": START + 11 });
    run.write_rows("bids.jsonl", rows(&[(3, 1); 1000]).chain(rows(&[(1, 10)])).chain([poison]));
    run.fails(ARGUMENTS, 1, &["line 1002"]);

    run.append("offers.jsonl", &format!("{}\n", rows(&[(1, 9)]).next().unwrap()));
    run.ok(&format!("{ARGUMENTS} --dead-letter dead.jsonl"));
    let letters = run.read("dead.jsonl");
    assert_eq!(pairs(&run), ["0 0"]);
    assert!(letters.lines().count() == 2 && letters.contains("late"), "{letters}");
}
