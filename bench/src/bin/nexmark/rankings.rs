//! Queries that keep the best rows of each key.

use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

#[flow_message(streams = ["bids"])]
pub struct Bid<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    url: &'a str,
    date_time: u64,
    extra: &'a str,
}

#[flow_message(streams = ["results"])]
pub struct Latest<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    url: &'a str,
    date_time: u64,
    extra: &'a str,
}

#[flow_computation(id = "q18", key = ["auction", "bidder"])]
pub fn q18(
    bid: Bid<'_>,
    #[state("time")] time: &mut u64,
    results: Stream<Latest<'_>>,
    out: &mut Output,
) {
    if bid.date_time >= *time {
        *time = bid.date_time;
        let Bid { auction, bidder, price, channel, url, date_time, extra } = bid;
        out.emit(results, &Latest { auction, bidder, price, channel, url, date_time, extra });
    }
}

#[flow_message(streams = ["results"])]
pub struct Ranked<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    url: &'a str,
    date_time: u64,
    extra: &'a str,
    place: u64,
}

/// The price, the bidder, the time; and the channel, the URL and the extra text.
#[derive(Serialize, Deserialize)]
pub struct Placed(u64, u64, u64, [String; 3]);

/// Gives each place that a batch has changed.
#[flow_computation(id = "q19", key = ["auction"], per_key)]
pub fn q19(
    bids: Vec<Message<Bid<'_>>>,
    #[state("top")] top: &mut Vec<Placed>,
    results: Stream<Ranked<'_>>,
    out: &mut Output,
) {
    const PLACES: usize = 10;
    let mut first_changed = PLACES;
    for bid in &bids {
        let place = top.partition_point(|kept| kept.0 >= bid.price);
        if place < PLACES {
            first_changed = first_changed.min(place);
            top.truncate(PLACES - 1);
            let texts = [bid.channel, bid.url, bid.extra].map(String::from);
            top.insert(place, Placed(bid.price, bid.bidder, bid.date_time, texts));
        }
    }
    let auction = bids[0].auction;
    for (place, kept) in (1..).zip(&*top).skip(first_changed) {
        let &Placed(price, bidder, date_time, [ref channel, ref url, ref extra]) = kept;
        out.emit(
            results,
            &Ranked { auction, bidder, price, channel, url, date_time, extra, place },
        );
    }
}
