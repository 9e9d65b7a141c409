//! Daily figures by band of price.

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

/// By bidder or by auction, the bands that it has been seen in.
type Seen<'cx> = MapMut<'cx, u64, u8>;

/// The bands that are new for `id`.
fn newly(seen: &mut Seen<'_>, id: u64, bands: u8) -> Result<u8> {
    let known = seen.get(&id)?.copied().unwrap_or(0);
    if bands & !known != 0 {
        seen.insert(id, known | bands)?;
    }
    Ok(bands & !known)
}

#[derive(Default, Serialize, Deserialize)]
pub struct Counts {
    last_minute: u64,
    /// Of bids, bidders and auctions, the count in all bands and in each.
    by_band: [[u64; 4]; 3],
}

impl Counts {
    fn add(&mut self, bid: &Daily<'_>, bidders: &mut Seen<'_>, auctions: &mut Seen<'_>) -> Result {
        self.last_minute = self.last_minute.max(bid.minute);
        let new_bidder = newly(bidders, bid.bidder, bid.bands)?;
        let new_auction = newly(auctions, bid.auction, bid.bands)?;
        for (counts, bands) in self.by_band.iter_mut().zip([bid.bands, new_bidder, new_auction]) {
            for (band, count) in counts.iter_mut().enumerate() {
                *count += u64::from(bands >> band & 1);
            }
        }
        Ok(())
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
                let [$([$($count),*]),*] = counts.by_band;
                Self { $($field,)* $($($count,)*)* }
            }
        }
    };
}

with_counts!(Day { day: u64 });
with_counts!(ChannelDay { channel: String, day: u64, last_minute: u64 });

#[flow_computation(id = "q15", key = ["day"], per_key)]
pub fn q15(
    bids: Vec<Message<Daily<'_>>>,
    #[state("counts")] counts: &mut Counts,
    #[state("bidders")] bidders: &mut MapMut<u64, u8>,
    #[state("auctions")] auctions: &mut MapMut<u64, u8>,
    results: Stream<Day>,
    out: &mut Output,
) -> Result {
    bids.iter().try_for_each(|bid| counts.add(bid, bidders, auctions))?;
    out.emit(results, &Day::new(bids[0].day, counts));
    Ok(())
}

#[flow_computation(id = "q16", key = ["channel", "day"], per_key)]
pub fn q16(
    bids: Vec<Message<Daily<'_>>>,
    #[state("counts")] counts: &mut Counts,
    #[state("bidders")] bidders: &mut MapMut<u64, u8>,
    #[state("auctions")] auctions: &mut MapMut<u64, u8>,
    results: Stream<ChannelDay>,
    out: &mut Output,
) -> Result {
    bids.iter().try_for_each(|bid| counts.add(bid, bidders, auctions))?;
    let Daily { channel, day, .. } = *bids[0];
    out.emit(results, &ChannelDay::new(channel.into(), day, counts.last_minute, counts));
    Ok(())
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
    #[state("metrics")] figures: &mut AuctionDay,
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
