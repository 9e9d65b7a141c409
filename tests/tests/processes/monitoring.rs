use flow_tests::{eventually, http_get};

use crate::{line, sandbox};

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
