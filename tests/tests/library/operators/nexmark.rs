//! Five Nexmark queries, as a user would write them, against plain loops over the same events.

use std::collections::{BTreeMap, BTreeSet};

use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;
use serde::{Deserialize, Serialize};

use super::DAWN;

#[flow_message(streams = ["people"])]
struct Person {
    person: u64,
    #[event_time(out_of_orderness = "4s", millis)]
    time: u64,
}

#[flow_message(streams = ["auctions"])]
struct Auction {
    auction: u64,
    /// The seller.
    person: u64,
    category: u64,
    expires: u64,
    #[event_time(out_of_orderness = "4s", millis)]
    time: u64,
}

#[flow_message(streams = ["bids"])]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    #[event_time(out_of_orderness = "4s", millis)]
    time: u64,
}

// Query 4: the mean of the winning prices in each category.

#[flow_message(streams = ["offers"])]
struct Offer {
    auction: u64,
    category: u64,
    price: u64,
    #[event_time(millis)]
    expires: u64,
}

#[flow_message(streams = ["sales"])]
#[derive(Default)]
struct Sale {
    #[window(key)]
    auction: u64,
    category: u64,
    price: u64,
}

#[flow_computation(id = "q4_offers", key = ["auction"], join = interval("0s", "10s"))]
fn offers(lot: Auction, bid: Bid, offers: Stream<Offer>, out: &mut Output) {
    let Auction { auction, category, expires, .. } = lot;
    if bid.time <= expires {
        out.emit(offers, &Offer { auction, category, price: bid.price, expires });
    }
}

#[flow_computation(id = "q4_sales", key = ["auction"], window = tumbling("1s"))]
fn sales(offer: Offer, #[window] sale: &mut Sale) {
    sale.category = offer.category;
    sale.price = sale.price.max(offer.price);
}

#[flow_computation(id = "q4", key = ["category"])]
fn mean_price(sale: Sale, #[state("mean")] mean: &mut Mean) {
    mean.insert(sale.price as f64);
}

// Query 5: the auctions with the most bids in ten seconds, every two.

#[flow_message(streams = ["bid_counts"])]
#[derive(Default, Merge)]
struct BidCount {
    #[window(key)]
    auction: u64,
    bids: u64,
}

#[flow_message(streams = ["hot_items"])]
#[derive(Default)]
struct HotItems {
    #[window(end)]
    end: Timestamp,
    bids: u64,
    auctions: Vec<u64>,
}

#[flow_computation(id = "q5_counts", key = ["auction"], window = sliding("10s", every = "2s"))]
fn count_bids(_: Bid, #[window] count: &mut BidCount) {
    count.bids += 1;
}

#[flow_computation(id = "q5", key = [], window = tumbling("2s"))]
fn hot_items(count: BidCount, #[window] hot: &mut HotItems) {
    if count.bids > hot.bids {
        *hot = HotItems { bids: count.bids, ..HotItems::default() };
    }
    if count.bids == hot.bids {
        hot.auctions.push(count.auction);
    }
}

// Query 7: the highest bid of each ten seconds.

#[flow_message(streams = ["highest"])]
#[derive(Default)]
struct Highest {
    #[window(start)]
    start: Timestamp,
    price: Max<u64>,
}

#[flow_computation(id = "q7", key = [], window = tumbling("10s"))]
fn highest(bid: Bid, #[window] highest: &mut Highest) {
    highest.price.insert(bid.price);
}

// Query 8: new people who open an auction in the same ten seconds.

#[flow_message(streams = ["new_sellers"])]
struct NewSeller {
    person: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    is_new: bool,
    sells: bool,
}

#[flow_computation(id = "q8", key = ["person"], inputs = [Person, Auction], window = tumbling("10s"))]
struct NewSellers {
    #[window]
    seen: Accumulator<Seen>,
    sellers: Stream<NewSeller>,
}

impl RowFunction<Person> for NewSellers {
    fn on_message(&self, _: Message<Person>, _: &mut Output, cx: &Context) -> Result {
        self.seen.get(cx)?.is_new = true;
        Ok(())
    }
}

impl RowFunction<Auction> for NewSellers {
    fn on_message(&self, _: Message<Auction>, _: &mut Output, cx: &Context) -> Result {
        self.seen.get(cx)?.sells = true;
        Ok(())
    }
}

impl WindowFunction<Seen> for NewSellers {
    fn close(&self, _: Window, seen: &Seen, out: &mut Output, cx: &Context) -> Result {
        if seen.is_new && seen.sells {
            out.emit(self.sellers, &NewSeller { person: cx.key("person")? });
        }
        Ok(())
    }
}

// Query 11: the bids in each session of a bidder.

#[flow_message(streams = ["bidder_sessions"])]
#[derive(Default, Merge)]
struct Session {
    #[window(key)]
    bidder: u64,
    bids: u64,
}

#[flow_computation(id = "q11", key = ["bidder"], window = session("10s"))]
fn sessions(_: Bid, #[window] session: &mut Session) {
    session.bids += 1;
}

#[derive(Default)]
struct Events {
    people: Vec<Person>,
    auctions: Vec<Auction>,
    bids: Vec<Bid>,
}

/// In Nexmark's proportions. A bid may come before its auction.
fn events() -> Events {
    let mut random = fastrand::Rng::with_seed(1);
    let mut events = Events::default();
    for number in 0..3000 {
        let time = DAWN * 1000 + number * 40;
        let people = events.people.len() as u64;
        let auction = events.auctions.len() as u64;
        match number % 50 {
            0 => events.people.push(Person { person: people, time }),
            1..4 => {
                let person = random.u64(people.saturating_sub(8)..people);
                let expires = time + random.u64(..10_000);
                events.auctions.push(Auction {
                    auction,
                    person,
                    category: random.u64(..5),
                    expires,
                    time,
                });
            }
            _ => {
                let auction = random.u64(auction.saturating_sub(10)..auction + 2);
                events.bids.push(Bid {
                    auction,
                    bidder: random.u64(..150),
                    price: random.u64(100..100_000),
                    time,
                });
            }
        }
    }
    events
}

fn run(app: App, events: &Events, streams: &[&str]) -> Result<TestPipeline> {
    let mut pipeline = TestPipeline::new(app)?;
    for stream in streams {
        match *stream {
            "people" => events.people.iter().try_for_each(|person| pipeline.send(person))?,
            "auctions" => events.auctions.iter().try_for_each(|auction| pipeline.send(auction))?,
            _ => events.bids.iter().try_for_each(|bid| pipeline.send(bid))?,
        }
    }
    pipeline.crash_and_restart()?;
    pipeline.finish()?;
    Ok(pipeline)
}

#[test]
fn q4_mean_winning_price() -> Result {
    let events = events();
    let app = App::new().computation::<offers>().computation::<sales>().computation::<mean_price>();
    let mut pipeline = run(app, &events, &["auctions", "bids"])?;
    for category in 0..5 {
        let lots = events.auctions.iter().filter(|lot| lot.category == category);
        let prices = Vec::from_iter(lots.filter_map(|lot| {
            let is_valid = |bid: &&Bid| {
                bid.auction == lot.auction && (lot.time..=lot.expires).contains(&bid.time)
            };
            events.bids.iter().filter(is_valid).map(|bid| bid.price).max()
        }));
        let mean = pipeline.state::<Mean>("q4", "mean", category)?.and_then(|mean| mean.get());
        assert_eq!(mean, Some(prices.iter().sum::<u64>() as f64 / prices.len() as f64));
    }
    Ok(())
}

#[test]
fn q5_hot_items() -> Result {
    let events = events();
    let mut counts = BTreeMap::<u64, BTreeMap<u64, u64>>::new();
    for bid in &events.bids {
        for ahead in 1..=5 {
            let end = (bid.time / 2000 + ahead) * 2;
            *counts.entry(end).or_default().entry(bid.auction).or_default() += 1;
        }
    }
    let expected = counts.into_iter().map(|(end, mut counts)| {
        let most = counts.values().copied().max();
        counts.retain(|_, count| Some(*count) == most);
        (end, BTreeSet::from_iter(counts.into_keys()))
    });

    let app = App::new().computation::<count_bids>().computation::<hot_items>();
    let found = run(app, &events, &["bids"])?.output::<HotItems>()?;
    let found = found.into_iter().map(|hot| (hot.end.as_secs(), BTreeSet::from_iter(hot.auctions)));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    Ok(())
}

#[test]
fn q7_highest_bid() -> Result {
    let events = events();
    let windows = events.bids.chunk_by(|a, b| a.time / 10_000 == b.time / 10_000);
    let expected =
        windows.map(|bids| (bids[0].time / 10_000 * 10, bids.iter().map(|bid| bid.price).max()));

    let found =
        run(App::new().computation::<highest>(), &events, &["bids"])?.output::<Highest>()?;
    let found = found.iter().map(|row| (row.start.as_secs(), row.price.get().copied()));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    Ok(())
}

#[test]
fn q8_new_sellers() -> Result {
    let events = events();
    let sells_at_once = |new: &&Person| {
        events
            .auctions
            .iter()
            .any(|lot| lot.person == new.person && lot.time / 10_000 == new.time / 10_000)
    };
    let expected = Vec::from_iter(events.people.iter().filter(sells_at_once).map(|new| new.person));

    let mut pipeline =
        run(App::new().computation::<NewSellers>(), &events, &["people", "auctions"])?;
    let mut found = Vec::from_iter(pipeline.output::<NewSeller>()?.iter().map(|row| row.person));
    found.sort();
    assert!(!found.is_empty());
    assert_eq!(found, expected);
    Ok(())
}

#[test]
fn q11_sessions() -> Result {
    let events = events();
    let mut bids = Vec::from_iter(events.bids.iter().map(|bid| (bid.bidder, bid.time)));
    bids.sort();
    let expected = bids.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= 10_000);
    let expected = expected.map(|session| (session[0].0, session.len() as u64));

    let mut found =
        run(App::new().computation::<sessions>(), &events, &["bids"])?.output::<Session>()?;
    found.sort_by_key(|session| session.bidder);
    let found = found.iter().map(|session| (session.bidder, session.bids));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    Ok(())
}
