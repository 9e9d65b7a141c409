use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use flow_tests::{Running, eventually, http_get};

use crate::{DURABLE, line, sandbox, totals};

#[test]
fn metrics_have_the_exact_counts_and_keys_can_be_looked_up() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 2).repeat(40) + &line("a", -1) + &line("b", 3));
    let running = run.start("--input items=in.jsonl --dead-letter dead.jsonl --follow --listen 0");
    let address = running.logged("monitoring at http://");
    assert!(address.starts_with("127.0.0.1:"));
    let get = |path: &str| http_get(&address, "localhost", path);
    assert_eq!(get("/health"), (200, "ok\n".into()));
    let metrics = eventually(|| {
        Some(get("/metrics").1).filter(|text| {
            text.contains("flow_state_keys{computation=\"sum\"} 2\n")
                && text.contains("bytes{source=\"items\"} 0\n")
        })
    });
    for expected in [
        "flow_messages_in_total{computation=\"sum\"} 41",
        "flow_messages_out_total{computation=\"sum\"} 41",
        "flow_errors_total{computation=\"sum\"} 1",
        "flow_dead_letters_total{computation=\"sum\"} 1",
        "flow_counter_total{computation=\"sum\",name=\"added\"} 83",
        "flow_stream_messages_total{stream=\"items\"} 42",
    ] {
        assert!(metrics.lines().any(|line| line == expected), "{expected} is not in {metrics}");
    }
    let lookup = |key: &str| {
        format!("/page/state?computation=sum&state=sums&key=%7B%22key%22:%22{key}%22%7D")
    };
    assert!(get(&lookup("a")).1.contains("\"total\": 80"));
    assert_eq!(get(&lookup("c")).0, 404);
    assert_eq!(http_get(&address, "rebound.example", &lookup("a")).0, 403);
}

#[test]
fn half_sent_requests_use_up_no_descriptors() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 200; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_fixture")]);
    limited.args(DURABLE.split(' ')).args(["--follow", "--listen", "0"]);
    let running = Running::of(limited.env("PIPELINE", "sums").current_dir(run.path("")));
    let address = running.logged("monitoring at http://");

    let half_sent = Vec::from_iter((0..400).map(|_| {
        let mut connection = TcpStream::connect(&address).unwrap();
        connection.write_all(b"GET /health HT").unwrap();
        connection
    }));
    run.append("in.jsonl", &line("a", 2));
    eventually(|| (totals(&run.read("out.jsonl")) == [1, 3]).then_some(()));
    assert_eq!(http_get(&address, "localhost", "/ready"), (200, "ready\n".into()));
    // The server ends even the newest in time.
    assert_eq!(half_sent.last().unwrap().read(&mut [0]).unwrap(), 0);
    assert_eq!(running.stop("TERM").code, Some(0));
}

#[test]
fn a_file_with_only_its_header_has_no_backlog_and_times_are_histograms() {
    let run = sandbox("sums");
    run.write("in/empty.csv", "key,n,a_long_heading_that_no_column_has\n");
    run.write("in/\"one\".csv", "key,n\na,1\n");
    let running = run.start("--input items=in --follow --listen 0");
    let address = running.logged("monitoring at http://");
    let expected = [
        "flow_source_backlog_bytes{source=\"items\"} 0\n",
        "in/\\\"one\\\".csv",
        "flow_handler_duration_seconds_bucket{le=\"+Inf\",computation=\"sum\"} 1\n",
        "flow_commit_duration_seconds_bucket{le=\"+Inf\"} ",
        "flow_ready 1\n",
    ];
    eventually(|| {
        let metrics = http_get(&address, "localhost", "/metrics").1;
        expected.iter().all(|part| metrics.contains(part)).then_some(())
    });
}

#[test]
fn the_version_is_the_programs_and_the_runtimes() {
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        sandbox("sums").ok("--version").out,
        format!("fixture {version} (flow-runtime {version})\n")
    );
}
