//! Queries that look at one bid at a time.

use flow_runtime::prelude::*;

const EUROS_PER_DOLLAR: Decimal = Decimal::from_parts(908, 0, 0, false, 3);

#[flow_message(streams = ["results"])]
pub struct Passed<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: u64,
    extra: &'a str,
}

#[flow_computation(id = "bids", source)]
pub fn q0(bid: Passed<'_>, results: Stream<Passed<'_>>, out: &mut SourceOutput) {
    out.emit(results, &bid);
}

#[flow_message(streams = ["results"])]
pub struct Converted<'a> {
    auction: u64,
    bidder: u64,
    #[column(decimal(18, 3))]
    euros: Decimal,
    date_time: u64,
    extra: &'a str,
}

#[flow_computation(id = "bids", source)]
pub fn q1(bid: Passed<'_>, results: Stream<Converted<'_>>, out: &mut SourceOutput) {
    let Passed { auction, bidder, price, date_time, extra } = bid;
    let euros = Decimal::from(price) * EUROS_PER_DOLLAR;
    out.emit(results, &Converted { auction, bidder, euros, date_time, extra });
}

#[flow_message(streams = ["results"])]
pub struct Priced {
    auction: u64,
    price: u64,
}

#[flow_computation(id = "bids", source)]
pub fn q2(bid: Priced, results: Stream<Priced>, out: &mut SourceOutput) {
    if bid.auction.is_multiple_of(123) {
        out.emit(results, &bid);
    }
}

#[flow_message(streams = ["results"])]
pub struct Described<'a> {
    auction: u64,
    bidder: u64,
    #[column(decimal(18, 3))]
    euros: Decimal,
    daytime: &'a str,
    date_time: u64,
    extra: &'a str,
    letters: u64,
}

#[flow_computation(id = "bids", source)]
pub fn q14(bid: Passed<'_>, results: Stream<Described<'_>>, out: &mut SourceOutput) {
    let Passed { auction, bidder, price, date_time, extra } = bid;
    let euros = Decimal::from(price) * EUROS_PER_DOLLAR;
    if euros <= 1_000_000.into() || euros >= 50_000_000.into() {
        return;
    }
    let daytime = match date_time / 3_600_000 % 24 {
        8..=18 => "day",
        7 | 19 => "twilight",
        _ => "night",
    };
    let letters = extra.bytes().filter(|&letter| letter == b'c').count() as u64;
    out.emit(results, &Described { auction, bidder, euros, daytime, date_time, extra, letters });
}

#[derive(FlowType)]
pub struct Click<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    url: &'a str,
}

#[flow_message(streams = ["results"])]
pub struct Channelled<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    channel_id: &'a str,
}

#[flow_computation(id = "bids", source)]
pub fn q21(bid: Click<'_>, results: Stream<Channelled<'_>>, out: &mut SourceOutput) {
    let Click { auction, bidder, price, channel, url } = bid;
    let mut known =
        [("apple", "0"), ("google", "1"), ("facebook", "2"), ("baidu", "3")].into_iter();
    let of_name = known.find(|(name, _)| name.eq_ignore_ascii_case(channel)).map(|(_, id)| id);
    let of_url = || url.split('&').find_map(|part| part.strip_prefix("channel_id="));
    if let Some(channel_id) = of_name.or_else(of_url) {
        out.emit(results, &Channelled { auction, bidder, price, channel, channel_id });
    }
}

#[flow_message(streams = ["results"])]
pub struct Split<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    first: Option<&'a str>,
    second: Option<&'a str>,
    third: Option<&'a str>,
}

#[flow_computation(id = "bids", source)]
pub fn q22(bid: Click<'_>, results: Stream<Split<'_>>, out: &mut SourceOutput) {
    let Click { auction, bidder, price, channel, url } = bid;
    let mut folders = url.split('/').skip(3);
    let (first, second, third) = (folders.next(), folders.next(), folders.next());
    out.emit(results, &Split { auction, bidder, price, channel, first, second, third });
}
