//! The embedded example as a process, over HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};

use flow_tests::{Running, Sandbox, eventually, http_get};
use serde_json::{Value, json};

fn start(run: &Sandbox) -> (Running, String) {
    let running = run.start("--port 0 --data-dir data");
    let address = running.logged("listening at http://");
    (running, address)
}

/// The status; `None` if the service died first.
fn post(address: &str, body: &str) -> Option<u16> {
    let mut stream = TcpStream::connect(address).ok()?;
    let head = format!(
        "POST /orders HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {}",
        body.len()
    );
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    reply.get(9..12)?.parse().ok()
}

fn total(address: &str, customer: &str) -> Value {
    let (status, body) = http_get(address, "localhost", &format!("/totals/{customer}"));
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[test]
fn an_order_shows_in_its_total_at_once_and_after_a_stop() {
    let run = Sandbox::new(env!("CARGO_BIN_EXE_embedded"));
    let (running, address) = start(&run);
    assert_eq!(http_get(&address, "localhost", "/totals/ada").0, 404);
    assert_eq!(post(&address, r#"{"customer":"ada","cents":250}"#), Some(204));
    assert_eq!(post(&address, r#"{"customer":"ada","cents":"many"}"#), Some(422));
    assert_eq!(total(&address, "ada"), json!({"orders": 1, "cents": 250}));
    let ended = running.stop("TERM");
    assert_eq!((ended.code, ended.out.as_str()), (Some(0), ""));

    let (_running, address) = start(&run);
    assert_eq!(post(&address, r#"{"customer":"ada","cents":50}"#), Some(204));
    assert_eq!(total(&address, "ada"), json!({"orders": 2, "cents": 300}));
}

#[test]
fn every_order_that_was_answered_survives_a_kill() {
    const CLIENTS: usize = 4;
    let run = Sandbox::new(env!("CARGO_BIN_EXE_embedded"));
    let answered: [AtomicU64; CLIENTS] = Default::default();
    for kills in 1..=5 {
        let (running, address) = start(&run);
        std::thread::scope(|scope| {
            for (client, answered) in answered.iter().enumerate() {
                let order = json!({"customer": format!("c{client}"), "cents": 1}).to_string();
                let address = &address;
                scope.spawn(move || {
                    while post(address, &order) == Some(204) {
                        answered.fetch_add(1, Ordering::Relaxed);
                    }
                });
            }
            let has_enough = |count: &AtomicU64| count.load(Ordering::Relaxed) >= 20 * kills;
            eventually(|| answered.iter().all(has_enough).then_some(()));
            running.stop("KILL");
        });

        let (_running, address) = start(&run);
        for (client, answered) in answered.iter().enumerate() {
            let kept = total(&address, &format!("c{client}"))["orders"].as_u64().unwrap();
            // The order that the kill cut short may have been committed.
            let answered = answered.swap(kept, Ordering::Relaxed);
            assert!((answered..=answered + 1).contains(&kept), "{kept} kept of {answered}");
        }
    }
}
