use super::killer::Scenario;
use super::model::{assert_echoes, assert_same, assert_sums, assert_tallies, numbers};

const ASYNC: Scenario = Scenario {
    handler: "async",
    rows: 12_000,
    keys: 101,
    burst: 200,
    variables: &[],
    stream: "tallies",
    ripe_at: 1,
};

const LEDGER: Scenario = Scenario { handler: "ledger", ..ASYNC };

fn tallies_survive_kills(scenario: Scenario) {
    scenario.survives_kills(|run| {
        assert_tallies(&scenario.output(run), scenario.rows, scenario.keys);
        assert_sums(run, scenario.rows, scenario.keys);
    });
}

#[test]
fn async_calls() {
    tallies_survive_kills(ASYNC);
}

#[test]
fn async_calls_that_are_retried() {
    tallies_survive_kills(Scenario { handler: "retrying", ..ASYNC });
}

#[test]
fn a_sink_that_skips_what_it_has_seen() {
    tallies_survive_kills(LEDGER);
}

#[test]
fn a_sink_that_fails_after_writing_is_offered_the_same_rows_again() {
    let scenario = Scenario { rows: 1000, ..LEDGER };
    let run = scenario.sandbox();
    run.write("lose-reply", "");
    run.fails(&scenario.arguments(), 1, &["the reply was lost"]);
    let written = numbers(&scenario.output(&run)).len();
    assert!(run.ok(&scenario.arguments()).err.contains(&format!("repeated {written}\n")));
    assert_tallies(&scenario.output(&run), scenario.rows, scenario.keys);
}

/// 6,000 keys of 32 KiB are 187 MiB, and each is read back and changed.
#[test]
fn state_larger_than_the_cache() {
    let scenario =
        Scenario { handler: "heavy", rows: 12_000, keys: 6000, burst: 100, ripe_at: 6000, ..ASYNC };
    scenario.survives_kills(|run| {
        assert_tallies(&scenario.output(run), scenario.rows, scenario.keys);
    });
}

/// A timer waits for 205,000 rows, so that many are pending while the first ones fire.
#[test]
fn more_timers_than_memory_holds() {
    let scenario = Scenario {
        handler: "delayed",
        rows: 240_000,
        keys: 101,
        burst: 4000,
        variables: &[("DELAY", "2050")],
        stream: "delayed",
        ripe_at: 205_000,
    };
    scenario.survives_kills(|run| {
        let output = scenario.output(run);
        assert!(numbers(&output).is_sorted_by_key(|echo| echo[1] / 100), "they fired out of order");
        assert_echoes(&output, scenario.rows, scenario.keys);
        assert_eq!(run.state("delayed", "key").len(), 0);
    });
}

#[test]
fn late_timers() {
    let scenario = Scenario {
        handler: "late",
        rows: 60_000,
        keys: 7,
        burst: 2000,
        variables: &[("LATE_EVERY", "100")],
        stream: "closed",
        ripe_at: 1,
    };
    let unbroken = scenario.sandbox();
    unbroken.ok(&scenario.arguments());
    let expected = numbers(&scenario.output(&unbroken));
    let total: u64 = expected.iter().map(|closed| closed[2]).sum();
    assert_eq!(total, (1..=scenario.rows).sum::<u64>());
    scenario.survives_kills(|run| assert_same(&numbers(&scenario.output(run)), &expected));
}
