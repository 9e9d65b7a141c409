//! `nexmark_events COUNT FOLDER`: the `nexmark` crate's events as JSON Lines, at 10,000 a second.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use flow_runtime::Result;
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use serde_json::json;

/// 06:50 UTC, so that 10M events cross an hour.
const START_MILLIS: u64 = 1_704_091_800_000;
/// Flink gives each file to one reader. An auction's bids share a file, which settles ties in time.
const FILES: usize = 2;
const SIDE_ROWS: u64 = 10_000;

fn create(folder: &Path) -> Result<Vec<BufWriter<File>>> {
    fs::create_dir_all(folder)?;
    (0..FILES)
        .map(|number| Ok(BufWriter::new(File::create(folder.join(format!("{number}.jsonl")))?)))
        .collect()
}

fn main() -> Result {
    let [_, count, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: nexmark_events COUNT FOLDER".into());
    };
    let folder = PathBuf::from(folder);
    let mut people = create(&folder.join("people"))?;
    let mut auctions = create(&folder.join("auctions"))?;
    let mut bids = create(&folder.join("bids"))?;

    let config = NexmarkConfig { base_time: START_MILLIS, ..NexmarkConfig::default() };
    for event in EventGenerator::new(config).take(count.parse()?) {
        let (files, id, row) = match event {
            Event::Person(it) => (
                &mut people,
                it.id,
                json!({
                    "person": it.id, "name": it.name, "email_address": it.email_address, "credit_card": it.credit_card,
                    "city": it.city, "state": it.state, "date_time": it.date_time, "extra": it.extra,
                }),
            ),
            Event::Auction(it) => (
                &mut auctions,
                it.id,
                json!({
                    "auction": it.id, "item_name": it.item_name, "description": it.description, "initial_bid": it.initial_bid,
                    "reserve": it.reserve, "date_time": it.date_time, "expires": it.expires, "person": it.seller,
                    "category": it.category, "extra": it.extra,
                }),
            ),
            Event::Bid(it) => (
                &mut bids,
                it.auction,
                json!({
                    "auction": it.auction, "bidder": it.bidder, "price": it.price, "channel": it.channel, "url": it.url,
                    "date_time": it.date_time, "extra": it.extra,
                }),
            ),
        };
        // Every hot id is a multiple of 100.
        let file = &mut files[(id + id / 100) % FILES];
        serde_json::to_writer(&mut *file, &row)?;
        writeln!(file)?;
    }
    for mut file in [people, auctions, bids].into_iter().flatten() {
        file.flush()?;
    }
    let side = String::from_iter((0..SIDE_ROWS).map(|slot| format!("{slot},label-{slot}\n")));
    Ok(fs::write(folder.join("side.csv"), format!("slot,label\n{side}"))?)
}
