//! Joins. A row comes at most a second before the person or the auction that it names, and at most a
//! minute after.

use std::cmp::Reverse;

use flow_runtime::prelude::*;

use crate::events::{Auction, Bid, Lot, Offer, Person, Remarked};

const CATEGORY: u64 = 10;

#[flow_message(streams = ["results"])]
pub struct LocalItem<'a> {
    name: &'a str,
    city: &'a str,
    state: &'a str,
    auction: u64,
}

#[flow_computation(id = "q3", key = ["person"], join = interval("-1s", "1m"))]
pub fn q3(seller: Person<'_>, lot: Lot, results: Stream<LocalItem<'_>>, out: &mut Output) {
    let Person { name, city, state, .. } = seller;
    if lot.category == CATEGORY && ["or", "id", "ca"].contains(&state) {
        out.emit(results, &LocalItem { name, city, state, auction: lot.auction });
    }
}

#[flow_message(streams = ["raises"])]
pub struct Raise {
    category: u64,
    by: u64,
    is_first: bool,
}

#[flow_computation(id = "prices", key = ["auction"], join = interval("0s", "1m"))]
pub fn q4_prices(
    lot: Lot,
    bid: Offer,
    #[state("best")] best: &mut u64,
    raises: Stream<Raise>,
    out: &mut Output,
) {
    if bid.price > *best && bid.date_time <= lot.expires {
        let by = bid.price - *best;
        out.emit(raises, &Raise { category: lot.category, by, is_first: *best == 0 });
        *best = bid.price;
    }
}

#[flow_message(streams = ["results"])]
pub struct MeanPrice {
    category: u64,
    mean: u64,
}

#[flow_computation(id = "q4", key = ["category"])]
pub fn q4(
    raise: Raise,
    #[state("sums")] sums: &mut (u64, u64),
    results: Stream<MeanPrice>,
    out: &mut Output,
) {
    let (total, auctions) = sums;
    *total += raise.by;
    *auctions += u64::from(raise.is_first);
    out.emit(results, &MeanPrice { category: raise.category, mean: *total / *auctions });
}

#[flow_message(streams = ["results"])]
pub struct Winner<'a> {
    auction: u64,
    item_name: &'a str,
    description: &'a str,
    initial_bid: u64,
    reserve: u64,
    opened: u64,
    expires: u64,
    seller: u64,
    category: u64,
    lot_extra: &'a str,
    bidder: u64,
    price: u64,
    date_time: u64,
    extra: &'a str,
}

/// The price; and of equal ones the earliest wins, and then the least bidder.
type Rank = (u64, Reverse<(u64, u64)>);

#[flow_computation(id = "q9", key = ["auction"], join = interval("0s", "1m"))]
pub fn q9(
    lot: Auction<'_>,
    bid: Remarked<'_>,
    #[state("best")] best: &mut Rank,
    results: Stream<Winner<'_>>,
    out: &mut Output,
) {
    let rank = (bid.price, Reverse((bid.date_time, bid.bidder)));
    if rank <= *best || bid.date_time > lot.expires {
        return;
    }
    *best = rank;
    let winner = Winner {
        auction: lot.auction,
        item_name: lot.item_name,
        description: lot.description,
        initial_bid: lot.initial_bid,
        reserve: lot.reserve,
        opened: lot.date_time,
        expires: lot.expires,
        seller: lot.person,
        category: lot.category,
        lot_extra: lot.extra,
        bidder: bid.bidder,
        price: bid.price,
        date_time: bid.date_time,
        extra: bid.extra,
    };
    out.emit(results, &winner);
}

#[flow_message(streams = ["slotted"])]
pub struct Slotted {
    slot: u64,
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: u64,
}

#[derive(FlowType)]
pub struct Side {
    label: String,
}

#[flow_message(streams = ["results"])]
pub struct Labelled<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: u64,
    label: &'a str,
}

#[flow_computation(id = "bids", source)]
pub fn q13_slots(bid: Offer, slotted: Stream<Slotted>, out: &mut SourceOutput) {
    let Offer { auction, bidder, price, date_time } = bid;
    out.emit(slotted, &Slotted { slot: auction % 10_000, auction, bidder, price, date_time });
}

#[flow_computation(id = "q13", key = ["slot"])]
pub fn q13(
    bid: Slotted,
    #[joined_state("/side")] side: Option<&Side>,
    results: Stream<Labelled<'_>>,
    out: &mut Output,
) {
    let Slotted { auction, bidder, price, date_time, .. } = bid;
    if let Some(Side { label }) = side {
        out.emit(results, &Labelled { auction, bidder, price, date_time, label });
    }
}

#[flow_message(streams = ["results"])]
pub struct Expanded<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    url: &'a str,
    date_time: u64,
    extra: &'a str,
    item_name: &'a str,
    description: &'a str,
    initial_bid: u64,
    reserve: u64,
    opened: u64,
    expires: u64,
    seller: u64,
    category: u64,
    lot_extra: &'a str,
}

#[flow_computation(id = "q20", key = ["auction"], join = interval("-1s", "1m"))]
pub fn q20(lot: Auction<'_>, bid: Bid<'_>, results: Stream<Expanded<'_>>, out: &mut Output) {
    if lot.category != CATEGORY {
        return;
    }
    let expanded = Expanded {
        auction: bid.auction,
        bidder: bid.bidder,
        price: bid.price,
        channel: bid.channel,
        url: bid.url,
        date_time: bid.date_time,
        extra: bid.extra,
        item_name: lot.item_name,
        description: lot.description,
        initial_bid: lot.initial_bid,
        reserve: lot.reserve,
        opened: lot.date_time,
        expires: lot.expires,
        seller: lot.person,
        category: lot.category,
        lot_extra: lot.extra,
    };
    out.emit(results, &expanded);
}
