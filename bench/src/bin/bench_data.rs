//! Makes large inputs and checks large results, faster than Python can and in little memory.
//!
//! A result is a count for each word `wN`, and its *digest* is the number of words and the sum of
//! each word's hash times its count. So order does not matter, and two passes give twice the sum.
//!
//! - `bench_data KIND ROWS SEED FILE` writes an input, and prints the digest of counting it. KIND is
//!   `words` (Zipf over 100,000), `keys` (each once, shuffled) or `texts` (the same, with 1 KB each).
//! - `bench_data digest` prints the digest of standard input: a line's first number is the word's,
//!   and its last is the count.

use std::fs::File;
use std::io::{BufRead, BufWriter, Write};

use fastrand::Rng;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const VOCABULARY: usize = 100_000;
const TEXT_BYTES: usize = 1000;

#[derive(Default)]
struct Digest {
    words: u64,
    sum: u64,
}

impl Digest {
    fn add(&mut self, word: u64, count: u64) {
        // The finaliser of SplitMix64. Cached digests need a hash that no upgrade changes.
        let mut hash = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
        hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        self.words += 1;
        self.sum = self.sum.wrapping_add((hash ^ (hash >> 31)).wrapping_mul(count));
    }
}

fn write_words(rows: u32, random: &mut Rng, out: &mut impl Write) -> Result<Digest> {
    let mut total = 0.0;
    let mut bounds = Vec::new();
    for rank in 1..=VOCABULARY {
        total += (rank as f64).powf(-1.1);
        bounds.push(total);
    }
    let mut counts = vec![0; VOCABULARY];
    for _ in 0..rows {
        let point = random.f64() * total;
        let word = bounds.partition_point(|&bound| bound < point);
        counts[word] += 1;
        writeln!(out, r#"{{"word":"w{word}"}}"#)?;
    }
    let mut digest = Digest::default();
    for (word, count) in (0..).zip(counts).filter(|&(_, count)| count > 0) {
        digest.add(word, count);
    }
    Ok(digest)
}

fn write_keys(rows: u32, has_text: bool, random: &mut Rng, out: &mut impl Write) -> Result<Digest> {
    let mut words = Vec::from_iter(0..rows);
    random.shuffle(&mut words);
    let mut digest = Digest::default();
    for word in words {
        digest.add(word.into(), 1);
        if has_text {
            let text = String::from_iter((0..TEXT_BYTES).map(|_| random.alphabetic()));
            writeln!(out, r#"{{"word":"w{word}","text":"{text}"}}"#)?;
        } else {
            writeln!(out, r#"{{"word":"w{word}"}}"#)?;
        }
    }
    Ok(digest)
}

fn write_input(kind: &str, rows: u32, seed: u64, path: &str) -> Result<Digest> {
    let mut random = Rng::with_seed(seed);
    let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
    let digest = match kind {
        "words" => write_words(rows, &mut random, &mut out)?,
        "keys" => write_keys(rows, false, &mut random, &mut out)?,
        "texts" => write_keys(rows, true, &mut random, &mut out)?,
        _ => return Err(format!("there is no kind `{kind}`").into()),
    };
    // Or else the first run to be measured would pay for writing it out.
    out.into_inner()?.sync_all()?;
    Ok(digest)
}

fn read_result() -> Result<Digest> {
    let mut input = std::io::stdin().lock();
    let mut line = String::new();
    let mut digest = Digest::default();
    while input.read_line(&mut line)? > 0 {
        let mut numbers = line.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty());
        // A header has none.
        if let Some(word) = numbers.next() {
            digest.add(word.parse()?, numbers.next_back().ok_or("a line has no count")?.parse()?);
        }
        line.clear();
    }
    Ok(digest)
}

fn main() -> Result {
    let digest = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [command] if command == "digest" => read_result()?,
        [kind, rows, seed, path] => write_input(kind, rows.parse()?, seed.parse()?, path)?,
        _ => return Err("usage: bench_data KIND ROWS SEED FILE, or bench_data digest".into()),
    };
    println!("{} {}", digest.words, digest.sum);
    Ok(())
}
