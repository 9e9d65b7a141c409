//! The inputs, whole and in the parts that several queries share. Times are in milliseconds.

use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

#[flow_message(streams = ["people"])]
pub struct Person<'a> {
    pub person: u64,
    pub name: &'a str,
    pub city: &'a str,
    pub state: &'a str,
    #[event_time(out_of_orderness = "4s", millis)]
    pub date_time: u64,
}

#[flow_message(streams = ["auctions"])]
pub struct Auction<'a> {
    pub auction: u64,
    pub item_name: &'a str,
    pub description: &'a str,
    pub initial_bid: u64,
    pub reserve: u64,
    #[event_time(out_of_orderness = "4s", millis)]
    pub date_time: u64,
    pub expires: u64,
    /// The seller.
    pub person: u64,
    pub category: u64,
    pub extra: &'a str,
}

#[flow_message(streams = ["auctions"])]
pub struct Lot {
    pub auction: u64,
    #[event_time(out_of_orderness = "4s", millis)]
    pub date_time: u64,
    pub expires: u64,
    pub person: u64,
    pub category: u64,
}

#[flow_message(streams = ["bids"])]
pub struct Bid<'a> {
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    pub channel: &'a str,
    pub url: &'a str,
    #[event_time(out_of_orderness = "4s", millis)]
    pub date_time: u64,
    pub extra: &'a str,
}

#[flow_message(streams = ["bids"])]
pub struct Remarked<'a> {
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    #[event_time(out_of_orderness = "4s", millis)]
    pub date_time: u64,
    pub extra: &'a str,
}

#[flow_message(streams = ["bids"])]
pub struct Offer {
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    #[event_time(out_of_orderness = "4s", millis)]
    pub date_time: u64,
}

/// A [`Remarked`] bid that is kept.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub bidder: u64,
    pub price: u64,
    pub date_time: u64,
    pub extra: String,
}

impl From<&Remarked<'_>> for Kept {
    fn from(bid: &Remarked<'_>) -> Self {
        Self {
            bidder: bid.bidder,
            price: bid.price,
            date_time: bid.date_time,
            extra: bid.extra.into(),
        }
    }
}
