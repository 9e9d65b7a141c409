//! Queries over windows.

use flow_runtime::jiff;
use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

use crate::events::{Kept, Lot, Offer, Person, Remarked};

/// All that share the greatest score.
#[derive(Serialize, Deserialize)]
pub struct Leaders<T> {
    score: u64,
    all: Vec<T>,
}

impl<T> Default for Leaders<T> {
    fn default() -> Self {
        Self { score: 0, all: Vec::new() }
    }
}

impl<T> Leaders<T> {
    fn offer(&mut self, score: u64, entry: impl FnOnce() -> T) {
        if score > self.score {
            *self = Self { score, all: Vec::new() };
        }
        if score == self.score {
            self.all.push(entry());
        }
    }
}

#[flow_message(streams = ["counts", "results"])]
#[derive(Default, Merge)]
pub struct BidCount {
    #[window(key)]
    auction: u64,
    bids: u64,
}

#[flow_computation(id = "counts", key = ["auction"], window = sliding("10s", every = "2s"))]
pub fn q5_counts(_: Offer, #[window("counts")] count: &mut BidCount) {
    count.bids += 1;
}

#[flow_computation(id = "q5", key = [], inputs = [BidCount("counts")], window = tumbling("2s"))]
pub struct Q5 {
    #[window]
    hottest: Accumulator<Leaders<u64>>,
    #[output("results")]
    results: Stream<BidCount>,
}

impl RowFunction<BidCount> for Q5 {
    fn on_message(&self, count: Message<BidCount>, _: &mut Output, cx: &Context) -> Result {
        self.hottest.get(cx)?.offer(count.bids, || count.auction);
        Ok(())
    }
}

impl WindowFunction<Leaders<u64>> for Q5 {
    fn close(&self, _: Window, hottest: &Leaders<u64>, out: &mut Output, _: &Context) -> Result {
        for &auction in &hottest.all {
            out.emit(self.results, &BidCount { auction, bids: hottest.score });
        }
        Ok(())
    }
}

#[flow_message(streams = ["results"])]
pub struct Highest<'a> {
    auction: u64,
    price: u64,
    bidder: u64,
    date_time: u64,
    extra: &'a str,
}

#[flow_computation(id = "q7", key = [], window = tumbling("10s"))]
pub struct Q7 {
    #[window]
    highest: Accumulator<Leaders<(u64, Kept)>>,
    results: Stream<Highest<'static>>,
}

impl RowFunction<Remarked<'_>> for Q7 {
    fn on_message(&self, bid: Message<Remarked<'_>>, _: &mut Output, cx: &Context) -> Result {
        self.highest.get(cx)?.offer(bid.price, || (bid.auction, Kept::from(&*bid)));
        Ok(())
    }
}

impl WindowFunction<Leaders<(u64, Kept)>> for Q7 {
    fn close(
        &self,
        _: Window,
        highest: &Leaders<(u64, Kept)>,
        out: &mut Output,
        _: &Context,
    ) -> Result {
        for &(auction, Kept { bidder, price, date_time, ref extra }) in &highest.all {
            out.emit(self.results, &Highest { auction, price, bidder, date_time, extra });
        }
        Ok(())
    }
}

#[flow_message(streams = ["results"])]
pub struct NewSeller<'a> {
    person: u64,
    name: &'a str,
    start: jiff::Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    name: Option<String>,
    sells: bool,
}

#[flow_computation(id = "q8", key = ["person"], inputs = [Person, Lot], window = tumbling("10s"))]
pub struct Q8 {
    #[window]
    seen: Accumulator<Seen>,
    results: Stream<NewSeller<'static>>,
}

impl RowFunction<Person<'_>> for Q8 {
    fn on_message(&self, person: Message<Person<'_>>, _: &mut Output, cx: &Context) -> Result {
        self.seen.get(cx)?.name = Some(person.name.into());
        Ok(())
    }
}

impl RowFunction<Lot> for Q8 {
    fn on_message(&self, _: Message<Lot>, _: &mut Output, cx: &Context) -> Result {
        self.seen.get(cx)?.sells = true;
        Ok(())
    }
}

impl WindowFunction<Seen> for Q8 {
    fn close(&self, window: Window, seen: &Seen, out: &mut Output, cx: &Context) -> Result {
        if let Seen { name: Some(name), sells: true } = seen {
            out.emit(
                self.results,
                &NewSeller { person: cx.key("person")?, name, start: window.start },
            );
        }
        Ok(())
    }
}

#[flow_message(streams = ["results"])]
#[derive(Default, Merge)]
pub struct Session {
    #[window(key)]
    bidder: u64,
    bids: u64,
    #[window(start)]
    start: jiff::Timestamp,
    #[window(end)]
    end: jiff::Timestamp,
}

#[flow_computation(id = "q11", key = ["bidder"], window = session("10s"))]
pub fn q11(_: Offer, #[window] session: &mut Session) {
    session.bids += 1;
}
