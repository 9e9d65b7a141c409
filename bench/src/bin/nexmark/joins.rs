//! Joins with no bound in time. One side has a row per key, and rows of the other may come before it.

use flow_runtime::prelude::*;

use crate::events::{Auction, Bid, Kept, Lot, Offer, Person, Remarked};

const CATEGORY: u64 = 10;

#[flow_message(streams = ["results"])]
pub struct LocalItem<'a> {
    name: &'a str,
    city: &'a str,
    state: &'a str,
    auction: u64,
}

#[flow_computation(id = "q3", key = ["person"], inputs = [Person, Lot])]
pub struct Q3 {
    /// The name, the city and the state.
    #[state("seller")]
    seller: State<[String; 3]>,
    #[state("early")]
    early: ListState<u64>,
    results: Stream<LocalItem<'static>>,
}

impl RowFunction<Person<'_>> for Q3 {
    fn on_message(&self, person: Message<Person<'_>>, out: &mut Output, cx: &Context) -> Result {
        let Person { name, city, state, .. } = *person;
        if ["or", "id", "ca"].contains(&state) {
            for auction in self.early.get(cx)?.take_all()? {
                out.emit(self.results, &LocalItem { name, city, state, auction });
            }
            *self.seller.get(cx)? = Some([name, city, state].map(String::from));
        }
        Ok(())
    }
}

impl RowFunction<Lot> for Q3 {
    fn on_message(&self, lot: Message<Lot>, out: &mut Output, cx: &Context) -> Result {
        match &*self.seller.get(cx)? {
            _ if lot.category != CATEGORY => {}
            Some([name, city, state]) => {
                out.emit(self.results, &LocalItem { name, city, state, auction: lot.auction });
            }
            None => self.early.get(cx)?.push(lot.auction)?,
        }
        Ok(())
    }
}

#[flow_message(streams = ["raises"])]
pub struct Raise {
    category: u64,
    by: u64,
    is_first: bool,
}

#[flow_computation(id = "prices", key = ["auction"], inputs = [Lot, Offer])]
pub struct Q4Prices {
    /// With its highest price.
    #[state("lot")]
    lot: State<(Lot, u64)>,
    #[state("early")]
    early: ListState<Offer>,
    raises: Stream<Raise>,
}

impl Q4Prices {
    fn bid(&self, offer: Offer, out: &mut Output, cx: &Context) -> Result {
        let mut state = self.lot.get(cx)?;
        match *state {
            Some((lot, best))
                if offer.price > best
                    && (lot.date_time..=lot.expires).contains(&offer.date_time) =>
            {
                out.emit(
                    self.raises,
                    &Raise { category: lot.category, by: offer.price - best, is_first: best == 0 },
                );
                *state = Some((lot, offer.price));
            }
            Some(_) => {}
            None => self.early.get(cx)?.push(offer)?,
        }
        Ok(())
    }
}

impl RowFunction<Lot> for Q4Prices {
    fn on_message(&self, lot: Message<Lot>, out: &mut Output, cx: &Context) -> Result {
        *self.lot.get(cx)? = Some((*lot, 0));
        let early = self.early.get(cx)?.take_all()?;
        early.into_iter().try_for_each(|offer| self.bid(offer, out, cx))
    }
}

impl RowFunction<Offer> for Q4Prices {
    fn on_message(&self, offer: Message<Offer>, out: &mut Output, cx: &Context) -> Result {
        self.bid(*offer, out, cx)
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

#[flow_computation(id = "q9", key = ["auction"], inputs = [Auction, Remarked])]
pub struct Q9 {
    #[state("lot")]
    lot: State<Auction>,
    /// The winning price, time and bidder.
    #[state("best")]
    best: State<(u64, u64, u64)>,
    #[state("early")]
    early: ListState<Kept>,
    results: Stream<Winner<'static>>,
}

impl Q9 {
    fn bid(&self, bid: &Remarked<'_>, out: &mut Output, cx: &Context) -> Result {
        let &Remarked { auction, bidder, price, date_time, extra } = bid;
        let mut best = self.best.get(cx)?;
        if best.is_some_and(|best| {
            price < best.0 || price == best.0 && (date_time, bidder) >= (best.1, best.2)
        }) {
            return Ok(());
        }
        match &*self.lot.get(cx)? {
            Some(lot) if (lot.date_time..=lot.expires).contains(&date_time) => {
                *best = Some((price, date_time, bidder));
                let &Auction {
                    initial_bid,
                    reserve,
                    date_time: opened,
                    expires,
                    person: seller,
                    category,
                    ..
                } = lot;
                let Auction { item_name, description, extra: lot_extra, .. } = lot;
                out.emit(
                    self.results,
                    &Winner {
                        auction,
                        item_name,
                        description,
                        initial_bid,
                        reserve,
                        opened,
                        expires,
                        seller,
                        category,
                        lot_extra,
                        bidder,
                        price,
                        date_time,
                        extra,
                    },
                );
            }
            Some(_) => {}
            None => self.early.get(cx)?.push(bid.into())?,
        }
        Ok(())
    }
}

impl RowFunction<Auction> for Q9 {
    fn on_message(&self, lot: Message<Auction>, out: &mut Output, cx: &Context) -> Result {
        let auction = lot.auction;
        *self.lot.get(cx)? = Some(lot.into_inner());
        let early = self.early.get(cx)?.take_all()?;
        for Kept { bidder, price, date_time, extra } in early {
            self.bid(&Remarked { auction, bidder, price, date_time, extra: &extra }, out, cx)?;
        }
        Ok(())
    }
}

impl RowFunction<Remarked<'_>> for Q9 {
    fn on_message(&self, bid: Message<Remarked<'_>>, out: &mut Output, cx: &Context) -> Result {
        self.bid(&bid, out, cx)
    }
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

#[flow_computation(id = "q20", key = ["auction"], inputs = [Auction, Bid])]
pub struct Q20 {
    /// Empty for an auction of another category, whose bids need not wait.
    #[state("lot")]
    lot: State<Vec<Auction>>,
    #[state("early")]
    early: ListState<Bid>,
    results: Stream<Expanded<'static>>,
}

impl Q20 {
    fn expand(&self, bid: &Bid, lot: &Auction, out: &mut Output) {
        let &Bid { auction, bidder, price, date_time, ref channel, ref url, ref extra } = bid;
        let &Auction {
            initial_bid,
            reserve,
            date_time: opened,
            expires,
            person: seller,
            category,
            ..
        } = lot;
        let Auction { item_name, description, extra: lot_extra, .. } = lot;
        out.emit(
            self.results,
            &Expanded {
                auction,
                bidder,
                price,
                channel,
                url,
                date_time,
                extra,
                item_name,
                description,
                initial_bid,
                reserve,
                opened,
                expires,
                seller,
                category,
                lot_extra,
            },
        );
    }
}

impl RowFunction<Auction> for Q20 {
    fn on_message(&self, lot: Message<Auction>, out: &mut Output, cx: &Context) -> Result {
        let wanted = (lot.category == CATEGORY).then(|| lot.into_inner());
        let early = self.early.get(cx)?.take_all()?;
        for (bid, lot) in early.iter().filter_map(|bid| Some((bid, wanted.as_ref()?))) {
            self.expand(bid, lot, out);
        }
        *self.lot.get(cx)? = Some(Vec::from_iter(wanted));
        Ok(())
    }
}

impl RowFunction<Bid> for Q20 {
    fn on_message(&self, bid: Message<Bid>, out: &mut Output, cx: &Context) -> Result {
        match &*self.lot.get(cx)? {
            Some(lots) => lots.iter().for_each(|lot| self.expand(&bid, lot, out)),
            None => self.early.get(cx)?.push(bid.into_inner())?,
        }
        Ok(())
    }
}
