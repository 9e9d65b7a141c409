//! Rows by POST.

use std::io::{Read, Write};
use std::net::TcpStream;

use flow_tests::{Running, Sandbox, eventually};
use serde_json::json;

use crate::{line, sandbox, totals};

const DURABLE: &str = "--input items=http://:0/items --output totals=out.jsonl --data-dir data";

struct Client(String);

#[derive(Debug)]
struct Reply {
    status: u16,
    /// With its headers.
    text: String,
}

impl Client {
    fn of(running: &Running) -> Self {
        let url = running.logged("takes rows at http://");
        Self(url.split('/').next().unwrap().to_owned())
    }

    fn send(&self, head: &str, body: &[u8]) -> Reply {
        let mut stream = TcpStream::connect(&self.0).unwrap();
        stream
            .write_all(format!("{head}Host: localhost\r\nConnection: close\r\n\r\n").as_bytes())
            .unwrap();
        stream.write_all(body).unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        Reply { status: text[9..12].parse().unwrap(), text }
    }

    /// Each of `headers` ends in a line break.
    fn post_to(&self, path: &str, headers: &str, body: &str) -> Reply {
        let head = format!("POST {path} HTTP/1.1\r\n{headers}Content-Length: {}\r\n", body.len());
        self.send(&head, body.as_bytes())
    }

    fn post(&self, body: &str) -> Reply {
        self.post_to("/items", "", body)
    }
}

impl Reply {
    #[track_caller]
    fn is(&self, status: u16, part: &str) {
        assert!(self.status == status && self.text.contains(part), "{self:?}");
    }
}

fn total(run: &Sandbox) -> i64 {
    run.state("sum", "sums").iter().map(|line| line["value"]["total"].as_i64().unwrap()).sum()
}

#[test]
fn rows_in_any_shape_are_durable_once_answered() {
    let run = sandbox("sums");
    let running = run.start(DURABLE);
    let client = Client::of(&running);
    assert!(client.0.starts_with("127.0.0.1:"));
    client.post(&format!("\u{feff}{}\r\n{}", line("a", 1), line("a", 2))).is(200, r#"{"rows":2}"#);
    client.post("{\n  \"key\": \"a\",\n  \"n\": 4\n}").is(200, r#"{"rows":1}"#);
    client.post(&format!("[{},{}]", line("a", 8), line("a", 16))).is(200, r#"{"rows":2}"#);
    client.post("[]").is(200, r#"{"rows":0}"#);
    running.stop("KILL");
    assert_eq!(total(&run), 31);

    run.ok(&format!("{DURABLE} --until-caught-up"));
    assert_eq!(totals(&run.read("out.jsonl")), [1, 3, 7, 15, 31]);
}

#[test]
fn a_bad_request_is_refused_whole_and_stops_nothing() {
    let run = sandbox("sums");
    let running = run.start(DURABLE);
    let client = Client::of(&running);
    let good = line("a", 1);
    client
        .post(&format!("{good}\n{}", json!({"key": "a", "n": "x"})))
        .is(400, "line 3: row 2: column `n`");
    client
        .post(&format!("{good}{{\"key\": \"a\"}}"))
        .is(400, "line 2: column `n`: a value is required");
    client.post(&format!("[{good},")).is(400, "line 2: bad JSON");
    client.post(&format!("[{good},7]")).is(400, "expected a JSON object");
    client.post("key,n\na,1\n").is(400, "line 1: bad JSON");
    client.post(&"[".repeat(100_000)).is(400, "bad JSON");

    let large = good.repeat((17 << 20) / good.len());
    client.post(&large).is(413, "16 MiB");
    let chunked = format!("{:x}\r\n{large}\r\n0\r\n\r\n", large.len());
    client
        .send("POST /items HTTP/1.1\r\nTransfer-Encoding: chunked\r\n", chunked.as_bytes())
        .is(413, "16 MiB");
    client.send("GET /items HTTP/1.1\r\n", b"").is(405, "allow: POST");
    client.post_to("/other", "", &good).is(404, "no input");
    client.post_to("/items", "Origin: https://example.com\r\n", &good).is(403, "token");
    client.post_to("/items", "Content-Encoding: gzip\r\n", &good).is(415, "uncompressed");

    client.post(&line("a", 5)).is(200, "");
    assert_eq!(running.stop("TERM").code, Some(0));
    assert_eq!(total(&run), 5);
}

#[test]
fn an_event_time_that_would_stop_the_run_is_refused() {
    let run = sandbox("leading");
    let running = run.start("--input readings=http://:0/items");
    let client = Client::of(&running);
    client.post(r#"{"key": "a", "time": 1700000000000000}"#).is(400, "column `time`");
    client.post(r#"{"key": "a", "time": 1700000000}"#).is(200, "");
}

#[test]
fn a_repeated_key_takes_effect_once_also_after_a_kill() {
    let run = sandbox("sums");
    let body = line("a", 1).repeat(3);
    for expected in [r#"{"rows":3}"#, r#""repeated":true"#] {
        let running = run.start(DURABLE);
        let client = Client::of(&running);
        client.post_to("/items", "Idempotency-Key: one\r\n", &body).is(200, expected);
        client.post_to("/items", "idempotency-key: one\r\n", &body).is(200, "repeated");
        client.post_to("/items", "Idempotency-Key: one\r\n", &line("a", 9)).is(422, "another body");
        running.stop("KILL");
    }
    assert_eq!(total(&run), 3);
}

#[test]
fn a_body_that_a_failure_has_cut_is_finished_by_the_next_run() {
    let run = sandbox("sums");
    let running = run.start(DURABLE);
    let body = line("a", 1) + &line("a", -1) + &line("a", 2);
    // The first row is committed before the run ends, but no answer could be true yet.
    Client::of(&running)
        .post_to("/items", "Idempotency-Key: one\r\n", &body)
        .is(503, "retry-after");
    assert_eq!(running.wait().code, Some(1));

    let running = run.start(&format!("{DURABLE} --dead-letter dead.jsonl"));
    Client::of(&running).post_to("/items", "Idempotency-Key: one\r\n", &body).is(200, "repeated");
    running.stop("TERM");
    run.ok(&format!("{DURABLE} --until-caught-up"));
    assert_eq!(totals(&run.read("out.jsonl")), [1, 3]);
}

#[test]
fn a_token_is_required_and_never_shown() {
    let mut run = sandbox("sums");
    run.set("TOKEN", "hunter2");
    let running =
        run.start("--input items=http://localhost:0/items?token_env=TOKEN --set log.level=debug");
    let client = Client::of(&running);
    client.post(&line("a", 1)).is(401, "www-authenticate: Bearer");
    client.post_to("/items", "Authorization: Bearer hunter\r\n", &line("a", 2)).is(401, "");
    client.post_to("/items", "Authorization: bearer hunter2\r\n", &line("a", 4)).is(200, "");
    let ended = running.stop("TERM");
    assert_eq!(totals(&ended.out), [4]);
    assert!(!ended.err.contains("hunter2"));
}

#[test]
fn a_blocked_output_turns_clients_away_until_it_moves() {
    let run = sandbox("sums");
    let mut command = run.command("--input items=http://:0/items --data-dir data");
    let log = std::fs::File::create(run.path("log")).unwrap();
    let mut child = command.stdout(std::process::Stdio::piped()).stderr(log).spawn().unwrap();
    let address =
        eventually(|| Some(run.read("log").split_once("http://")?.1.split_once('/')?.0.to_owned()));
    let client = Client(address);

    let body = line(&"k".repeat(1 << 20), 1);
    let replies = std::iter::repeat_with(|| client.post(&body)).take(200);
    let (taken, refusal) = replies.enumerate().find(|(_, reply)| reply.status != 200).unwrap();
    refusal.is(429, "retry-after: 1");

    let mut out = child.stdout.take().unwrap();
    let reader = std::thread::spawn(move || std::io::copy(&mut out, &mut std::io::sink()));
    eventually(|| (client.post(&body).status == 200).then_some(()));
    child.kill().unwrap();
    child.wait().unwrap();
    reader.join().unwrap().unwrap();
    assert_eq!(total(&run), taken as i64 + 1);
}

#[test]
fn uploads_that_stall_make_way_for_others() {
    let run = sandbox("sums");
    let running = run.start(DURABLE);
    let client = Client::of(&running);
    let stall = |_| {
        let mut stream = TcpStream::connect(&client.0).unwrap();
        stream
            .write_all(b"POST /items HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
            .unwrap();
        stream
    };
    let stalled = Vec::from_iter((0..520).map(stall));
    client.post(&line("a", 1)).is(200, r#"{"rows":1}"#);
    let mut answer = String::new();
    (&stalled[0]).read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 408") && answer.contains("paused for 5 s"), "{answer}");
}
