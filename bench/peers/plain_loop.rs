//! Word count with no framework and no durability: `plain_loop FILE` prints `word,count` lines.

use std::io::{BufRead, BufReader, BufWriter, Write};

#[derive(serde::Deserialize)]
struct Row<'a> {
    word: &'a str,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::fs::File::open(std::env::args().nth(1).ok_or("name the input")?)?;
    let (mut input, mut line) = (BufReader::with_capacity(1 << 16, file), String::new());
    let mut counts = foldhash::HashMap::<String, u64>::default();
    while input.read_line(&mut line)? > 0 {
        let Row { word } = serde_json::from_str(&line)?;
        match counts.get_mut(word) {
            Some(count) => *count += 1,
            None => _ = counts.insert(word.to_owned(), 1),
        }
        line.clear();
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    counts.iter().try_for_each(|(word, count)| writeln!(out, "{word},{count}"))?;
    Ok(out.flush()?)
}
