//! `bench_posts ADDRESS PATH CLIENTS FILE` posts each line of a file in a request of its own, with an
//! idempotency key. It prints the requests per second, and the 99th percentile of their milliseconds.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn await_success(replies: &mut BufReader<TcpStream>) -> Result {
    let mut line = String::new();
    replies.read_line(&mut line)?;
    if !line.starts_with("HTTP/1.1 200") {
        return Err(format!("the answer is {line:?}").into());
    }
    let mut length = 0;
    while line != "\r\n" {
        line.clear();
        if replies.read_line(&mut line)? == 0 {
            return Err("the answer is cut short".into());
        }
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    Ok(replies.read_exact(&mut vec![0; length])?)
}

/// One client, which waits for each answer before it sends the next row.
fn post(address: &str, path: &str, rows: &[&str]) -> Result<Vec<Duration>> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let mut connection = BufReader::new(stream);
    let mut times = Vec::new();
    for row in rows {
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: {address}\r\nIdempotency-Key: {:x}\r\nContent-Length: {}\r\n\r\n{row}",
            fastrand::u128(..),
            row.len()
        );
        let started = Instant::now();
        connection.get_mut().write_all(request.as_bytes())?;
        await_success(&mut connection)?;
        times.push(started.elapsed());
    }
    Ok(times)
}

fn main() -> Result {
    let [_, address, path, clients, file] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give an address, a path, a number of clients and a file".into());
    };
    let text = std::fs::read_to_string(file)?;
    let rows = Vec::from_iter(text.lines());
    let shares = rows.chunks(rows.len().div_ceil(clients.parse()?));

    let started = Instant::now();
    let mut times = std::thread::scope(|scope| -> Result<_> {
        let clients =
            Vec::from_iter(shares.map(|rows| scope.spawn(move || post(address, path, rows))));
        let mut times = Vec::new();
        for client in clients {
            times.extend(client.join().map_err(|_| "a client panicked")??);
        }
        Ok(times)
    })?;
    let rate = times.len() as f64 / started.elapsed().as_secs_f64();
    times.sort_unstable();
    println!("{rate} {}", times[times.len() * 99 / 100].as_secs_f64() * 1000.0);
    Ok(())
}
