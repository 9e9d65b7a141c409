//! Who can see state, rows and passwords.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use flow_tests::{Running, eventually, http_get};

use crate::{DURABLE, item, sandbox};

const STATE: &str = "/page/state?computation=sum&state=sums&key=%7B%22key%22:%22a%22%7D";

/// Its address on loopback, though it listens on all interfaces.
fn address_of(running: &Running) -> String {
    running.logged("monitoring at http://").replace("0.0.0.0", "127.0.0.1")
}

fn status_with(address: &str, authorization: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {STATE} HTTP/1.0\r\nAuthorization: {authorization}\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply[9..12].to_owned()
}

#[test]
fn a_new_data_folder_and_its_backup_are_their_owners_alone() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1)]);
    run.ok(DURABLE);
    run.ok("backup copy --data-dir data");
    for folder in ["data", "copy"] {
        assert_eq!(run.path(folder).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn off_loopback_state_needs_a_token_and_health_and_metrics_do_not() {
    let mut run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1)]);
    let arguments = format!("{DURABLE} --follow --listen 0.0.0.0:0");
    let running = run.start(&arguments);
    let address = address_of(&running);
    for path in ["/health", "/metrics", "/ready"] {
        eventually(|| (http_get(&address, "localhost", path).0 == 200).then_some(()));
    }
    for path in ["/", STATE] {
        let (status, text) = http_get(&address, "localhost", path);
        assert!(status == 403 && text.contains("FLOW_RUN__LISTEN_TOKEN"), "{text}");
    }
    running.stop("TERM");

    run.set("FLOW_RUN__LISTEN_TOKEN", "s3cret");
    let running = run.start(&arguments);
    let address = address_of(&running);
    assert_eq!(http_get(&address, "localhost", "/metrics").0, 200);
    assert_eq!(http_get(&address, "localhost", STATE).0, 401);
    assert_eq!(status_with(&address, "Bearer s3cre"), "401");
    assert_eq!(status_with(&address, "Bearer s3cret"), "200");
    // `me:s3cret`, as a browser sends it.
    assert_eq!(status_with(&address, "Basic bWU6czNjcmV0"), "200");
    assert!(!running.stop("TERM").err.contains("s3cret"));
}

#[test]
fn off_loopback_an_http_input_must_say_who_may_send() {
    let run = sandbox("sums");
    run.fails("--input items=http://0.0.0.0:0/items", 2, &["token_env", "auth=none"]);
}

#[test]
fn a_formula_in_csv_is_text_unless_the_exact_bytes_are_asked_for() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", [item("=1+1", -5)]);
    run.ok("--input items=in.jsonl --output totals=safe.csv");
    assert_eq!(run.read("safe.csv"), "key,total\n'=1+1,-5\n");
    run.ok("--input items=in.jsonl --output totals=exact.csv --escape-formulas=false");
    assert_eq!(run.read("exact.csv"), "key,total\n=1+1,-5\n");
}

#[test]
fn a_password_in_the_wrong_place_is_refused_and_not_repeated() {
    const URL: &str = "postgres://app:s3cret@127.0.0.1:1/db?table=t";
    let run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1)]);
    let mistakes: [&[&str]; 7] = [
        &["--output", "totals=host=db password=s3cret"],
        &["--output", URL],
        &["--output", &format!("nowhere={URL}")],
        &["--data-dir", URL],
        &["--threads", URL],
        &["--config", URL],
        &[URL],
    ];
    for mistake in mistakes {
        let ended = Running::of(run.command("--input items=in.jsonl").args(mistake)).wait();
        assert!(matches!(ended.code, Some(1 | 2)), "{mistake:?}");
        assert!(!ended.err.contains("s3cret"), "{}", ended.err);
    }
    assert_eq!(run.path("").read_dir().unwrap().count(), 1, "no file is named after it");
}
