//! Daily figures by band of price.
//!
//! A day has millions of distinct bidders and auctions, which is too many for one value. So each is
//! a key of its own, which says when it is first seen in a band.

use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

use crate::events::Offer;

const DAY_MILLIS: u64 = 86_400_000;

/// Bit 0 stands for any price, and bits 1 to 3 for the bands.
fn bands_of(price: u64) -> u8 {
    1 | match price {
        ..10_000 => 2,
        10_000..1_000_000 => 4,
        _ => 8,
    }
}

#[derive(FlowType)]
pub struct Click<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    date_time: u64,
}

#[flow_message(streams = ["daily"])]
pub struct Daily<'a> {
    channel: &'a str,
    day: u64,
    minute: u64,
    auction: u64,
    bidder: u64,
    bands: u8,
}

impl<'a> Daily<'a> {
    fn of(bid: Offer, channel: &'a str) -> Self {
        let Offer { auction, bidder, price, date_time } = bid;
        Self {
            channel,
            day: date_time / DAY_MILLIS,
            minute: date_time / 60_000,
            auction,
            bidder,
            bands: bands_of(price),
        }
    }
}

#[flow_computation(id = "bids", source)]
pub fn q15_bids(bid: Offer, daily: Stream<Daily<'_>>, out: &mut SourceOutput) {
    out.emit(daily, &Daily::of(bid, ""));
}

#[flow_computation(id = "bids", source)]
pub fn q16_bids(bid: Click<'_>, daily: Stream<Daily<'_>>, out: &mut SourceOutput) {
    let Click { auction, bidder, price, channel, date_time } = bid;
    out.emit(daily, &Daily::of(Offer { auction, bidder, price, date_time }, channel));
}

#[flow_message(streams = ["by_bidder", "by_both"])]
pub struct Sighting<'a> {
    channel: &'a str,
    day: u64,
    minute: u64,
    auction: u64,
    /// The bands in which it is a bid, a new bidder and a new auction.
    bid: u8,
    new_bidder: u8,
    new_auction: u8,
}

/// The bands that are new to `seen`, which takes them in.
fn newly(seen: &mut Option<u8>, bands: u8) -> u8 {
    let before = seen.replace(seen.unwrap_or(0) | bands);
    bands & !before.unwrap_or(0)
}

#[flow_computation(id = "bidders", key = ["channel", "day", "bidder"])]
fn bidders(
    bid: Daily<'_>,
    #[state("seen")] seen: &mut Option<u8>,
    #[output("by_bidder")] next: Stream<Sighting<'_>>,
    out: &mut Output,
) {
    let Daily { channel, day, minute, auction, bands, .. } = bid;
    out.emit(
        next,
        &Sighting {
            channel,
            day,
            minute,
            auction,
            bid: bands,
            new_bidder: newly(seen, bands),
            new_auction: 0,
        },
    );
}

#[flow_computation(id = "auctions", key = ["channel", "day", "auction"])]
fn auctions(
    #[input("by_bidder")] bid: Sighting<'_>,
    #[state("seen")] seen: &mut Option<u8>,
    #[output("by_both")] next: Stream<Sighting<'_>>,
    out: &mut Output,
) {
    out.emit(next, &Sighting { new_auction: newly(seen, bid.bid), ..bid });
}

pub fn daily(app: App) -> App {
    app.computation::<bidders>().computation::<auctions>()
}

/// The last minute; and of bids, bidders and auctions, the count in all bands and in each.
#[derive(Default, Serialize, Deserialize)]
pub struct Counts(u64, [[u64; 4]; 3]);

impl Counts {
    fn add(&mut self, sighting: &Sighting<'_>) {
        self.0 = self.0.max(sighting.minute);
        for (counts, bands) in
            self.1.iter_mut().zip([sighting.bid, sighting.new_bidder, sighting.new_auction])
        {
            for (band, count) in counts.iter_mut().enumerate() {
                *count += u64::from(bands >> band & 1);
            }
        }
    }
}

macro_rules! with_counts {
    ($name:ident { $($field:ident: $ty:ty),* }) => {
        with_counts!($name { $($field: $ty),* } bids low_bids middle_bids high_bids; bidders low_bidders middle_bidders high_bidders; auctions low_auctions middle_auctions high_auctions);
    };
    ($name:ident { $($field:ident: $ty:ty),* } $($($count:ident)*);*) => {
        #[flow_message(streams = ["results"])]
        pub struct $name {
            $($field: $ty,)*
            $($($count: u64,)*)*
        }

        impl $name {
            fn new($($field: $ty,)* counts: &Counts) -> Self {
                let [$([$($count),*]),*] = counts.1;
                Self { $($field,)* $($($count,)*)* }
            }
        }
    };
}

with_counts!(Day { day: u64 });
with_counts!(ChannelDay { channel: String, day: u64, last_minute: u64 });

#[flow_computation(id = "q15", key = ["day"], per_key)]
pub fn q15(
    #[input("by_both")] sightings: Vec<Message<Sighting<'_>>>,
    #[state("counts")] counts: &mut Counts,
    results: Stream<Day>,
    out: &mut Output,
) {
    sightings.iter().for_each(|sighting| counts.add(sighting));
    out.emit(results, &Day::new(sightings[0].day, counts));
}

#[flow_computation(id = "q16", key = ["channel", "day"], per_key)]
pub fn q16(
    #[input("by_both")] sightings: Vec<Message<Sighting<'_>>>,
    #[state("counts")] counts: &mut Counts,
    results: Stream<ChannelDay>,
    out: &mut Output,
) {
    sightings.iter().for_each(|sighting| counts.add(sighting));
    out.emit(
        results,
        &ChannelDay::new(sightings[0].channel.into(), sightings[0].day, counts.0, counts),
    );
}

#[flow_message(streams = ["priced"])]
pub struct Priced {
    auction: u64,
    day: u64,
    price: u64,
}

#[flow_computation(id = "bids", source)]
pub fn q17_bids(bid: Offer, priced: Stream<Priced>, out: &mut SourceOutput) {
    out.emit(
        priced,
        &Priced { auction: bid.auction, day: bid.date_time / DAY_MILLIS, price: bid.price },
    );
}

#[flow_message(streams = ["results"])]
#[derive(Default, Serialize, Deserialize)]
pub struct AuctionDay {
    auction: u64,
    day: u64,
    bids: u64,
    low: u64,
    middle: u64,
    high: u64,
    cheapest: Min<u64>,
    dearest: Max<u64>,
    mean: u64,
    total: u64,
}

#[flow_computation(id = "q17", key = ["auction", "day"], per_key)]
pub fn q17(
    bids: Vec<Message<Priced>>,
    #[state("figures")] figures: &mut AuctionDay,
    results: Stream<AuctionDay>,
    out: &mut Output,
) {
    for bid in &bids {
        (figures.auction, figures.day) = (bid.auction, bid.day);
        figures.bids += 1;
        *match bid.price {
            ..10_000 => &mut figures.low,
            10_000..1_000_000 => &mut figures.middle,
            _ => &mut figures.high,
        } += 1;
        figures.cheapest.insert(bid.price);
        figures.dearest.insert(bid.price);
        figures.total += bid.price;
    }
    figures.mean = figures.total / figures.bids;
    out.emit(results, figures);
}
