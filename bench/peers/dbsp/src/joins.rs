//! Nexmark's joins. Each drops the rows that the watermark has put out of reach.

use std::cmp::Reverse;

use anyhow::Result;
use dbsp::utils::{Tup2, Tup3};
use serde::Deserialize;

use crate::driver::Driver;
use crate::feed::Feeds;
use crate::{Text, row};

/// As in our queries: an auction comes at most a second before its seller, and a minute after.
const EARLY_MILLIS: u64 = 1_000;
const LATE_MILLIS: u64 = 60_000;

#[derive(Deserialize)]
struct PersonLine<'a> {
    person: u64,
    name: &'a str,
    city: &'a str,
    state: &'a str,
    date_time: u64,
}

#[derive(Deserialize)]
struct LotLine {
    auction: u64,
    date_time: u64,
    expires: u64,
    person: u64,
    category: u64,
}

#[derive(Deserialize)]
struct AuctionLine<'a> {
    auction: u64,
    item_name: &'a str,
    description: &'a str,
    initial_bid: u64,
    reserve: u64,
    date_time: u64,
    expires: u64,
    person: u64,
    category: u64,
    extra: &'a str,
}

#[derive(Deserialize)]
pub struct OfferLine {
    pub auction: u64,
    pub price: u64,
    pub date_time: u64,
}

#[derive(Deserialize)]
pub struct BidLine<'a> {
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    pub date_time: u64,
    pub extra: &'a str,
}

row! {
    struct Seller {
        joined: u64,
        name: Text,
        city: Text,
        state: Text,
    }
}

pub fn q3(mut feeds: Feeds) -> Result<()> {
    let (driver, (people, auctions)) = Driver::new(|root, clock| {
        let (sellers, people) = root.add_input_indexed_zset::<u64, Seller>();
        let (lots, auctions) = root.add_input_indexed_zset::<u64, Tup2<u64, u64>>();
        let items =
            sellers.join_index(&lots, |_, seller, &Tup2(_, auction)| [(auction, seller.clone())]);
        let watermark = clock.watermark();
        sellers.accumulate_integrate_trace_retain_values(&watermark, |seller, &now| {
            seller.joined + LATE_MILLIS >= now
        });
        lots.accumulate_integrate_trace_retain_values(&watermark, |&Tup2(opened, _), &now| {
            opened + EARLY_MILLIS >= now
        });
        (items, (people, auctions))
    })?;
    feeds.read("people", people, |line, rows| {
        let PersonLine { person, name, city, state, date_time } = serde_json::from_str(line)?;
        if ["or", "id", "ca"].contains(&state) {
            let name = name.into();
            let city = city.into();
            let state = state.into();
            rows.push(person, Seller { joined: date_time, name, city, state }, 1);
        }
        Ok(Some(date_time))
    })?;
    feeds.read("auctions", auctions, |line, rows| {
        let lot: LotLine = serde_json::from_str(line)?;
        if lot.category == 10 {
            rows.push(lot.person, Tup2(lot.date_time, lot.auction), 1);
        }
        Ok(Some(lot.date_time))
    })?;
    driver.run(feeds, |out, _, auction, seller| {
        out.serialize((&*seller.name, &*seller.city, &*seller.state, auction))
    })
}

row! {
    struct Lot {
        opened: u64,
        expires: u64,
        category: u64,
    }
}

pub fn q4(mut feeds: Feeds) -> Result<()> {
    let (driver, (auctions, bids)) = Driver::new(|root, clock| {
        let (lots, auctions) = root.add_input_indexed_zset::<u64, Lot>();
        let (offers, bids) = root.add_input_indexed_zset::<u64, Tup2<u64, u64>>();
        let best = lots
            .join_index(&offers, |&auction, lot, &Tup2(time, price)| {
                let key = Tup3(auction, lot.category, lot.expires);
                (lot.opened..=lot.expires).contains(&time).then_some((key, price))
            })
            .chain_aggregate(|&price, _| price, |best: u64, &price, _| best.max(price));
        let means = best
            .map_index(|(&Tup3(_, category, _), &price)| (category, price))
            .aggregate_linear_postprocess(
                |&price| Tup2(price.cast_signed(), 1_i64),
                |Tup2(total, count)| total / count,
            );
        let watermark = clock.watermark();
        lots.accumulate_integrate_trace_retain_values(&watermark, |lot, &now| lot.expires >= now);
        offers.accumulate_integrate_trace_retain_values(&watermark, |bid, &now| bid.0 >= now);
        best.accumulate_integrate_trace_retain_keys(&watermark, |key, &now| key.2 >= now);
        (means, (auctions, bids))
    })?;
    feeds.read("auctions", auctions, |line, rows| {
        let LotLine { auction, date_time, expires, category, .. } = serde_json::from_str(line)?;
        rows.push(auction, Lot { opened: date_time, expires, category }, 1);
        Ok(Some(date_time))
    })?;
    feeds.read("bids", bids, |line, rows| {
        let OfferLine { auction, price, date_time } = serde_json::from_str(line)?;
        rows.push(auction, Tup2(date_time, price), 1);
        Ok(Some(date_time))
    })?;
    driver.run(feeds, |out, number, category, mean| out.serialize((number, category, mean)))
}

row! {
    struct Auction {
        opened: u64,
        expires: u64,
        initial_bid: u64,
        reserve: u64,
        seller: u64,
        category: u64,
        item_name: Text,
        description: Text,
        extra: Text,
    }
}

row! {
    struct Bid {
        date_time: u64,
        price: u64,
        bidder: u64,
        extra: Text,
    }
}

impl Bid {
    fn rank(&self) -> impl Ord {
        (self.price, Reverse((self.date_time, self.bidder)))
    }
}

pub fn q9(mut feeds: Feeds) -> Result<()> {
    let (driver, (auctions, bids)) = Driver::new(|root, clock| {
        let (lots, auctions) = root.add_input_indexed_zset::<u64, Auction>();
        let (offers, bids) = root.add_input_indexed_zset::<u64, Bid>();
        let best = lots
            .join_index(&offers, |&auction, lot, bid| {
                let in_time = (lot.opened..=lot.expires).contains(&bid.date_time);
                in_time.then(|| (Tup2(auction, lot.expires), bid.clone()))
            })
            .chain_aggregate(
                |bid, _| bid.clone(),
                |best: Bid, bid, _| if bid.rank() > best.rank() { bid.clone() } else { best },
            );
        // A second join, so that only the winning bids carry the auction's columns.
        let leading = best.map_index(|(&Tup2(auction, _), bid)| (auction, bid.clone()));
        let winners = lots
            .join_index(&leading, |&auction, lot, bid| [(auction, Tup2(lot.clone(), bid.clone()))]);
        let watermark = clock.watermark();
        lots.accumulate_integrate_trace_retain_values(&watermark, |lot, &now| lot.expires >= now);
        for side in [offers, leading] {
            side.accumulate_integrate_trace_retain_values(&watermark, |bid, &now| {
                bid.date_time >= now
            });
        }
        best.accumulate_integrate_trace_retain_keys(&watermark, |key, &now| key.1 >= now);
        (winners, (auctions, bids))
    })?;
    feeds.read("auctions", auctions, |line, rows| {
        let lot: AuctionLine = serde_json::from_str(line)?;
        let auction = Auction {
            opened: lot.date_time,
            expires: lot.expires,
            initial_bid: lot.initial_bid,
            reserve: lot.reserve,
            seller: lot.person,
            category: lot.category,
            item_name: lot.item_name.into(),
            description: lot.description.into(),
            extra: lot.extra.into(),
        };
        rows.push(lot.auction, auction, 1);
        Ok(Some(lot.date_time))
    })?;
    feeds.read("bids", bids, |line, rows| {
        let BidLine { auction, bidder, price, date_time, extra } = serde_json::from_str(line)?;
        rows.push(auction, Bid { date_time, price, bidder, extra: extra.into() }, 1);
        Ok(Some(date_time))
    })?;
    driver.run(feeds, |out, number, auction, Tup2(lot, bid)| {
        let item = (auction, &*lot.item_name, &*lot.description, lot.initial_bid, lot.reserve);
        let sale = (lot.opened, lot.expires, lot.seller, lot.category, &*lot.extra);
        out.serialize((number, item, sale, (bid.bidder, bid.price, bid.date_time, &*bid.extra)))
    })
}
