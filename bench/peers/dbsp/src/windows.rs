//! Nexmark's queries over windows. A window is known by its end, and written once it has closed.

use anyhow::Result;
use dbsp::algebra::UnimplementedSemigroup;
use dbsp::operator::Fold;
use dbsp::utils::Tup2;
use dbsp::{DBData, ZWeight};

use crate::driver::Driver;
use crate::feed::Feeds;
use crate::joins::{BidLine, OfferLine};
use crate::{Text, row};

const WINDOW_MILLIS: u64 = 10_000;
const SLIDE_MILLIS: u64 = 2_000;

/// The greatest score, and all that share it.
type Leaders<T> = Tup2<u64, Vec<T>>;

fn offer<T: DBData>(leaders: &mut Leaders<T>, score: u64, entry: &T) {
    if score > leaders.0 {
        leaders.0 = score;
        leaders.1.clear();
    }
    if score == leaders.0 {
        leaders.1.push(entry.clone());
    }
}

fn end_of(time: u64, length: u64) -> u64 {
    time - time % length + length
}

pub fn q5(mut feeds: Feeds) -> Result<()> {
    let (driver, bids) = Driver::new(|root, clock| {
        // Equal rows merge, so an auction's weight is its count of bids.
        let (slices, bids) = root.add_input_indexed_zset::<u64, u64>();
        let windows = slices.flat_map_index(|(&end, &auction)| {
            (0..WINDOW_MILLIS / SLIDE_MILLIS).map(move |n| (end + n * SLIDE_MILLIS, auction))
        });
        let hottest = windows.aggregate(Fold::<_, _, UnimplementedSemigroup<_>, _, _>::new(
            Leaders::default(),
            |leaders: &mut Leaders<u64>, auction: &u64, count: ZWeight| {
                offer(leaders, count.cast_unsigned(), auction);
            },
        ));
        windows.accumulate_integrate_trace_retain_keys(&clock.watermark(), |end, now| end > now);
        (clock.when_closed(&hottest), bids)
    })?;
    feeds.read("bids", bids, |line, rows| {
        let OfferLine { auction, date_time, .. } = serde_json::from_str(line)?;
        rows.push(end_of(date_time, SLIDE_MILLIS), auction, 1);
        Ok(Some(date_time))
    })?;
    driver.run(feeds, |out, _, _, Tup2(count, auctions)| {
        auctions.iter().try_for_each(|auction| out.serialize((auction, count)))
    })
}

row! {
    struct Bid {
        date_time: u64,
        auction: u64,
        price: u64,
        bidder: u64,
        extra: Text,
    }
}

pub fn q7(mut feeds: Feeds) -> Result<()> {
    fn add(mut leaders: Leaders<Bid>, bid: &Bid, copies: ZWeight) -> Leaders<Bid> {
        (0..copies).for_each(|_| offer(&mut leaders, bid.price, bid));
        leaders
    }

    let (driver, bids) = Driver::new(|root, clock| {
        let (windows, bids) = root.add_input_indexed_zset::<u64, Bid>();
        let highest =
            windows.chain_aggregate(|bid, copies| add(Leaders::default(), bid, copies), add);
        (clock.when_closed(&highest), bids)
    })?;
    feeds.read("bids", bids, |line, rows| {
        let BidLine { auction, bidder, price, date_time, extra } = serde_json::from_str(line)?;
        let bid = Bid { date_time, auction, price, bidder, extra: extra.into() };
        rows.push(end_of(date_time, WINDOW_MILLIS), bid, 1);
        Ok(Some(date_time))
    })?;
    driver.run(feeds, |out, _, _, Tup2(_, bids)| {
        bids.iter().try_for_each(|bid| {
            out.serialize((bid.auction, bid.price, bid.bidder, bid.date_time, &*bid.extra))
        })
    })
}
