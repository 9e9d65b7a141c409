//! Each example as a process, on data like that of its official test.

use std::collections::BTreeMap;

use flow_tests::{Ended, Sandbox, eventually, json_lines, signal, sorted_lines};
use serde_json::{Value, json};

macro_rules! example {
    ($name:literal) => {
        Sandbox::new(env!(concat!("CARGO_BIN_EXE_", $name)))
    };
}

/// Runs in process, then through a companion, then through one that is killed in mid-run.
fn every_way(run: &Sandbox, arguments: &str, check: impl Fn(&Ended)) {
    for (companion, kills) in [("", false), ("--companion SELF", false), ("--companion SELF", true)]
    {
        let _ = std::fs::remove_dir_all(run.path("data"));
        // The first input comes through a pipe, so that the kill falls between its two halves.
        let pipe = run.path(format!(
            "pipe.{}",
            arguments.split(' ').nth(1).unwrap().rsplit('.').next().unwrap()
        ));
        let file = arguments.split(['=', ' ']).nth(2).unwrap();
        let _ = std::fs::remove_file(&pipe);
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let piped = arguments.replacen(file, pipe.to_str().unwrap(), 1);
        let running = run.start(&format!("{piped} --data-dir data --fast-forward --listen 0 --set log.level=info,flow_runtime=debug {companion}"));
        let (text, mut writer) =
            (run.read(file), std::fs::File::options().write(true).open(&pipe).unwrap());
        let (first, second) = text.as_bytes().split_at(text.len() / 2);
        std::io::Write::write_all(&mut writer, first).unwrap();
        if kills {
            let address = running.logged("monitoring at http://");
            let has_begun =
                |line: &str| line.starts_with("flow_batches_total") && !line.ends_with(" 0");
            eventually(|| {
                flow_tests::http_get(&address, "localhost", "/metrics")
                    .1
                    .lines()
                    .any(has_begun)
                    .then_some(())
            });
            signal(running.logged("started the companion as process ").parse().unwrap(), "KILL");
        }
        std::io::Write::write_all(&mut writer, second).unwrap();
        drop(writer);
        let ended = running.wait();
        assert_eq!(
            (ended.code, ended.err.contains("starting it again")),
            (Some(0), kills),
            "{}",
            ended.err
        );
        check(&ended);
    }
}

fn by_key(lines: &[Value], key: &str, value: &str) -> BTreeMap<String, i64> {
    lines
        .iter()
        .map(|line| (line["key"][key].to_string(), line["value"][value].as_i64().unwrap()))
        .collect()
}

#[test]
fn every_example_runs_on_its_own_sample() {
    for (run, expected) in [
        (example!("word_count"), r#"{"word":"to","count":2}"#),
        (example!("async_request"), r#"{"total_length":16}"#),
        (example!("retryable_async_request"), r#"{"total_length":16}"#),
        (example!("wait_click_join"), r#""click_time":1714215004"#),
        (example!("shuffle"), r#"{"count":4}"#),
        (example!("url_downloader"), "length: 28, digits: 3"),
        (example!("external_state_join"), "Blue Mug"),
        (example!("static_table_join"), "blue mug"),
        (example!("sessions"), r#""end":"2024-05-01T09:25:00Z","requests":3"#),
        (example!("page_stats"), r#""rank":1,"page":"/home","views":3"#),
        (example!("payments"), r#"{"order_id":2,"amount":250.00,"rate":1.069800,"#),
        (example!("http_enrich"), r#"{"request_id":5,"length":10}"#),
        (example!("order_saga"), r#""is_shipped":true"#),
    ] {
        let out = run.ok("--fast-forward").out;
        assert!(out.contains(expected), "{out}");
        run.ok("check");
    }
}

#[test]
fn own_connectors_write_each_high_once() {
    let run = example!("own_connectors");
    for _ in 0..2 {
        run.ok("--data-dir data");
    }
    assert_eq!(std::fs::read_dir(run.path("outbox")).unwrap().count(), 3);
}

#[test]
fn word_count() {
    let (run, mut random, mut counts) =
        (example!("word_count"), fastrand::Rng::with_seed(1), BTreeMap::new());
    let words = Vec::from_iter(
        (0..1500).map(|_| String::from_iter((0..random.u8(1..=4)).map(|_| random.lowercase()))),
    );
    words.iter().for_each(|word| *counts.entry(json!(word).to_string()).or_default() += 1);
    run.write_rows("in.jsonl", words.iter().map(|word| json!({ "word": word })));
    every_way(&run, "--input words=in.jsonl", |_| {
        assert_eq!(by_key(&run.state("mapper", "word-state"), "word", "count"), counts)
    });
}

#[test]
fn async_request_with_and_without_retries() {
    let totals = (1..)
        .map(|i: u64| i * 1_844_674_407_370_955_161)
        .take(10)
        .zip([554, 234, 334, 651, 425, 442, 323, 233, 756, 524]);
    let (mut random, mut events) = (fastrand::Rng::with_seed(1), Vec::new());
    for (key, mut left) in totals.clone() {
        while left > 0 {
            let length = random.usize(..=left.min(20));
            events.push(json!({"key": key, "data": "x".repeat(length)}));
            left -= length;
        }
    }
    random.shuffle(&mut events);
    let expected = BTreeMap::from_iter(totals.map(|(key, total)| (key.to_string(), total as i64)));
    for (run, retries) in
        [(example!("async_request"), false), (example!("retryable_async_request"), true)]
    {
        run.write_rows("in.jsonl", &events);
        every_way(&run, "--input event=in.jsonl", |_| {
            assert_eq!(by_key(&run.state("state", "/state"), "key", "total_length"), expected);
            assert!(!retries || run.state("processor", "request-state").is_empty());
        });
    }
}

#[test]
fn wait_click_join() {
    let (run, mut random) = (example!("wait_click_join"), fastrand::Rng::with_seed(1));
    let (mut hits, mut actions, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    for number in 0..2000 {
        let (id, time) = (format!("hit_{number}"), 1_714_215_000 + random.u64(..500));
        let (is_shown, click) =
            (random.u8(..5) > 0, (random.u8(..4) == 0).then(|| time + random.u64(..10)));
        hits.push((
            time + random.u64(..10),
            json!({"hit_id": id, "hit_time": time, "hit_payload": id}),
        ));
        for (is_click, at) in
            is_shown.then_some((false, time)).into_iter().chain(click.map(|at| (true, at)))
        {
            actions.push((
                at + random.u64(..10),
                json!({"hit_id": id, "hit_time": time, "is_click": is_click, "action_time": at}),
            ));
        }
        let joined = json!({"hit_id": id, "hit_time": time, "is_click": click.is_some(), "show_time": time, "click_time": click.unwrap_or(0), "hit_payload": id});
        expected.extend(is_shown.then(|| joined.to_string()));
    }
    expected.sort();
    for (name, mut rows) in [("hits.jsonl", hits), ("actions.jsonl", actions)] {
        rows.sort_by_key(|(arrival, _)| *arrival);
        run.write_rows(name, rows.iter().map(|(_, row)| row));
    }
    every_way(&run, "--input hit=hits.jsonl --input action=actions.jsonl", |ended| {
        let mut joined = Vec::from_iter(json_lines(&ended.out).iter().map(Value::to_string));
        joined.sort();
        assert!(joined == expected && run.state("join", "/join-state").is_empty());
    });
}

#[test]
fn shuffle() {
    let (run, mut random) = (example!("shuffle"), fastrand::Rng::with_seed(1));
    let mut key = || random.u8(..10);
    run.write_rows("in.jsonl", (0..1500).map(|i| json!({"data": json!({"key_a": key(), "key_b": key(), "key_c": key(), "key_d": key(), "value": format!("data_{i}")}).to_string()})));
    every_way(&run, "--input reader=in.jsonl", |_| {
        assert_eq!(
            Vec::from_iter(
                by_key(&run.state("reducer", "/shuffle-state"), "value", "count").into_values()
            ),
            [4; 1500]
        );
    });
}

#[test]
fn url_downloader() {
    let run = example!("url_downloader");
    let mut urls = Vec::from_iter((0..50).flat_map(|i| {
        (0..50 / (i + 1))
            .map(move |j| (format!("https://host_{i}"), format!("https://host_{i}/item_{j}")))
    }));
    fastrand::Rng::with_seed(1).shuffle(&mut urls);
    run.write_rows("in.jsonl", urls.iter().map(|(host, url)| json!({"host": host, "url": url})));
    let row = |(host, url): &(String, String)| {
        format!(
            "{{\"host\":\"{host}\",\"url\":\"{url}\",\"data\":\"length: {}, digits: {}\"}}\n",
            url.len(),
            url.len() - 19
        )
    };
    every_way(&run, "--input urls=in.jsonl", |ended| {
        assert_eq!(sorted_lines(&ended.out), sorted_lines(&String::from_iter(urls.iter().map(row))))
    });
}

#[test]
fn both_joins() {
    for (run, names, name) in [
        (example!("external_state_join"), "--table /reference", "  Alice "),
        (example!("static_table_join"), "--input reference", "alice"),
    ] {
        run.write_rows("names.jsonl", [json!({"key": 1, "name": "  Alice "}), json!({"key": 2})]);
        run.write_rows("in.jsonl", (0..300).map(|number| json!({"key": number % 3})));
        every_way(&run, &format!("--input event=in.jsonl {names}=names.jsonl"), |ended| {
            assert_eq!(json_lines(&ended.out), vec![json!({"key": 1, "name": name}); 100])
        });
    }
}

#[test]
fn a_joined_table_follows_its_link_without_a_restart() {
    let run = example!("external_state_join");
    let point_at = |version: &str| {
        run.write(&format!("{version}.csv"), format!("key,name\n1,alice-{version}\n"));
        std::os::unix::fs::symlink(format!("{version}.csv"), run.path("new")).unwrap();
        std::fs::rename(run.path("new"), run.path("current.csv")).unwrap();
    };
    point_at("v1");
    let _running = run.start("--input event=in.jsonl --table /reference=current.csv --output enriched=out.jsonl --follow");
    for (version, next) in [("v1", "v2"), ("v2", "v3")] {
        eventually(|| {
            run.append("in.jsonl", "{\"key\":1}\n");
            run.read("out.jsonl").contains(version).then_some(())
        });
        point_at(next);
    }
}

#[test]
fn sessions() {
    let (run, mut random, mut times) =
        (example!("sessions"), fastrand::Rng::with_seed(1), BTreeMap::<_, Vec<u32>>::new());
    let visits =
        Vec::from_iter((0..4000).map(|number| (random.u8(..60), number * 20 + random.u32(..60))));
    visits.iter().for_each(|&(visitor, time)| times.entry(visitor).or_default().push(time));
    let clock = |time: u32| format!("{:02}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60);
    let mut expected = String::new();
    for (visitor, times) in &mut times {
        times.sort();
        for session in times.chunk_by(|a, b| b - a < 1800) {
            let (start, end) = (clock(session[0]), clock(session[session.len() - 1]));
            expected += &format!(
                "{{\"visitor\":\"192.0.2.{visitor}\",\"start\":\"2024-05-01T{start}Z\",\"end\":\"2024-05-01T{end}Z\",\"requests\":{}}}\n",
                session.len()
            );
        }
    }
    run.write_rows(
        "in.log",
        visits.iter().map(|&(visitor, time)| {
            format!(
                r#"192.0.2.{visitor} - - [01/May/2024:{} +0000] "GET / HTTP/1.1" 200 5 "-" "-""#,
                clock(time)
            )
        }),
    );
    every_way(&run, "--input log=in.log", |ended| {
        assert!(sorted_lines(&ended.out) == sorted_lines(&expected))
    });
}

fn requests(run: &Sandbox) {
    run.write_rows(
        "in.jsonl",
        (6..30).map(|id| json!({"request_id": id, "request": if id == 8 { "" } else { "abc" }})),
    );
}

/// The id of each answer and each dead letter, in order.
fn settled(text: &str) -> Vec<u64> {
    let mut ids = Vec::from_iter(
        json_lines(text)
            .iter()
            .map(|row| row.get("message").unwrap_or(row)["request_id"].as_u64().unwrap()),
    );
    ids.sort();
    ids
}

#[test]
fn http_enrich_follows_its_profile() {
    let run = example!("http_enrich");
    requests(&run);
    every_way(&run, "--input request=in.jsonl --profile patient", |ended| {
        assert_eq!(
            (settled(&ended.out), ended.out.matches("\"length\":3").count()),
            (Vec::from_iter(6..30), 23)
        );
    });
    assert_eq!(
        run.ok("--input request=in.jsonl --profile impatient").out.matches("\"length\":3").count(),
        5
    );
}

#[test]
fn http_enrich_killed_during_back_off_settles_each_request_once() {
    for companion in ["", "--companion SELF"] {
        let run = example!("http_enrich");
        requests(&run);
        let arguments = format!(
            "--input request=in.jsonl --output response=ok.jsonl --output failed=failed.jsonl --data-dir data {companion}"
        );
        let running = run.start(&format!("{arguments} --set service.retry.initial_delay=30s"));
        eventually(|| run.read("ok.jsonl").contains('\n').then_some(()));
        assert_eq!(running.stop("KILL").code, None);
        assert!(!run.state("enricher", "flow-retries").is_empty());
        run.ok(&format!("{arguments} --fast-forward"));
        assert_eq!(
            settled(&(run.read("ok.jsonl") + &run.read("failed.jsonl"))),
            Vec::from_iter(6..30)
        );
        assert!(run.state("enricher", "flow-retries").is_empty());
    }
}

#[test]
fn order_saga_ships_or_compensates() {
    let run = example!("order_saga");
    run.write_rows("in.jsonl", (0..6).map(|id| json!({"order_id": id, "item": "kettle", "cents": 1, "address": if id == 2 { "" } else { "here" }})));
    every_way(&run, "--input orders=in.jsonl", |ended| {
        let ledger = run.read("data/app/ledger.txt");
        assert_eq!(
            ["charge", "ship", "refund", "release"]
                .map(|action| ledger.matches(&format!("done {action} ")).count()),
            [6, 5, 1, 1]
        );
        assert_eq!(
            (ended.out.lines().count(), ended.out.matches("\"is_shipped\":true").count()),
            (6, 5)
        );
    });
}

#[test]
fn order_saga_killed_after_the_charge_does_not_charge_again() {
    let run = example!("order_saga");
    run.write("in.csv", "order_id,item,cents,address\n1,kettle,2500,here\n");
    let running = run.start("--input orders=in.csv --data-dir data --set shop.shipping_time=25s");
    running.logged("order-1 ship: StepStarted");
    running.stop("KILL");
    let before = run.read("data/app/ledger.txt");
    assert!(run.ok("--input orders=in.csv --data-dir data").out.contains("\"is_shipped\":true"));
    assert_eq!(
        (before.matches("done charge").count(), run.read("data/app/ledger.txt")),
        (1, before + "done ship order-1/ship/0\n")
    );
}

#[test]
fn a_launch_fits_the_workers_timeout_to_an_async_handler() {
    let run = example!("order_saga");
    let spec = run.ok("spec").out;
    assert!(
        spec.contains("\"max_rows_per_batch\" = 8;") && spec.contains("\"timeout\" = \"300s\";"),
        "{spec}"
    );
    run.write("spec.yson", "{spec={resources={CompanionManager={parameters={timeout=\"10s\"}}}}}");
    run.fails(
        "check --config spec.yson",
        1,
        &["CompanionManager/parameters/timeout", "`fulfilment`"],
    );
}
